import { randomUUID } from 'node:crypto';
import { mkdir, open as openFile, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { open, type RootDatabase } from 'lmdb';
import { LxpodError, errorMessage } from '../../base/errors.ts';
import { syncDirectory } from '../../base/host/files.ts';
import { type Lock, tryLock } from '../../base/state/lock.ts';
import { checksum, DIGEST_PREFIX, FORMAT, OBJECT_PREFIX } from './contents.ts';
import { inspectStore, NO_EVIDENCE, storePath } from './inspect.ts';
import { type LastWrite, LastWriteFile } from './last-write.ts';

type Database = RootDatabase<string, Buffer>;

const AFTER_OBJECTS = 'objects0';

/** Keys are plain UTF-8. The library's own encoding would read a name with a NUL in it back as a list. */
const toKey = (text: string): Buffer => Buffer.from(text);

/** The API's objects as text in LMDB, whose transactions are whole or absent after any crash. */
export class Disk {
  readonly #database: Database;
  readonly #lock: Lock;
  readonly #lastWrite: LastWriteFile;

  /** Throws `exists` if another process has the folder open, and `invalid` if the store is lost, damaged or outdated. */
  static async open(directory: string, traces = NO_EVIDENCE): Promise<Disk> {
    const lock = await lockStore(directory);
    try {
      const { path, contents, lastWrite, revision, error: refusal } = await inspectStore(directory, traces);
      if (refusal) throw refusal;
      const id = contents?.id ?? lastWrite?.id ?? randomUUID();
      // A store of the first format has no ID, and is written anew with its checksums.
      if (!contents?.id) await replaceStore(directory, { id, revision }, contents?.objects ?? []);
      const file = await LastWriteFile.open(directory, { id, revision });
      return new Disk(await openDatabase(path), lock, file);
    } catch (error) {
      await lock.release();
      throw error;
    }
  }

  private constructor(database: Database, lock: Lock, lastWrite: LastWriteFile) {
    this.#database = database;
    this.#lock = lock;
    this.#lastWrite = lastWrite;
  }

  /** The revision of the last write. */
  revision(): number {
    return Number(this.#database.get(toKey('revision')) ?? 1);
  }

  *records(): Generator<[key: string, text: string]> {
    for (const { key, value } of this.#database.getRange({ start: toKey(OBJECT_PREFIX), end: toKey(AFTER_OBJECTS) })) {
      yield [key.toString().slice(OBJECT_PREFIX.length), value];
    }
  }

  /** Stores a record, or without `text` removes it. Returns once it is on the disk; writes close in time share a sync. */
  async write(revision: number, key: string, text: string | undefined): Promise<void> {
    const database = this.#database;
    try {
      await database.batch(() => {
        for (const [prefix, value] of [
          [OBJECT_PREFIX, text],
          [DIGEST_PREFIX, text && checksum(text)],
        ] as const)
          void (value === undefined ? database.remove(toKey(prefix + key)) : database.put(toKey(prefix + key), value));
        void database.put(toKey('revision'), String(revision));
      });
    } catch (error) {
      // lmdb tells the reason through a further promise, which ends the process if nobody handles it.
      const { commitError } = error as { commitError?: Promise<never> };
      const cause: unknown = (await commitError?.catch((reason: unknown) => reason)) ?? error;
      // LMDB reports a write that only partly fitted as an I/O error.
      throw new LxpodError('failed', `cannot write to the API's store (is its disk full?): ${errorMessage(cause)}`, {
        cause,
      });
    }
    this.#lastWrite.advance(revision);
  }

  async close(): Promise<void> {
    await this.#database.close();
    await this.#lastWrite.close();
    await this.#lock.release();
  }
}

async function openDatabase(path: string): Promise<Database> {
  // The store holds Secrets, and LMDB would make its files readable by all.
  for (const file of [path, `${path}-lock`]) await (await openFile(file, 'a', 0o600)).close();
  // With overlapping syncs, a write would be acknowledged before it is on the disk.
  return open({ path, encoding: 'string', keyEncoding: 'binary', overlappingSync: false, eventTurnBatching: false });
}

export async function lockStore(directory: string): Promise<Lock> {
  await mkdir(directory, { recursive: true, mode: 0o700 });
  const lock = await tryLock(join(directory, 'owner.lock'));
  if (!lock) throw new LxpodError('exists', `another lxpod has the API's store in ${directory} open`);
  return lock;
}

/** Writes a store with these objects. It appears whole, so an empty file is known to be damaged. Hold `lockStore`. */
export async function replaceStore(
  directory: string,
  { id, revision }: LastWrite,
  objects: Iterable<readonly [key: string, text: string | Buffer]>,
): Promise<void> {
  const draft = `${storePath(directory)}.draft`;
  await rm(draft, { force: true });
  const database = await openDatabase(draft);
  try {
    database.transactionSync(() => {
      for (const [key, value] of Object.entries({ format: FORMAT, id, revision }))
        database.putSync(toKey(key), String(value));
      for (const [key, bytes] of objects) {
        const text = bytes.toString();
        database.putSync(toKey(OBJECT_PREFIX + key), text);
        database.putSync(toKey(DIGEST_PREFIX + key), checksum(text));
      }
    });
  } finally {
    await database.close();
    await rm(`${draft}-lock`);
  }
  await rename(draft, storePath(directory));
  await syncDirectory(directory);
}
