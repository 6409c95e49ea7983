import { EventEmitter, once } from 'node:events';
import { controllerOf, keyOf, type KubeObject, type ResourceType, type Stored } from '../../kube/types/meta.ts';
import type { Resource } from '../client.ts';
import { type Change, Reflector } from './reflector.ts';

/** A set of things that changes over time, and that a Controller can watch. An Informer is the usual source. */
export interface Source<T> {
  list(): Iterable<T>;
  /** Calls `handler` for every later change, once `list` shows it. Returns a function that unsubscribes. */
  subscribe(handler: (change: Change<T>) => void): () => void;
}

/** Gives the values under which an index files an object. */
export type IndexFunction<T> = (object: T) => readonly string[];

export interface InformerOptions {
  /** Stops the informer. */
  readonly signal: AbortSignal;
  /** Called when a connection or a handler fails. The informer carries on. */
  readonly onError: (error: unknown) => void;
}

const byNamespace: IndexFunction<Stored> = ({ metadata }) => [metadata.namespace ?? ''];
const byController: IndexFunction<Stored> = (object) => [
  controllerIndexValue(object.metadata.namespace, controllerOf(object)?.uid),
];

/**
 * A cache of every object of one kind, with indexes and any number of subscribers: client-go's SharedIndexInformer.
 * Get one from `Manager.informer`, so that the process watches and parses each kind only once.
 *
 * All subscribers share the objects, so treat them as read-only. The cache can lag behind the API, and two informers can
 * lag by different amounts. Where a stale answer would do harm, such as before deleting data, ask the API instead.
 */
export class Informer<T extends KubeObject> implements Source<Stored<T>> {
  readonly type: ResourceType<T>;
  readonly #options: InformerOptions;
  readonly #handlers = new Set<(change: Change<Stored<T>>) => void>();
  readonly #indexes = new Map<IndexFunction<Stored<T>>, Index<Stored<T>>>();
  /** Emits `progress` whenever the cache has advanced. */
  readonly #emitter = new EventEmitter().setMaxListeners(0);
  #reflector!: Reflector<Stored<T>>;

  /** Resolves once the cache is synced, and throws if the first list fails. */
  static async open<T extends KubeObject>(resource: Resource<T>, options: InformerOptions): Promise<Informer<T>> {
    const informer = new Informer(resource.type, options);
    informer.#reflector = await Reflector.open(resource as Resource<Stored<T>>, {
      ...options,
      onChange: (change) => informer.#distribute(change),
      onRelist: () => informer.#emitter.emit('progress'),
    });
    return informer;
  }

  private constructor(type: ResourceType<T>, options: InformerOptions) {
    this.type = type;
    this.#options = options;
  }

  /** The `resourceVersion` up to which the cache has every change. */
  get version(): bigint {
    return BigInt(this.#reflector.version ?? 0);
  }

  get(name: string, namespace?: string): Stored<T> | undefined {
    return this.#reflector.get(name, namespace);
  }

  /** Looks an object up by the key that `keyOf` gives. */
  getByKey(key: string): Stored<T> | undefined {
    return this.#reflector.getByKey(key);
  }

  /** Returns a new array of the objects in `namespace`, or of all objects. */
  list(namespace?: string): Stored<T>[] {
    return namespace === undefined ? this.#reflector.list() : this.byIndex(byNamespace, namespace);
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
    const index = this.#indexes.get(indexFunction) ?? new Index(indexFunction, this.list());
    this.#indexes.set(indexFunction, index);
    return index.get(value);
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

  #distribute(change: Change<Stored<T>>): void {
    const key = keyOf(change.after ?? change.before ?? {});
    for (const index of this.#indexes.values()) index.update(key, change.after);
    this.#emitter.emit('progress');
    for (const handler of this.#handlers) {
      try {
        handler(change);
      } catch (error) {
        this.#options.onError(error);
      }
    }
  }
}

function controllerIndexValue(namespace: string | undefined, controllerUid: string | undefined): string {
  return `${namespace ?? ''}/${controllerUid ?? ''}`;
}

class Index<T extends KubeObject> {
  readonly #indexFunction: IndexFunction<T>;
  /** By index value, then by the object's key. */
  readonly #buckets = new Map<string, Map<string, T>>();
  /** The values under which each key is filed. A deletion's `before` can be newer than the object that was filed. */
  readonly #values = new Map<string, readonly string[]>();

  constructor(indexFunction: IndexFunction<T>, objects: readonly T[]) {
    this.#indexFunction = indexFunction;
    for (const after of objects) this.update(keyOf(after), after);
  }

  get(value: string): T[] {
    return [...(this.#buckets.get(value)?.values() ?? [])];
  }

  /** Files `after` under the key, or with no object removes the key. */
  update(key: string, after: T | undefined): void {
    const values = after ? this.#indexFunction(after) : [];
    for (const value of this.#values.get(key)?.filter((old) => !values.includes(old)) ?? []) {
      const bucket = this.#buckets.get(value);
      bucket?.delete(key);
      if (bucket?.size === 0) this.#buckets.delete(value);
    }
    if (!after) return void this.#values.delete(key);
    this.#values.set(key, values);
    for (const value of values) {
      this.#buckets.set(value, (this.#buckets.get(value) ?? new Map<string, T>()).set(key, after));
    }
  }
}
