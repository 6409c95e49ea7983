// Whether the store may be used. One that lacks an object would have the controllers delete what belongs to it.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { type StoreContents, readContents } from './contents.ts';
import { type LastWrite, readLastWrite } from './last-write.ts';

/** What the rest of the machine shows of the store. */
export interface StoreEvidence {
  /** The latest that it must have reached. */
  readonly revision: number;
  /** Why there must be a store, if there must. It is asked only when there is none. */
  whyStoreMustExist(): Promise<string | undefined>;
}

export interface StoreInspection {
  readonly path: string;
  readonly contents: StoreContents | undefined;
  readonly lastWrite: LastWrite | undefined;
  /** The latest revision that anything knows of. */
  readonly revision: number;
  /** Whether the rest of the machine has moved on since this copy was made. */
  readonly isOutdated: boolean;
  /** Why it must not be used. */
  readonly error: LxpodError | undefined;
}

export const NO_EVIDENCE: StoreEvidence = { revision: 0, whyStoreMustExist: () => Promise.resolve(undefined) };

/** Every version has made these after the store. */
const SIBLING_FILES = ['last-write.json', 'token-key.json', 'pod-certificates.json'];
const HINT =
  'Nothing has been removed, and Pods run on. Put the latest copy back, or run `lxpod recover`, ' +
  'which keeps what can be read and finds the Pods, claims and volumes again.';

export function storePath(directory: string): string {
  return join(directory, 'objects.mdb');
}

/** It changes nothing. */
export async function inspectStore(
  directory: string,
  evidence: StoreEvidence,
  options?: { salvage: boolean },
): Promise<StoreInspection> {
  const path = storePath(directory);
  const [contents, lastWrite] = await Promise.all([readContents(path, options), readLastWrite(directory)]);
  const known = Math.max(evidence.revision, lastWrite?.revision ?? 0);
  const isForeign = Boolean(contents?.id && lastWrite && contents.id !== lastWrite.id);
  const isOutdated = isForeign || (contents?.revision ?? 0) < known;

  const whyUnusable = async (): Promise<string | undefined> => {
    if (!contents) {
      const sibling = SIBLING_FILES.find((name) => existsSync(join(directory, name)));
      const sign = (await evidence.whyStoreMustExist()) ?? (sibling && `${sibling} is still beside it`);
      return sign && `is missing, but ${sign}`;
    }
    if (contents.problems.length > 0) return `is damaged: ${contents.problems.join('; ')}`;
    if (isForeign) return 'is not the one that this machine has used';
    if (!isOutdated) return undefined;
    return `is an older copy: it ends at revision ${contents.revision}, and this machine has reached ${known}`;
  };
  const reason = await whyUnusable();
  const error = reason ? new LxpodError('invalid', `the API's store ${path} ${reason}`, { hint: HINT }) : undefined;
  return { path, contents, lastWrite, revision: Math.max(known, contents?.revision ?? 1), isOutdated, error };
}
