import { EventEmitter, once } from 'node:events';
import type { KubeObject } from '../../kube/types/meta.ts';
import { controllerOf, keyOf, type Stored } from '../../kube/types/object-meta.ts';
import type { Resource } from '../client.ts';
import { type Change, Reflector, type ReflectorOptions } from './reflector.ts';

/** Every object of one kind, shared by the controllers. Don't change what it returns. */
export class Informer<T extends KubeObject> {
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** By namespace and controller, then by key. */
  readonly #families = new Map<string, Map<string, Stored<T>>>();
  readonly #signal: AbortSignal;
  #cache!: Reflector<Stored<T>>;

  static async open<T extends KubeObject>(
    resource: Resource<Stored<T>>,
    options: Pick<ReflectorOptions<T>, 'signal' | 'onError'>,
  ): Promise<Informer<T>> {
    const watched = new Informer<T>(options.signal);
    watched.#cache = await Reflector.open(resource, {
      ...options,
      onChange: (change) => watched.#notice(change),
      onRelist: () => watched.#changes.emit('progress'),
    });
    for (const after of watched.list()) watched.#notice({ after });
    return watched;
  }

  private constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  /** The `resourceVersion` up to which every change is here. */
  get version(): bigint {
    return BigInt(this.#cache.version ?? 0);
  }

  get(name: string, namespace?: string): Stored<T> | undefined {
    return this.#cache.get(name, namespace);
  }

  /** By what `keyOf` gives. */
  getByKey(key: string): Stored<T> | undefined {
    const [namespace, name = ''] = key.split('/');
    return this.get(name, namespace);
  }

  list(namespace?: string): Stored<T>[] {
    return this.#cache.list().filter(({ metadata }) => namespace === undefined || metadata.namespace === namespace);
  }

  controlledBy({ metadata }: Stored): Stored<T>[] {
    return [...(this.#families.get(familyOf(metadata.namespace, metadata.uid))?.values() ?? [])];
  }

  /** Those that have no controller. */
  orphansIn(namespace: string | undefined): Stored<T>[] {
    return [...(this.#families.get(familyOf(namespace, undefined))?.values() ?? [])];
  }

  /** `listener` hears of every later change, once it shows here. */
  subscribe(listener: (change: Change<Stored<T>>) => void): void {
    this.#changes.on('change', listener);
  }

  /** Waits for the change that makes `test` hold. Throws if the watch is ended first. */
  async waitUntil(test: () => boolean): Promise<void> {
    while (!test()) await once(this.#changes, 'progress', { signal: this.#signal });
  }

  #notice(change: Change<Stored<T>>): void {
    const { before, after } = change;
    if (before) {
      const family = familyOf(before.metadata.namespace, controllerOf(before)?.uid);
      this.#families.get(family)?.delete(keyOf(before));
      if (this.#families.get(family)?.size === 0) this.#families.delete(family);
    }
    if (after) {
      const family = familyOf(after.metadata.namespace, controllerOf(after)?.uid);
      this.#families.set(family, (this.#families.get(family) ?? new Map<string, Stored<T>>()).set(keyOf(after), after));
    }
    this.#changes.emit('progress');
    this.#changes.emit('change', change);
  }
}

function familyOf(namespace: string | undefined, controller: string | undefined): string {
  return `${namespace ?? ''}/${controller ?? ''}`;
}
