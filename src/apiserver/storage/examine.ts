// Whether the store may be used. One that lacks an object would have the controllers delete what belongs to it.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { type Contents, readContents } from './contents.ts';
import { type LastWrite, readLastWrite } from './last-write.ts';

/** What the rest of the machine shows of the store. */
export interface Traces {
  /** The latest that it must have reached. */
  readonly revision: number;
  /** Why there must be a store, if there must. It is asked only when there is none. */
  sign(): Promise<string | undefined>;
}

export interface Examination {
  readonly path: string;
  readonly contents: Contents | undefined;
  readonly lastWrite: LastWrite | undefined;
  /** The latest revision that anything knows of. */
  readonly revision: number;
  /** Whether the rest of the machine has moved on since this copy was made. */
  readonly isOutdated: boolean;
  /** Why it must not be used. */
  readonly refusal: LxpodError | undefined;
}

export const NO_TRACES: Traces = { revision: 0, sign: () => Promise.resolve(undefined) };

/** Every version has made these after the store. */
const COMPANIONS = ['last-write.json', 'token-key.json', 'pod-certificates.json'];
const HINT =
  'Nothing has been removed, and Pods run on. Put the latest copy back, or run `lxpod recover`, ' +
  'which keeps what can be read and finds the Pods, claims and volumes again.';

export function storePath(directory: string): string {
  return join(directory, 'objects.mdb');
}

/** It changes nothing. */
export async function examineStore(
  directory: string,
  traces: Traces,
  options?: { salvage: boolean },
): Promise<Examination> {
  const path = storePath(directory);
  const [contents, lastWrite] = await Promise.all([readContents(path, options), readLastWrite(directory)]);
  const known = Math.max(traces.revision, lastWrite?.revision ?? 0);
  const isForeign = Boolean(contents?.id && lastWrite && contents.id !== lastWrite.id);
  const isOutdated = isForeign || (contents?.revision ?? 0) < known;

  const whyRefused = async (): Promise<string | undefined> => {
    if (!contents) {
      const companion = COMPANIONS.find((name) => existsSync(join(directory, name)));
      const sign = (await traces.sign()) ?? (companion && `${companion} is still beside it`);
      return sign && `is missing, but ${sign}`;
    }
    if (contents.faults.length > 0) return `is damaged: ${contents.faults.join('; ')}`;
    if (isForeign) return 'is not the one that this machine has used';
    if (!isOutdated) return undefined;
    return `is an older copy: it ends at revision ${contents.revision}, and this machine has reached ${known}`;
  };
  const reason = await whyRefused();
  const refusal = reason ? new LxpodError('invalid', `the API's store ${path} ${reason}`, { hint: HINT }) : undefined;
  return { path, contents, lastWrite, revision: Math.max(known, contents?.revision ?? 1), isOutdated, refusal };
}
