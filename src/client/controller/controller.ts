import { errorMessage, LxpodError } from '../../base/errors.ts';
import { controllerOf, keyOf, type KubeObject, type Stored } from '../../kube/types/meta.ts';
import type { Change, Informer, Source } from '../cache/informer.ts';
import { isStale } from '../status-error.ts';
import { type Reconcile, WorkQueue, type WorkQueueOptions } from './work-queue.ts';

export interface ControllerOptions extends Omit<WorkQueueOptions, 'onError'> {
  /** What the controller reconciles, such as `Job`. A failure is logged as `cannot reconcile SUBJECT KEY: ...`. */
  readonly subject: string;
  readonly reconcile: Reconcile;
}

/** Says whether a change is worth a reconcile. */
type Predicate<T> = (change: Change<T>) => boolean;

/** The only key of a controller that reconciles everything in one pass. */
export const SINGLETON_KEY = '';

/**
 * A control loop, as in controller-runtime: watches turn changes into keys, a WorkQueue collects the keys, and a
 * reconcile function brings the thing that each key names up to date. It runs from its creation until it is closed.
 *
 *     manager
 *       .controller({ subject: 'Job', reconcile })
 *       .for(jobs)
 *       .owns(pods)
 *       .watches(nodes, () => jobs.list().map(keyOf));
 *
 * A controller whose work is only to write API objects is better written as a pure function: see `startPlanController`.
 */
export class Controller {
  readonly queue: WorkQueue;
  readonly #unsubscribes: (() => void)[] = [];
  #primary: Pick<Informer<KubeObject>, 'type' | 'list'> | undefined;

  /** `Manager.controller` also closes the controller with the manager. */
  constructor({ subject, reconcile, ...queueOptions }: ControllerOptions, onWarning: (error: unknown) => void) {
    // A key that keeps failing in the same way is logged once, and not at every retry.
    const lastFailures = new Map<string, string>();
    const onError = (cause: unknown, key: string): void => {
      const message = `cannot reconcile ${`${subject} ${key}`.trim()}: ${errorMessage(cause)}`;
      if (isStale(cause) || lastFailures.get(key) === message) return;
      lastFailures.set(key, message);
      onWarning(new LxpodError('failed', message, { cause }));
    };
    const run: Reconcile = async (key) => {
      const result = await reconcile(key);
      lastFailures.delete(key);
      return result;
    };
    this.queue = new WorkQueue(run, { ...queueOptions, onError });
  }

  /** Sets the primary kind: each of its objects is reconciled under its `keyOf`, also once after it is deleted. */
  for<T extends KubeObject>(informer: Informer<T>, predicate?: Predicate<Stored<T>>): this {
    this.#primary = informer;
    return this.watches(informer, (object) => [keyOf(object)], predicate);
  }

  /**
   * Watches a kind that the primary kind controls. A change reconciles the object's controller. If the object is an
   * orphan, it reconciles every primary object in the namespace, as any of them may want to adopt it.
   */
  owns<T extends KubeObject>(informer: Informer<T>): this {
    const owners = this.#primary;
    if (!owners) throw new Error('`for` must come before `owns`');
    return this.watches(informer, (object) => {
      const { namespace } = object.metadata;
      const owner = controllerOf(object);
      if (!owner) return owners.list(namespace).map(keyOf);
      return owner.kind === owners.type.kind ? [keyOf({ metadata: { name: owner.name, namespace } })] : [];
    });
  }

  /**
   * Reconciles the keys that `toKeys` gives: at once for each item that the source has, and then for both the old and
   * the new state in each change that passes `predicate`.
   */
  watches<T>(source: Source<T>, toKeys: (item: T) => Iterable<string>, predicate?: Predicate<T>): this {
    const enqueue = (item: T | undefined): void => {
      if (item) for (const key of toKeys(item)) this.queue.add(key);
    };
    for (const item of source.list()) enqueue(item);
    const unsubscribe = source.subscribe((change) => {
      if (predicate && !predicate(change)) return;
      enqueue(change.before);
      enqueue(change.after);
    });
    this.#unsubscribes.push(unsubscribe);
    return this;
  }

  /** Stops watching, and waits for the reconciles that have begun. */
  close(): Promise<void> {
    for (const unsubscribe of this.#unsubscribes.splice(0)) unsubscribe();
    return this.queue.close();
  }
}
