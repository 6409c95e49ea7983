import { EventEmitter, once } from 'node:events';
import { controllerOf, keyOf, type KubeObject, type ResourceType, type Stored } from '../../kube/types/meta.ts';
import type { Resource } from '../client.ts';
import { Reflector, type ReflectorOptions } from './reflector.ts';

/**
 * An addition has no `before`. A deletion has no `after`, and its `before` is the object's last known state. An object
 * that is replaced by another of its name is a deletion and then an addition.
 */
export type Change<T> = { before?: T; after: T } | { before: T; after?: undefined };

/** A set of things that changes over time, and that a Controller can watch. An Informer is the usual source. */
export interface Source<T> {
  list(): Iterable<T>;
  /** Calls `handler` for every later change, once `list` shows it. Returns a function that unsubscribes. */
  subscribe(handler: (change: Change<T>) => void): () => void;
}

/** Gives the values under which an index files an object. */
export type IndexFunction<T> = (object: T) => readonly string[];

/** The keys of the objects that are filed under each value. */
type Index = Map<string, Set<string>>;

const byNamespace: IndexFunction<Stored> = ({ metadata }) => [metadata.namespace ?? ''];
const byController: IndexFunction<Stored> = (object) => [
  controllerIndexValue(object.metadata.namespace, controllerOf(object)?.uid),
];

/**
 * A cache of the objects of one kind, with indexes and any number of subscribers: client-go's SharedIndexInformer.
 * Controllers get theirs from `Manager.informer`, so that the process watches and parses each kind only once.
 *
 * All subscribers share the objects, so treat them as read-only. The cache can lag behind the API, and two informers can
 * lag by different amounts. Where a stale answer would do harm, such as before deleting data, ask the API instead.
 */
export class Informer<T extends KubeObject> implements Source<Stored<T>> {
  readonly type: ResourceType<T>;
  readonly #options: ReflectorOptions;
  readonly #reflector: Reflector<Stored<T>>;
  readonly #objects = new Map<string, Stored<T>>();
  readonly #handlers = new Set<(change: Change<Stored<T>>) => void>();
  readonly #indexes = new Map<IndexFunction<Stored<T>>, Index>();
  /** Emits `progress` whenever the cache has advanced. */
  readonly #emitter = new EventEmitter().setMaxListeners(0);

  /** Resolves once the cache is synced, and throws if the first list fails. */
  static async open<T extends KubeObject>(resource: Resource<T>, options: ReflectorOptions): Promise<Informer<T>> {
    const informer = new Informer(resource, options);
    await informer.#reflector.start(options);
    return informer;
  }

  private constructor(resource: Resource<T>, options: ReflectorOptions) {
    this.type = resource.type;
    this.#options = options;
    this.#reflector = new Reflector(resource as Resource<Stored<T>>, {
      replace: (objects) => this.#replace(objects),
      update: (object) => this.#update(object),
      delete: (before) => this.#objects.has(keyOf(before)) && this.#apply(keyOf(before), { before }),
    });
  }

  /** The `resourceVersion` up to which the cache has every change. */
  get version(): bigint {
    return BigInt(this.#reflector.version ?? 0);
  }

  get(name: string, namespace?: string): Stored<T> | undefined {
    return this.getByKey(keyOf({ metadata: { name, namespace } }));
  }

  /** Looks an object up by the key that `keyOf` gives. */
  getByKey(key: string): Stored<T> | undefined {
    return this.#objects.get(key);
  }

  /** Returns a new array of the objects in `namespace`, or of all objects. */
  list(namespace?: string): Stored<T>[] {
    return namespace === undefined ? [...this.#objects.values()] : this.byIndex(byNamespace, namespace);
  }

  /** The objects whose controller is `owner`. */
  controlledBy({ metadata }: Stored): Stored<T>[] {
    return this.byIndex(byController, controllerIndexValue(metadata.namespace, metadata.uid));
  }

  /** The objects in `namespace` that have no controller. */
  orphansIn(namespace: string | undefined): Stored<T>[] {
    return this.byIndex(byController, controllerIndexValue(namespace, undefined));
  }

  /**
   * The objects for which `indexFunction` gives `value`. The first call builds the index, which is then kept up to date.
   * The function identifies its index, so pass a constant and not a new closure each time.
   */
  byIndex(indexFunction: IndexFunction<Stored<T>>, value: string): Stored<T>[] {
    let index = this.#indexes.get(indexFunction);
    if (!index) {
      index = new Map();
      for (const [key, object] of this.#objects) reindex(index, key, [], indexFunction(object));
      this.#indexes.set(indexFunction, index);
    }
    return [...(index.get(value) ?? [])].flatMap((key) => this.#objects.get(key) ?? []);
  }

  subscribe(handler: (change: Change<Stored<T>>) => void): () => void {
    this.#handlers.add(handler);
    return () => void this.#handlers.delete(handler);
  }

  /** Resolves once `condition` holds, testing it after each change. Throws if `signal` aborts first. */
  async waitUntil(condition: () => boolean, signal = this.#options.signal): Promise<void> {
    while (!condition()) await once(this.#emitter, 'progress', { signal });
  }

  /** Resolves once the cache shows the write that returned `object`. */
  waitForWrite(object: KubeObject | undefined): Promise<void> {
    return this.waitUntil(() => this.version >= BigInt(object?.metadata?.resourceVersion ?? 0));
  }

  #replace(objects: Stored<T>[]): void {
    const listed = new Set(objects.map(keyOf));
    for (const [key, before] of this.#objects) if (!listed.has(key)) this.#apply(key, { before });
    for (const object of objects) this.#update(object);
    this.#emitter.emit('progress');
  }

  #update(after: Stored<T>): void {
    const key = keyOf(after);
    const cached = this.#objects.get(key);
    if (cached && cached.metadata.uid !== after.metadata.uid) this.#apply(key, { before: cached });
    const before = this.#objects.get(key);
    if (before?.metadata.resourceVersion !== after.metadata.resourceVersion) this.#apply(key, { before, after });
  }

  /** Updates the cache and its indexes, and then calls every handler, even if another handler throws. */
  #apply(key: string, change: Change<Stored<T>>): void {
    const [cached, after] = [this.#objects.get(key), change.after];
    if (after) this.#objects.set(key, after);
    else this.#objects.delete(key);
    for (const [valuesOf, index] of this.#indexes) {
      reindex(index, key, cached ? valuesOf(cached) : [], after ? valuesOf(after) : []);
    }
    this.#emitter.emit('progress');
    for (const handler of this.#handlers) {
      try {
        handler(change);
      } catch (error) {
        this.#options.onError?.(error);
      }
    }
  }
}

function controllerIndexValue(namespace: string | undefined, controllerUid: string | undefined): string {
  return `${namespace ?? ''}/${controllerUid ?? ''}`;
}

function reindex(index: Index, key: string, oldValues: readonly string[], values: readonly string[]): void {
  for (const value of oldValues.filter((old) => !values.includes(old))) {
    index.get(value)?.delete(key);
    if (index.get(value)?.size === 0) index.delete(value);
  }
  for (const value of values) index.set(value, (index.get(value) ?? new Set<string>()).add(key));
}
