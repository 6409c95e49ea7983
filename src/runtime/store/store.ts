import { mkdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { KeyedMutex } from '../../base/concurrency.ts';
import { hasCode, LxpodError } from '../../base/errors.ts';
import { removeTree } from '../../base/host/mounts.ts';
import { listMatching, RUNTIME_ID } from '../../base/host/own-files.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import { RECORD_FORMAT } from './records.ts';

const RECORD_FILE = 'record.json';

/**
 * The sandboxes or the containers of a scope. Each has a directory with its record, and all records are cached in
 * memory. It is the counterpart of containerd's sandbox and container stores.
 */
export class Store<T extends { readonly id: string }> {
  readonly #kind: string;
  readonly #directory: string;
  readonly #records = new Map<string, T>();
  readonly #locks = new KeyedMutex();

  constructor(kind: string, directory: string) {
    this.#kind = kind;
    this.#directory = directory;
  }

  /** Reads the records. Returns the IDs whose record is missing or damaged. */
  async load(): Promise<string[]> {
    const lost = [];
    for (const id of await listMatching(this.#directory, RUNTIME_ID)) {
      try {
        const record = await readRecord<T>(join(this.directoryOf(id), RECORD_FILE), RECORD_FORMAT);
        if (record) this.#records.set(id, record);
        else lost.push(id);
      } catch (error) {
        if (!hasCode(error, 'invalid')) throw error;
        lost.push(id);
      }
    }
    return lost;
  }

  directoryOf(id: string): string {
    return join(this.#directory, id);
  }

  list(): T[] {
    return [...this.#records.values()];
  }

  find(idOrPrefix: string): T | undefined {
    const exact = this.#records.get(idOrPrefix);
    if (exact || !idOrPrefix) return exact;
    const matches = this.list().filter(({ id }) => id.startsWith(idOrPrefix));
    if (matches.length > 1)
      throw new LxpodError('invalid', `more than one ${this.#kind}'s ID starts with ${idOrPrefix}`);
    return matches[0];
  }

  get(idOrPrefix: string): T {
    const record = this.find(idOrPrefix);
    if (!record) throw new LxpodError('not-found', `${this.#kind} "${idOrPrefix}" not found`);
    return record;
  }

  /** Caches a record synchronously, so that a duplicate can be refused at once, and then writes it to disk. */
  async add(record: T): Promise<void> {
    this.#records.set(record.id, record);
    mkdirSync(this.directoryOf(record.id), { recursive: true, mode: 0o700 });
    await this.#write(record);
  }

  /** Writes a change to disk. The cache changes only if that succeeds. */
  async update(id: string, change: Partial<T>): Promise<T> {
    await this.#write({ ...this.get(id), ...change });
    return this.updateInMemory(id, change);
  }

  /** Changes a record in memory only. This is for facts that can be found out again after a crash. */
  updateInMemory(id: string, change: Partial<T>): T {
    const record = { ...this.get(id), ...change };
    this.#records.set(id, record);
    return record;
  }

  /** Deletes the record first, so that a crash leaves a directory without one, which recovery removes. */
  async delete(id: string): Promise<void> {
    await rm(join(this.directoryOf(id), RECORD_FILE), { force: true });
    this.#records.delete(id);
    await removeTree(this.directoryOf(id));
  }

  /** Runs `work` after all earlier work on the same ID has ended. */
  withLock<T>(id: string, work: () => Promise<T>): Promise<T> {
    return this.#locks.run(id, work);
  }

  /** Runs `work` under the lock, with the record as it is then. Throws `not-found` if there is no such record. */
  async withRecord(idOrPrefix: string, work: (record: T) => Promise<void>): Promise<void> {
    const { id } = this.get(idOrPrefix);
    await this.withLock(id, () => work(this.get(id)));
  }

  /** Like `withRecord`, but does nothing if there is no such record. */
  async withRecordIfExists(idOrPrefix: string, work: (record: T) => Promise<void>): Promise<void> {
    const id = this.find(idOrPrefix)?.id;
    if (id === undefined) return;
    await this.withLock(id, async () => {
      const record = this.#records.get(id);
      if (record) await work(record);
    });
  }

  /** Resolves when no lock is held. */
  settled(): Promise<void> {
    return this.#locks.settled();
  }

  #write(record: T): Promise<void> {
    return writeRecord(join(this.directoryOf(record.id), RECORD_FILE), RECORD_FORMAT, record);
  }
}
