import { KeyedMutex } from '../../base/concurrency.ts';
import { parseJson, stringifyJson } from '../../base/json.ts';
import { type KubeObject, withMetadata } from '../../kube/types/meta.ts';
import { type KeyedObject, type ObjectKey, parseStorageKey, storageKey } from '../../kube/types/object-key.ts';
import { entityTooLarge, insufficientStorage, resourceExpired } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import { Disk, type OpenedDisk } from './disk.ts';
import type { StoreEvidence } from './inspect.ts';

/** One version of an object. The object is frozen, because all readers share it. */
export interface Entry extends KeyedObject {
  /** The size of its record on disk. */
  readonly bytes: number;
  readonly writtenAt: number;
}

/** A creation has no `before`, and a removal no `after`. */
export interface Change {
  readonly revision: number;
  readonly key: ObjectKey;
  readonly before?: Entry;
  readonly after?: Entry;
}

/** Exclusive access to one object. Its other writers wait until the transaction ends. */
export interface Transaction {
  readonly current: KubeObject | undefined;
  /** Resolves with the object and its new `resourceVersion`, once it is on disk. */
  put(object: KubeObject): Promise<KubeObject>;
  /** Returns the revision of the removal. */
  remove(): Promise<number>;
}

export interface StoredRecord {
  readonly writtenAt: number;
  readonly object: KubeObject;
}

/** How much a deleted object may still grow in a full store, for its deletion fields and a final status. */
const DELETION_ALLOWANCE_BYTES = 16 * 1024;

/**
 * Holds the API's objects, in place of etcd. Reads are served from memory, which shows a change only once it is on
 * disk.
 */
export class Store {
  readonly history: History;
  readonly #disk: Disk;
  /** By resource, then by storage key. */
  readonly #entries = new Map<string, Map<string, Entry>>();
  readonly #listeners = new Set<(change: Change) => void>();
  readonly #writers = new KeyedMutex();
  #lastCommit: Promise<unknown> = Promise.resolve();
  #revision: number;
  #lastAssigned: number;
  #bytes = 0;

  static async open(directory: string, evidence?: StoreEvidence): Promise<Store> {
    return new Store(await Disk.open(directory, evidence));
  }

  private constructor({ disk, revision, records }: OpenedDisk) {
    this.#disk = disk;
    this.#revision = this.#lastAssigned = revision;
    this.history = new History(revision);
    for (const [id, text] of records) {
      const entry = toEntry(parseStorageKey(id), text.toString());
      this.#place(entry.key, entry);
    }
  }

  get revision(): number {
    return this.#revision;
  }

  get(key: ObjectKey): Entry | undefined {
    return this.#entries.get(key.resource)?.get(storageKey(key));
  }

  /** The objects of one resource, or of all, in no particular order. */
  entries(resource?: string): Entry[] {
    if (resource !== undefined) return [...(this.#entries.get(resource)?.values() ?? [])];
    return [...this.#entries.values()].flatMap((entries) => [...entries.values()]);
  }

  /** A resource's objects as they were at `revision`, sorted by storage key. */
  list(resource: string, revision = this.#revision): Entry[] {
    if (revision < this.history.start) throw resourceExpired(revision, this.history.start);
    const entries = new Map(this.#entries.get(resource));
    for (const { key, before } of this.history.after(revision).reverse()) {
      if (key.resource !== resource) continue;
      if (before) entries.set(storageKey(key), before);
      else entries.delete(storageKey(key));
    }
    return [...entries].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
  }

  /** A resource's current objects, sorted by namespace and name. */
  objects(resource: string): KubeObject[] {
    return this.list(resource).map(({ object }) => object);
  }

  /** Calls `listener` after each change, until the returned function is called. */
  subscribe(listener: (change: Change) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Runs `work` under the object's lock, so the object can't change between its read and its write. */
  transact<T>(key: ObjectKey, work: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.#writers.run(storageKey(key), () =>
      work({
        current: this.get(key)?.object,
        put: (object) => this.#put(key, object),
        remove: () => this.#commit(key),
      }),
    );
  }

  /** Runs `work` under a lock that spans several objects. `name` must not look like a storage key. */
  withLock<T>(name: string, work: () => Promise<T>): Promise<T> {
    return this.#writers.run(name, work);
  }

  /** Resolves when every write that has been put so far is either visible or has failed. */
  flushed(): Promise<unknown> {
    return Promise.allSettled([this.#lastCommit]);
  }

  /** Throws what `put` would if the object is too large. An object that doesn't grow always fits. */
  checkSize(key: ObjectKey, object: KubeObject): void {
    const bytes = Buffer.byteLength(stringifyJson(object));
    const growth = bytes - (this.get(key)?.bytes ?? 0);
    if (growth <= 0 || (object.metadata?.deletionTimestamp && growth < DELETION_ALLOWANCE_BYTES)) return;
    if (bytes > LIMITS.objectBytes) throw entityTooLarge('an object', LIMITS.objectBytes);
    if (this.#bytes + growth > LIMITS.storeBytes) throw insufficientStorage(LIMITS.storeBytes);
  }

  async close(): Promise<void> {
    await this.#writers.settled();
    await this.#disk.close();
  }

  async #put(key: ObjectKey, draft: KubeObject): Promise<KubeObject> {
    this.checkSize(key, draft);
    const object = withMetadata(draft, { resourceVersion: String(this.#lastAssigned + 1) });
    await this.#commit(key, stringifyJson({ writtenAt: Date.now(), object } satisfies StoredRecord));
    return object;
  }

  #commit(key: ObjectKey, text?: string): Promise<number> {
    const revision = ++this.#lastAssigned;
    const written = this.#disk.write(revision, storageKey(key), text);
    // Changes are published in the order of their revisions, whichever write finishes first. Watches rely on that.
    const published = Promise.allSettled([this.#lastCommit, written]).then(async () => {
      await written;
      const change = { revision, key, before: this.get(key), after: text ? toEntry(key, text) : undefined };
      this.#place(key, change.after);
      this.#revision = revision;
      this.history.append(change);
      for (const listener of this.#listeners) listener(change);
      return revision;
    });
    this.#lastCommit = published;
    return published;
  }

  #place(key: ObjectKey, entry: Entry | undefined): void {
    const entries = this.#entries.get(key.resource) ?? new Map<string, Entry>();
    this.#entries.set(key.resource, entries);
    this.#bytes += (entry?.bytes ?? 0) - (this.get(key)?.bytes ?? 0);
    if (entry) entries.set(storageKey(key), entry);
    else entries.delete(storageKey(key));
  }
}

function toEntry(key: ObjectKey, text: string): Entry {
  const { writtenAt, object } = parseJson(text) as StoredRecord;
  return { key, object: deepFreeze(object), bytes: Buffer.byteLength(text), writtenAt };
}

/** Most maps in `managedFields` are empty. Unshared, they would take more memory than the rest of the object. */
const EMPTY = Object.freeze({});

function deepFreeze<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  const keys = Object.keys(value) as (keyof T)[];
  if (keys.length === 0 && !Array.isArray(value)) return EMPTY as T;
  for (const key of keys) value[key] = deepFreeze(value[key]);
  return Object.freeze(value);
}

/** The most recent changes, in order, like kube-apiserver's watch cache. A watch is only a position in this list. */
class History {
  readonly #changes: Change[] = [];
  #bytes = 0;
  /** The oldest revision after which every change is known. */
  start: number;

  constructor(start: number) {
    this.start = start;
  }

  append(change: Change): void {
    this.#changes.push(change);
    // Only `before` counts, because each `after` is also held by the store or is a later change's `before`.
    this.#bytes += change.before?.bytes ?? 0;
    while (this.#changes.length > LIMITS.history.changes || this.#bytes > LIMITS.history.bytes) {
      const oldest = this.#changes.shift();
      this.#bytes -= oldest?.before?.bytes ?? 0;
      this.start = oldest?.revision ?? this.start;
    }
  }

  /** The first change after `revision`. */
  next(revision: number): Change | undefined {
    return this.#changes[this.#indexAfter(revision)];
  }

  after(revision: number): Change[] {
    return this.#changes.slice(this.#indexAfter(revision));
  }

  // A failed write leaves a gap in the revisions, so the index is found by binary search.
  #indexAfter(revision: number): number {
    let [low, high] = [0, this.#changes.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#changes[middle]?.revision ?? Infinity) > revision) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
