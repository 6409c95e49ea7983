import { setMaxListeners } from 'node:events';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { KubeObject, ResourceType } from '../../kube/types/meta.ts';
import { isDeleted, type Stored } from '../../kube/types/object-meta.ts';
import { Informer } from '../cache/informer.ts';
import type { Client } from '../client.ts';
import { EventRecorder } from '../events.ts';
import { hasReason } from '../status-error.ts';
import type { Write } from './plan.ts';
import { type Reconcile, WorkQueue } from './work-queue.ts';

/** Whether a write failed only because it rested on a cache that was about to learn better. */
export function isStale(error: unknown): boolean {
  const isDoomed =
    hasReason(error, 'Forbidden') && error.status.details?.causes?.[0]?.reason === 'NamespaceTerminating';
  return isDoomed || hasReason(error, 'Conflict', 'AlreadyExists', 'NotFound');
}

/** What a set of controllers shares: one watch of each kind, and an end. It keeps nothing that the API doesn't have. */
export class Manager {
  readonly client: Client;
  readonly #onWarning: (error: unknown) => void;
  readonly #namespace: string | undefined;
  readonly #closing = new AbortController();
  readonly #watched = new Map<string, Promise<unknown>>();
  readonly #queues: WorkQueue[] = [];
  readonly #ends: (() => void)[] = [];
  readonly #recorders: EventRecorder[] = [];

  /** With `namespace`, its watches see no other. */
  constructor(client: Client, onWarning: (error: unknown) => void, namespace?: string) {
    this.#namespace = namespace;
    this.client = client;
    this.#onWarning = onWarning;
    setMaxListeners(0, this.#closing.signal);
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Returns once it holds every object of the kind. */
  informer<T extends KubeObject>(type: ResourceType<T>): Promise<Informer<T>> {
    const resource = this.client.resource(type as ResourceType<Stored<T>>, this.#namespace);
    const watched =
      this.#watched.get(idOf(type)) ??
      Informer.open<T>(resource, { signal: this.#closing.signal, onError: this.#onWarning });
    this.#watched.set(idOf(type), watched);
    return watched as Promise<Informer<T>>;
  }

  /** `subject` says in a warning what the keys name, such as `Service`. */
  queue(subject: string, reconcile: Reconcile): WorkQueue {
    const onError = (cause: unknown, key: string): void => {
      if (isStale(cause)) return;
      this.#onWarning(
        new LxpodError('failed', `cannot reconcile ${subject} ${key}: ${errorMessage(cause)}`, { cause }),
      );
    };
    const queue = new WorkQueue(reconcile, { onError });
    this.#queues.push(queue);
    return queue;
  }

  recorder(component: string): EventRecorder {
    const recorder = new EventRecorder(this.client, { component, onError: this.#onWarning });
    this.#recorders.push(recorder);
    return recorder;
  }

  /**
   * Makes a change, and returns the object once the kind's watch, if there is one, shows it. So a controller never
   * decides on a view that lacks its own work, and never creates a thing twice.
   */
  async write({ verb, type, object, subresource }: Write): Promise<Stored> {
    const { name = '', namespace, uid } = object.metadata ?? {};
    const resource = this.client.resource(type as ResourceType<KubeObject>, namespace);
    const watched = (await this.#watched.get(idOf(type))) as Informer<KubeObject> | undefined;
    const cached = (): Stored | undefined => [watched?.get(name, namespace)].find((each) => each?.metadata.uid === uid);
    if (verb === 'delete') {
      await resource.delete(name, { preconditions: { uid }, propagationPolicy: 'Background' });
      await watched?.waitUntil(() => [cached()].every((each) => !each || isDeleted(each)));
      return object as Stored;
    }
    // A controller copies what the API has accepted, which from an earlier release may be a mistyped annotation.
    const written = (await resource[verb](object, { subresource, fieldValidation: 'Ignore' })) as Stored;
    const { resourceVersion, deletionGracePeriodSeconds, finalizers } = written.metadata;
    // An update that takes the last finalizer removes the object, and its answer has no new version.
    const isGone = isDeleted(written) && !deletionGracePeriodSeconds && !finalizers?.length;
    await watched?.waitUntil(() => (isGone ? !cached() : watched.version >= BigInt(resourceVersion)));
    return written;
  }

  /** `end` runs when this closes, once the queues' work has ended. */
  onClose(end: () => void): void {
    this.#ends.push(end);
  }

  async close(): Promise<void> {
    const closed = this.#queues.map((queue) => queue.close());
    this.#closing.abort();
    await Promise.all(closed);
    for (const end of this.#ends.splice(0)) end();
    await Promise.all(this.#recorders.map((recorder) => recorder.flush()));
  }
}

function idOf({ apiVersion, plural }: ResourceType<unknown>): string {
  return `${apiVersion} ${plural}`;
}
