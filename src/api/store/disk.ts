import { existsSync } from 'node:fs';
import { mkdir, open as openFile, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { open, type RootDatabase } from 'lmdb';
import { LxpodError, messageOf } from '../../errors.ts';
import { type Lock, tryLock } from '../../store/lock.ts';
import { isCutShort } from './cut-short.ts';

type Database = RootDatabase<string, string>;

/** The layout of keys and values. A change that an older lxpod would misread needs a new number. */
const FORMAT = '1';
const OBJECTS = 'objects/';
const AFTER_OBJECTS = 'objects0';

/** The API's objects as text in LMDB, whose transactions are whole or absent after any crash. */
export class Disk {
  readonly #database: Database;
  readonly #lock: Lock;

  /** Throws `exists` if another process has the folder open. */
  static async open(folder: string): Promise<Disk> {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const lock = await tryLock(join(folder, 'owner.lock'));
    if (!lock) throw new LxpodError('exists', `another lxpod has the API's store in ${folder} open`);
    try {
      return new Disk(await openDatabase(join(folder, 'objects.mdb')), lock);
    } catch (error) {
      await lock.release();
      throw error;
    }
  }

  private constructor(database: Database, lock: Lock) {
    this.#database = database;
    this.#lock = lock;
  }

  /** The revision of the last write. */
  revision(): number {
    return Number(this.#database.get('revision') ?? 1);
  }

  *records(): Generator<[key: string, text: string]> {
    for (const { key, value } of this.#database.getRange({ start: OBJECTS, end: AFTER_OBJECTS })) {
      yield [key.slice(OBJECTS.length), value];
    }
  }

  /** Stores a record, or without `text` removes it. Returns once it is on the disk; writes close in time share a sync. */
  async write(revision: number, key: string, text: string | undefined): Promise<void> {
    const database = this.#database;
    try {
      await database.batch(() => {
        void (text === undefined ? database.remove(OBJECTS + key) : database.put(OBJECTS + key, text));
        void database.put('revision', String(revision));
      });
    } catch (error) {
      // lmdb tells the reason through a further promise, which ends the process if nobody handles it.
      const { commitError } = error as { commitError?: Promise<never> };
      const cause: unknown = (await commitError?.catch((reason: unknown) => reason)) ?? error;
      // LMDB reports a write that only partly fitted as an I/O error.
      throw new LxpodError('failed', `cannot write to the API's store (is its disk full?): ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  async close(): Promise<void> {
    await this.#database.close();
    await this.#lock.release();
  }
}

async function openFileOf(path: string): Promise<Database> {
  // The store holds Secrets, and LMDB would make its files readable by all.
  for (const file of [path, `${path}-lock`]) await (await openFile(file, 'a', 0o600)).close();
  // With overlapping syncs, a write would be acknowledged before it is on the disk.
  return open({ path, encoding: 'string', overlappingSync: false, eventTurnBatching: false });
}

/** It appears whole, so that an empty file is known to be damaged. Taken for a new store, it would end every Pod. */
async function createDatabase(path: string): Promise<void> {
  const draft = `${path}.draft`;
  await rm(draft, { force: true });
  const database = await openFileOf(draft);
  try {
    database.putSync('format', FORMAT);
  } finally {
    await database.close();
    await rm(`${draft}-lock`);
  }
  await rename(draft, path);
}

async function openDatabase(path: string): Promise<Database> {
  const damaged = (reason: string, cause?: unknown): LxpodError =>
    new LxpodError('invalid', `the API's store ${path} is damaged: ${reason}`, {
      hint: 'Put a copy back. Or move it away and apply your manifests again, which makes every Pod anew.',
      cause,
    });
  if (!existsSync(path)) await createDatabase(path);
  if ((await stat(path)).size === 0) throw damaged('it is empty');
  const database = await openFileOf(path).catch((cause: unknown) => {
    throw /^MDB_(INVALID|CORRUPTED|VERSION_MISMATCH)/.test(messageOf(cause)) ? damaged(messageOf(cause), cause) : cause;
  });
  if (await isCutShort(path, database)) {
    await database.close();
    throw damaged('it is cut short');
  }
  const format = database.get('format');
  if (format === undefined) await database.put('format', FORMAT);
  else if (format !== FORMAT) {
    await database.close();
    throw new LxpodError('unsupported', `the API's store ${path} has format ${format}; this lxpod reads ${FORMAT}`, {
      hint: 'A newer lxpod wrote it. Upgrade this one.',
    });
  }
  return database;
}
