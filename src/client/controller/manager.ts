import { setMaxListeners } from 'node:events';
import { isDeleted, type KubeObject, type ResourceType, type Stored } from '../../kube/types/meta.ts';
import { Informer } from '../cache/informer.ts';
import type { Client } from '../client.ts';
import { EventRecorder } from '../events.ts';
import { Controller, type ControllerOptions } from './controller.ts';
import type { Write } from './plan.ts';

type Informers<T extends KubeObject[]> = { [I in keyof T]: Informer<T[I]> };

/**
 * Gives controllers what they share, and stops them together: controller-runtime's Manager. A process has one root
 * manager, which owns one informer for each kind. A component that writes under its own identity, or that must stop
 * before the others, gets a `child`. A manager keeps no state that the API doesn't have, so a restart loses nothing.
 */
export class Manager {
  /** Makes this manager's writes and uncached reads. */
  readonly client: Client;
  /** Logs a failure in the background. */
  readonly onWarning: (error: unknown) => void;
  readonly #closing = new AbortController();
  /** The controllers and the children. */
  readonly #runnables = new Set<{ close(): Promise<void> }>();
  readonly #cleanups: (() => void)[] = [];
  readonly #recorders: EventRecorder[] = [];
  readonly #namespace: string | undefined;
  /** The informers by kind, as in client-go's SharedInformerFactory. Only the root has any. */
  readonly #informers = new Map<string, Promise<unknown>>();
  #root: Manager = this;

  /** With `namespace`, the informers of namespaced kinds see only that namespace. */
  constructor(client: Client, onWarning: (error: unknown) => void, namespace?: string) {
    this.client = client;
    this.onWarning = onWarning;
    this.#namespace = namespace;
    setMaxListeners(0, this.signal);
  }

  /** Aborts when the manager begins to close. */
  get signal(): AbortSignal {
    return this.#closing.signal;
  }

  /** A manager that shares this one's informers, but writes through `client`. It closes with this one, or sooner. */
  child(client = this.client): Manager {
    const child = this.#add(new Manager(client, this.onWarning));
    child.#root = this.#root;
    child.onClose(() => this.#runnables.delete(child));
    return child;
  }

  /** The shared informer of a kind. The first call starts it. Resolves once its cache is synced. */
  informer<T extends KubeObject>(type: ResourceType<T>): Promise<Informer<T>> {
    return this.#findInformer(type) ?? this.#root.#startInformer(type);
  }

  /** The shared informers of several kinds, once all are synced. */
  informers<T extends KubeObject[]>(...types: { [I in keyof T]: ResourceType<T[I]> }): Promise<Informers<T>> {
    return Promise.all(types.map((type) => this.informer(type))) as Promise<Informers<T>>;
  }

  /** Starts a controller that runs until this manager closes. */
  controller(options: ControllerOptions): Controller {
    return this.#add(new Controller(options, this.onWarning));
  }

  /** A recorder for the Events of `component`, such as `job-controller`. It is flushed when this manager closes. */
  recorder(component: string, host?: string): EventRecorder {
    const recorder = new EventRecorder(this.client, { component, host, onError: this.onWarning });
    this.#recorders.push(recorder);
    return recorder;
  }

  /**
   * Makes one write and returns the object. If the kind has an informer, it first waits until that shows the write.
   * The next reconcile therefore sees the controller's own work and never creates an object twice, which is what
   * kube-controller-manager uses expectations for.
   */
  async write({ verb, type, object, subresource }: Write): Promise<Stored> {
    const { name = '', namespace, uid } = object.metadata ?? {};
    const resource = this.client.resource(type as ResourceType, namespace);
    const informer = await this.#findInformer(resource.type);
    const getCached = (): Stored | undefined => {
      const cached = informer?.get(name, namespace);
      return cached?.metadata.uid === uid ? cached : undefined;
    };
    if (verb === 'delete') {
      await resource.delete(name, { preconditions: { uid }, propagationPolicy: 'Background' });
      await informer?.waitUntil(() => [getCached()].every((cached) => !cached || isDeleted(cached)), this.signal);
      return object as Stored;
    }
    // Controllers copy what the API has stored, and an earlier release may have stored a mistyped annotation.
    const written = (await resource[verb](object, { subresource, fieldValidation: 'Ignore' })) as Stored;
    const { resourceVersion, deletionGracePeriodSeconds, finalizers } = written.metadata;
    // An update that removes the last finalizer removes the object, and the response then has no new version.
    const isGone = isDeleted(written) && !deletionGracePeriodSeconds && !finalizers?.length;
    await informer?.waitUntil(() => (isGone ? !getCached() : informer.version >= BigInt(resourceVersion)), this.signal);
    return written;
  }

  /** Runs `cleanup` on `close`, after the controllers have stopped. */
  onClose(cleanup: () => void): void {
    this.#cleanups.push(cleanup);
  }

  /** Stops the controllers and the children, waits for the reconciles that have begun, and flushes the Events. */
  async close(): Promise<void> {
    const stopped = [...this.#runnables].map((runnable) => runnable.close());
    this.#closing.abort();
    await Promise.all(stopped);
    for (const cleanup of this.#cleanups.splice(0)) cleanup();
    await Promise.all(this.#recorders.map((recorder) => recorder.flush()));
  }

  #findInformer<T extends KubeObject>(type: ResourceType<T>): Promise<Informer<T>> | undefined {
    return this.#root.#informers.get(idOf(type)) as Promise<Informer<T>> | undefined;
  }

  #startInformer<T extends KubeObject>(type: ResourceType<T>): Promise<Informer<T>> {
    const resource = this.client.resource(type, this.#namespace);
    const informer = Informer.open(resource, { signal: this.signal, onError: this.onWarning });
    this.#informers.set(idOf(type), informer);
    // If the first list fails, the next caller tries again.
    informer.catch(() => this.#informers.delete(idOf(type)));
    return informer;
  }

  #add<T extends { close(): Promise<void> }>(runnable: T): T {
    if (this.signal.aborted) void runnable.close();
    else this.#runnables.add(runnable);
    return runnable;
  }
}

function idOf({ apiVersion, plural }: ResourceType<unknown>): string {
  return `${apiVersion} ${plural}`;
}
