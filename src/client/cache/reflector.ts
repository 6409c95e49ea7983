import { setTimeout as sleep } from 'node:timers/promises';
import { type KubeObject, withoutManagedFields } from '../../kube/types/meta.ts';
import type { Resource, Selectors } from '../client.ts';
import { hasReason } from '../status-error.ts';

/** `before` is left out for a new object, and `after` for one that is gone; then `before` is its last known state. */
export type Change<T> = { before?: T; after: T } | { before: T; after?: undefined };

export interface ReflectorOptions<T> extends Selectors {
  /** Ends the cache's watch. */
  readonly signal: AbortSignal;
  /** Called once the cache shows the change. An object that was replaced by another of its name goes first. */
  readonly onChange?: (change: Change<T>) => void;
  /** Called when the cache has had to list again, after the changes that this showed. */
  readonly onRelist?: () => void;
  /** Hears why a connection failed. The cache tries again by itself. */
  readonly onError?: (error: unknown) => void;
}

const FIRST_RETRY_MS = 100;
const LAST_RETRY_MS = 10_000;

/**
 * A copy of a set of objects that follows the server, across lost connections too. Don't change what it returns.
 * Its objects lack `managedFields`, which would double its size, and which an update that leaves it out keeps.
 */
export class Reflector<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  readonly #resource: Resource<T>;
  readonly #options: ReflectorOptions<T>;
  #version: string | undefined;

  /** Returns once the cache holds the first list, whose objects `onChange` doesn't hear of. Throws if that fails. */
  static async open<T extends KubeObject>(resource: Resource<T>, options: ReflectorOptions<T>): Promise<Reflector<T>> {
    const cache = new Reflector(resource, options);
    for (const object of await cache.#fetch()) cache.#objects.set(keyOf(object), object);
    void cache.#follow();
    return cache;
  }

  private constructor(resource: Resource<T>, options: ReflectorOptions<T>) {
    this.#resource = resource;
    this.#options = options;
  }

  /** The `resourceVersion` up to which the cache has every change. None while it waits for a new list. */
  get version(): string | undefined {
    return this.#version;
  }

  get(name: string, namespace?: string): T | undefined {
    return this.#objects.get(keyOf({ metadata: { name, namespace } }));
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  async #fetch(): Promise<T[]> {
    const { labelSelector, fieldSelector, signal } = this.#options;
    const list = await this.#resource.list({ labelSelector, fieldSelector, signal });
    this.#version = list.metadata.resourceVersion;
    return list.items.map(withoutManagedFields);
  }

  async #follow(): Promise<void> {
    const { labelSelector, fieldSelector, signal, onError } = this.#options;
    let delay = FIRST_RETRY_MS;
    while (!signal.aborted) {
      try {
        if (this.#version === undefined) this.#replace(await this.#fetch());
        const events = this.#resource.watch({ labelSelector, fieldSelector, signal, resourceVersion: this.#version });
        for await (const { type, object } of events) {
          delay = FIRST_RETRY_MS;
          this.#version = object.metadata?.resourceVersion;
          if (type === 'DELETED') this.#remove(object);
          else if (type !== 'BOOKMARK') this.#store(withoutManagedFields(object));
        }
      } catch (error) {
        if (signal.aborted) return;
        // `Timeout` means that our version is ahead of the server's, as after its store was replaced.
        if (hasReason(error, 'Expired', 'Gone', 'Timeout')) this.#version = undefined;
        else onError?.(error);
      }
      await sleep(delay, undefined, { signal }).catch(() => {});
      delay = Math.min(2 * delay, LAST_RETRY_MS);
    }
  }

  #replace(objects: T[]): void {
    const present = new Set(objects.map(keyOf));
    for (const [key, object] of this.#objects) if (!present.has(key)) this.#remove(object);
    for (const object of objects) this.#store(object);
    this.#options.onRelist?.();
  }

  #store(after: T): void {
    let before = this.#objects.get(keyOf(after));
    if (before && before.metadata?.uid !== after.metadata?.uid) {
      this.#remove(before);
      before = undefined;
    }
    if (before && before.metadata?.resourceVersion === after.metadata?.resourceVersion) return;
    this.#objects.set(keyOf(after), after);
    this.#tell({ before, after });
  }

  #remove(before: T): void {
    if (this.#objects.delete(keyOf(before))) this.#tell({ before });
  }

  /** A listener's failure must not make the cache skip the changes that follow. */
  #tell(change: Change<T>): void {
    try {
      this.#options.onChange?.(change);
    } catch (error) {
      this.#options.onError?.(error);
    }
  }
}

function keyOf({ metadata }: KubeObject): string {
  return `${metadata?.namespace ?? ''}/${metadata?.name}`;
}
