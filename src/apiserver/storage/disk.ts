import { randomUUID } from 'node:crypto';
import { type FileHandle, mkdir, open as openFile, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { open, type RootDatabase } from 'lmdb';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { syncDirectory } from '../../base/host/files.ts';
import { type Lock, tryLock } from '../../base/state/lock.ts';
import { checksum, DIGEST_PREFIX, FORMAT, OBJECT_PREFIX } from './contents.ts';
import {
  inspectStore,
  type LastWrite,
  openLastWrite,
  type StoreEvidence,
  storePath,
  writeLastWrite,
} from './inspect.ts';

type Database = RootDatabase<string, Buffer>;

export interface OpenedDisk {
  readonly disk: Disk;
  readonly revision: number;
  /** The text of each stored object, by storage key. */
  readonly records: ReadonlyMap<string, Buffer>;
}

/** Keys are plain UTF-8. The library's own encoding would read a name with a NUL in it back as a list. */
const toKey = (text: string): Buffer => Buffer.from(text);

/** Persists the API's objects as text in LMDB. After a crash, each transaction is either complete or absent. */
export class Disk {
  readonly #database: Database;
  readonly #lock: Lock;
  readonly #lastWriteFile: FileHandle;
  #lastWrite: LastWrite;

  /** Throws `exists` if another process has the store open, and `invalid` if it is missing, damaged or outdated. */
  static async open(directory: string, evidence?: StoreEvidence): Promise<OpenedDisk> {
    const lock = await lockStore(directory);
    try {
      const { path, contents, lastWrite, revision, error } = await inspectStore(directory, evidence);
      if (error) throw error;
      const records = contents?.objects ?? new Map<string, Buffer>();
      const id = contents?.id ?? lastWrite?.id ?? randomUUID();
      // Create the store if it is new. One in the first format has no ID either, and is rewritten with checksums.
      if (!contents?.id) await replaceStore(directory, { id, revision }, records);
      const file = await openLastWrite(directory);
      return { disk: new Disk(await openDatabase(path), lock, file, { id, revision }), revision, records };
    } catch (error) {
      await lock.release();
      throw error;
    }
  }

  private constructor(database: Database, lock: Lock, lastWriteFile: FileHandle, lastWrite: LastWrite) {
    this.#database = database;
    this.#lock = lock;
    this.#lastWriteFile = lastWriteFile;
    this.#lastWrite = lastWrite;
    writeLastWrite(lastWriteFile, lastWrite);
  }

  /**
   * Stores a record, or removes it if there is no `text`. Resolves once it is synced. Concurrent writes share a sync.
   */
  async write(revision: number, key: string, text: string | undefined): Promise<void> {
    const database = this.#database;
    try {
      await database.batch(() => {
        const set = (name: string, value?: string): unknown =>
          value === undefined ? database.remove(toKey(name)) : database.put(toKey(name), value);
        set(OBJECT_PREFIX + key, text);
        set(DIGEST_PREFIX + key, text && checksum(text));
        set('revision', String(revision));
      });
    } catch (error) {
      // lmdb reports the cause through a second promise, which would end the process if it were left unhandled.
      const { commitError } = error as { commitError?: Promise<never> };
      const cause: unknown = (await commitError?.catch((reason: unknown) => reason)) ?? error;
      // LMDB reports a write that only partly fitted as an I/O error.
      const message = `cannot write to the API's store (is its disk full?): ${errorMessage(cause)}`;
      throw new LxpodError('failed', message, { cause });
    }
    if (revision <= this.#lastWrite.revision) return;
    this.#lastWrite = { ...this.#lastWrite, revision };
    writeLastWrite(this.#lastWriteFile, this.#lastWrite);
  }

  async close(): Promise<void> {
    await this.#database.close();
    await this.#lastWriteFile.close();
    await this.#lock.release();
  }
}

async function openDatabase(path: string): Promise<Database> {
  // The store holds Secrets, so its files are created here first. LMDB would make them world-readable.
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

/** Atomically replaces the store by one with these objects, so an empty file always means damage. Hold `lockStore`. */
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
