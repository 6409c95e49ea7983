import { setTimeout as sleep } from 'node:timers/promises';
import { keyOf, type KubeObject, withoutManagedFields } from '../../kube/types/meta.ts';
import type { Resource, Selectors } from '../client.ts';
import { hasReason } from '../status-error.ts';

/** An addition has no `before`. A deletion has no `after`, and its `before` is the object's last known state. */
export type Change<T> = { before?: T; after: T } | { before: T; after?: undefined };

export interface ReflectorOptions<T> extends Selectors {
  /** Stops the reflector. */
  readonly signal: AbortSignal;
  /** Called once the cache shows the change. An object that is replaced under its name is a deletion, then an addition. */
  readonly onChange?: (change: Change<T>) => void;
  /** Called after the reflector has had to list again, and has reported the changes that the list showed. */
  readonly onRelist?: () => void;
  /** Called when a connection or `onChange` fails. The reflector carries on by itself. */
  readonly onError?: (error: unknown) => void;
}

const INITIAL_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 10_000;

/**
 * Keeps a local cache of objects up to date: it lists them once, then watches, and reconnects or lists again as needed.
 * It is client-go's Reflector together with its Store. Commands use it directly, and controllers through an Informer.
 *
 * Treat the objects as read-only. They lack `managedFields`, which would double their size. They can still be sent back
 * in an update, as the API keeps the stored `managedFields` when an update leaves them out.
 */
export class Reflector<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  readonly #resource: Resource<T>;
  readonly #options: ReflectorOptions<T>;
  #version: string | undefined;

  /** Resolves once the cache holds the first list, and throws if that fails. `onChange` is not called for that list. */
  static async open<T extends KubeObject>(resource: Resource<T>, options: ReflectorOptions<T>): Promise<Reflector<T>> {
    const reflector = new Reflector(resource, options);
    for (const object of await reflector.#listFromServer()) reflector.#objects.set(keyOf(object), object);
    void reflector.#watch();
    return reflector;
  }

  private constructor(resource: Resource<T>, options: ReflectorOptions<T>) {
    this.#resource = resource;
    this.#options = options;
  }

  /** The `resourceVersion` up to which the cache has every change. Undefined while the reflector has to list again. */
  get version(): string | undefined {
    return this.#version;
  }

  get(name: string, namespace?: string): T | undefined {
    return this.getByKey(keyOf({ metadata: { name, namespace } }));
  }

  getByKey(key: string): T | undefined {
    return this.#objects.get(key);
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  async #listFromServer(): Promise<T[]> {
    const { labelSelector, fieldSelector, signal } = this.#options;
    const list = await this.#resource.list({ labelSelector, fieldSelector, signal });
    this.#version = list.metadata.resourceVersion;
    return list.items.map(withoutManagedFields);
  }

  async #watch(): Promise<void> {
    const { labelSelector, fieldSelector, signal, onError } = this.#options;
    let backoffMs = INITIAL_BACKOFF_MS;
    while (!signal.aborted) {
      try {
        if (this.#version === undefined) this.#replace(await this.#listFromServer());
        const events = this.#resource.watch({ labelSelector, fieldSelector, signal, resourceVersion: this.#version });
        for await (const { type, object } of events) {
          backoffMs = INITIAL_BACKOFF_MS;
          this.#version = object.metadata?.resourceVersion;
          if (type === 'DELETED') this.#remove(object);
          else if (type !== 'BOOKMARK') this.#store(withoutManagedFields(object));
        }
      } catch (error) {
        if (signal.aborted) return;
        // `Timeout` means that the cache's version is ahead of the server's, as when the server's store was replaced.
        if (hasReason(error, 'Expired', 'Gone', 'Timeout')) this.#version = undefined;
        else onError?.(error);
      }
      await sleep(backoffMs, undefined, { signal }).catch(() => {});
      backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS);
    }
  }

  #replace(objects: T[]): void {
    const listed = new Set(objects.map(keyOf));
    for (const [key, object] of this.#objects) if (!listed.has(key)) this.#remove(object);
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
    this.#notify({ before, after });
  }

  #remove(before: T): void {
    if (this.#objects.delete(keyOf(before))) this.#notify({ before });
  }

  /** Catches a failure of `onChange`, which would otherwise make the reflector skip the changes that follow. */
  #notify(change: Change<T>): void {
    try {
      this.#options.onChange?.(change);
    } catch (error) {
      this.#options.onError?.(error);
    }
  }
}
