import { setTimeout as sleep } from 'node:timers/promises';
import { type KubeObject, withoutManagedFields } from '../../kube/types/meta.ts';
import type { Resource, Selectors } from '../client.ts';
import { hasReason } from '../status-error.ts';

/** Where a Reflector puts what it reads. */
interface Store<T> {
  /** Takes a complete list, which replaces all that came before. */
  replace(objects: T[]): void;
  update(object: T): void;
  delete(object: T): void;
}

export interface ReflectorOptions extends Selectors {
  /** Stops the watch. */
  readonly signal: AbortSignal;
  /** Called when a connection fails. The watch is retried in any case. */
  readonly onError?: (error: unknown) => void;
}

const INITIAL_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 10_000;

/**
 * Mirrors the objects of one kind into a Store, as client-go's Reflector does: it lists them once, then watches, and
 * reconnects or lists again as needed. It strips `managedFields`, which would double an object's size. The objects can
 * still be sent back in an update, as the API keeps the stored `managedFields` when an update leaves them out.
 */
export class Reflector<T extends KubeObject> {
  /** The `resourceVersion` up to which the store has every change. Undefined while a new list is needed. */
  version: string | undefined;
  readonly #resource: Resource<T>;
  readonly #store: Store<T>;

  constructor(resource: Resource<T>, store: Store<T>) {
    this.#resource = resource;
    this.#store = store;
  }

  /** Resolves once the store holds the first list, and throws if that fails. The watch continues in the background. */
  async start(options: ReflectorOptions): Promise<void> {
    await this.#list(options);
    void this.#watch(options);
  }

  async #list({ labelSelector, fieldSelector, signal }: ReflectorOptions): Promise<void> {
    const { metadata, items } = await this.#resource.list({ labelSelector, fieldSelector, signal });
    this.version = metadata.resourceVersion;
    this.#store.replace(items.map(withoutManagedFields));
  }

  async #watch(options: ReflectorOptions): Promise<void> {
    const { labelSelector, fieldSelector, signal, onError } = options;
    let backoffMs = INITIAL_BACKOFF_MS;
    while (!signal.aborted) {
      try {
        if (this.version === undefined) await this.#list(options);
        const events = this.#resource.watch({ labelSelector, fieldSelector, signal, resourceVersion: this.version });
        for await (const { type, object } of events) {
          backoffMs = INITIAL_BACKOFF_MS;
          this.version = object.metadata?.resourceVersion;
          if (type === 'DELETED') this.#store.delete(object);
          else if (type !== 'BOOKMARK') this.#store.update(withoutManagedFields(object));
        }
      } catch (error) {
        if (signal.aborted) return;
        // `Timeout` means that this version is ahead of the server's, as when the server's store was replaced.
        if (hasReason(error, 'Expired', 'Gone', 'Timeout')) this.version = undefined;
        else onError?.(error);
      }
      await sleep(backoffMs, undefined, { signal }).catch(() => {});
      backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS);
    }
  }
}
