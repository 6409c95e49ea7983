// Decides whether the store is safe to use. If an object were missing from it, controllers would delete that object's
// Pods and volumes.
import { constants, existsSync, writeSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import { readRecord } from '../../base/state/record.ts';
import { readContents, type StoreContents } from './contents.ts';

/** What the host's other state, such as Pod records and volumes, shows about the store. */
export interface StoreEvidence {
  /** The revision that the store must have reached. */
  readonly revision: number;
  /** Returns the proof that a store has existed, if there is any. Called only if the store is missing. */
  whyStoreMustExist(): Promise<string | undefined>;
}

export interface StoreInspection {
  readonly path: string;
  readonly contents: StoreContents | undefined;
  readonly lastWrite: LastWrite | undefined;
  /** The latest revision that the store or any evidence shows. */
  readonly revision: number;
  /** Whether the host's other state is newer than this copy of the store, or belongs to another store. */
  readonly isOutdated: boolean;
  /** Set if the store must not be used. */
  readonly error: LxpodError | undefined;
}

/** These files are always created after the store, so any of them proves that it existed. */
const SIBLING_FILES = ['last-write.json', 'token-key.json', 'pod-certificates.json', 'client-certificates.json'];
const HINT =
  'Nothing has been removed, and Pods run on. Put the latest copy back, or run `lxpod recover`, ' +
  'which keeps what can be read and finds the Pods, claims and volumes again.';

export function storePath(directory: string): string {
  return join(directory, 'objects.mdb');
}

/** Reads and checks the store without changing anything. */
export async function inspectStore(
  directory: string,
  evidence?: StoreEvidence,
  options?: { salvage: boolean },
): Promise<StoreInspection> {
  const path = storePath(directory);
  const [contents, lastWrite] = await Promise.all([readContents(path, options), readLastWrite(directory)]);
  const known = Math.max(evidence?.revision ?? 0, lastWrite?.revision ?? 0);
  const isForeign = Boolean(contents?.id && lastWrite && contents.id !== lastWrite.id);
  const isOutdated = isForeign || (contents?.revision ?? 0) < known;

  const whyUnusable = async (): Promise<string | undefined> => {
    if (!contents) {
      const sibling = SIBLING_FILES.find((name) => existsSync(join(directory, name)));
      const proof = (await evidence?.whyStoreMustExist()) ?? (sibling && `${sibling} is still beside it`);
      return proof && `is missing, but ${proof}`;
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

/**
 * The contents of last-write.json. This file beside the store reveals if the store goes missing or is replaced by an
 * older copy.
 */
export interface LastWrite {
  /** The store's ID. */
  readonly id: string;
  readonly revision: number;
}

const LAST_WRITE = { name: 'last-write.json', format: 1, bytes: 128 };

/** A damaged file counts as missing. */
function readLastWrite(directory: string): Promise<LastWrite | undefined> {
  return readRecord<LastWrite>(join(directory, LAST_WRITE.name), LAST_WRITE.format).catch(ignoring('invalid'));
}

export function openLastWrite(directory: string): Promise<FileHandle> {
  return open(join(directory, LAST_WRITE.name), constants.O_WRONLY | constants.O_CREAT, 0o600);
}

/**
 * Overwrites the file in place, padded to a fixed length. It isn't synced, so it may lag behind the store, but is never
 * ahead.
 */
export function writeLastWrite(file: FileHandle, value: LastWrite): void {
  const text = JSON.stringify({ format: LAST_WRITE.format, value });
  try {
    writeSync(file.fd, `${text.padEnd(LAST_WRITE.bytes - 1)}\n`, 0);
  } catch (error) {
    // The commit has succeeded, and must not be reported as failed.
    if (!hasCode(error, 'ENOSPC', 'EDQUOT', 'EIO', 'EROFS')) throw error;
  }
}
