// A file beside the store that holds its latest revision. It reveals a missing store, or one replaced by an older copy.
import { constants, writeSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode, ignoring } from '../../base/errors.ts';
import { readRecord } from '../../base/state/record.ts';

export interface LastWrite {
  /** The store's ID. */
  readonly id: string;
  readonly revision: number;
}

const FORMAT = 1;
/** The text is padded to this length, so that each write overwrites all of the previous one. */
const BYTES = 128;

const pathIn = (directory: string): string => join(directory, 'last-write.json');

/** A damaged file counts as missing. */
export function readLastWrite(directory: string): Promise<LastWrite | undefined> {
  return readRecord<LastWrite>(pathIn(directory), FORMAT).catch(ignoring('invalid'));
}

/** Overwritten in place after each commit, and never synced. It may lag behind the store, but is never ahead of it. */
export class LastWriteFile {
  readonly #file: FileHandle;
  readonly #id: string;
  #revision = 0;

  static async open(directory: string, { id, revision }: LastWrite): Promise<LastWriteFile> {
    const opened = new LastWriteFile(await open(pathIn(directory), constants.O_WRONLY | constants.O_CREAT, 0o600), id);
    opened.advance(revision);
    return opened;
  }

  private constructor(file: FileHandle, id: string) {
    this.#file = file;
    this.#id = id;
  }

  advance(revision: number): void {
    if (revision <= this.#revision) return;
    this.#revision = revision;
    const text = JSON.stringify({ format: FORMAT, value: { id: this.#id, revision } });
    try {
      writeSync(this.#file.fd, `${text.padEnd(BYTES - 1)}\n`, 0);
    } catch (error) {
      // The commit has succeeded, and must not be reported as failed.
      if (!hasCode(error, 'ENOSPC', 'EDQUOT', 'EIO', 'EROFS')) throw error;
    }
  }

  close(): Promise<void> {
    return this.#file.close();
  }
}
