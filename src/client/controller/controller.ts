import { isDeepStrictEqual } from 'node:util';
import { clockStep, MonotonicTimeCache } from '../../base/host/clock.ts';
import { copyJson } from '../../base/json.ts';
import { type Namespace, NAMESPACES } from '../../kube/types/core.ts';
import { getHold } from '../../kube/types/lxpod.ts';
import type { KubeObject, ResourceType } from '../../kube/types/meta.ts';
import { controllerOf, keyOf, type Stored } from '../../kube/types/object-meta.ts';
import type { Informer } from '../cache/informer.ts';
import type { EventRecorder } from '../events.ts';
import { StatusError } from '../status-error.ts';
import type { Manager } from './manager.ts';
import type { Plan, Rebase, Write } from './plan.ts';
import type { WorkQueue } from './work-queue.ts';

export interface ControllerOptions<T> {
  /** The source of its Events, such as `job-controller`. */
  readonly component: string;
  readonly type: ResourceType<T>;
  /** Reads the watches, and changes nothing. `now` is in milliseconds since the epoch. */
  readonly plan: (object: Stored<T>, now: number, rebase: Rebase) => Plan<T>;
}

const LARGEST_BATCH = 32;

/** Plans for each object of a kind at the start and whenever it changes, and carries the plans out. */
export class Controller<T extends KubeObject> {
  readonly objects: Informer<T>;
  readonly #namespaces: Informer<Namespace>;
  readonly #control: Manager;
  readonly #options: ControllerOptions<T>;
  readonly #queue: WorkQueue;
  readonly #recorder: EventRecorder;
  /** By the object's key. */
  readonly #pastTimes = new Map<string, MonotonicTimeCache>();

  /** Call `follow` before awaiting anything else, so that no change falls between the first plans and it. */
  static async start<T extends KubeObject>(control: Manager, options: ControllerOptions<T>): Promise<Controller<T>> {
    const [objects, namespaces] = await Promise.all([control.informer(options.type), control.informer(NAMESPACES)]);
    return new Controller(control, { objects, namespaces }, options);
  }

  private constructor(
    control: Manager,
    { objects, namespaces }: { objects: Informer<T>; namespaces: Informer<Namespace> },
    options: ControllerOptions<T>,
  ) {
    this.objects = objects;
    this.#namespaces = namespaces;
    this.#control = control;
    this.#options = options;
    this.#recorder = control.recorder(options.component);
    this.#queue = control.queue(options.type.kind, (key) => this.#reconcile(key));
    objects.subscribe(({ before, after }) => {
      if (after) this.#queue.add(keyOf(after));
      else if (before) this.#pastTimes.delete(keyOf(before));
    });
    for (const object of objects.list()) this.#queue.add(keyOf(object));
    this.follow(namespaces, ({ metadata }) => objects.list(metadata.name));
  }

  /** When one of `others` changes, plans again for the objects that `affected` gives for its old state and its new. */
  follow<Other extends KubeObject>(others: Informer<Other>, affected: (other: Stored<Other>) => KubeObject[]): this {
    others.subscribe(({ before, after }) => {
      for (const other of [before, after])
        for (const each of other ? affected(other) : []) this.#queue.add(keyOf(each));
    });
    return this;
  }

  /** Follows the objects that ours control, and those without a controller, which one of ours might adopt. */
  owns<Other extends KubeObject>(others: Informer<Other>): this {
    return this.follow(others, (other) => {
      const { namespace } = other.metadata;
      const controller = controllerOf(other);
      if (!controller) return this.objects.list(namespace);
      return controller.kind === this.#options.type.kind ? [{ metadata: { name: controller.name, namespace } }] : [];
    });
  }

  async #reconcile(key: string): Promise<number | undefined> {
    const object = this.objects.getByKey(key);
    if (!object || this.#isHeld(object)) return undefined;
    const plan = this.#options.plan(object, Date.now(), this.#rebaseFor(key));
    if (plan.requiresLiveCheck && (await this.#hasChanged(object))) return undefined;
    // The batches grow, so that a write that the API refuses isn't sent a hundred times.
    const writes = [...(plan.writes ?? [])];
    for (let size = 1; writes.length > 0; size = Math.min(4 * size, LARGEST_BATCH)) {
      const failures = await Promise.all(writes.splice(0, size).map((write) => this.#attempt(object, write)));
      const failure = failures.find((each) => each !== undefined);
      if (!failure) continue;
      if (isRefusal(failure.error)) {
        await this.#writeStatus(object, plan.statusIfRejected?.(failure.write, failure.error.message));
      }
      throw failure.error;
    }
    await this.#writeStatus(object, plan.status);
    for (const event of plan.events ?? []) this.#recorder.record(object, event);
    return plan.requeueAt;
  }

  #rebaseFor(key: string): Rebase {
    const step = clockStep();
    return (time) => {
      const past = this.#pastTimes.get(key) ?? new MonotonicTimeCache();
      this.#pastTimes.set(key, past);
      return past.toMonotonic(time) + step;
    };
  }

  /** A Namespace that the watch has yet to show may come with a hold. */
  #isHeld({ metadata: { namespace } }: Stored): boolean {
    const home = namespace === undefined ? {} : this.#namespaces.get(namespace);
    return !home || getHold(home) !== undefined;
  }

  async #hasChanged({ metadata: { name, namespace, resourceVersion } }: Stored): Promise<boolean> {
    const { metadata } = await this.#control.client.resource(this.#options.type, namespace).get(name);
    return metadata?.resourceVersion !== resourceVersion;
  }

  async #attempt(object: Stored, write: Write): Promise<{ write: Write; error: unknown } | undefined> {
    try {
      const { metadata } = await this.#control.write(write);
      if (write.successEvent) this.#recorder.record(object, write.successEvent(metadata.name));
      return undefined;
    } catch (error) {
      if (write.failureEvent && isRefusal(error)) this.#recorder.record(object, write.failureEvent(error.message));
      return { write, error };
    }
  }

  async #writeStatus(object: Stored & { status?: unknown }, status: unknown): Promise<void> {
    if (status === undefined || isDeepStrictEqual(copyJson(status), object.status)) return;
    const changed = { ...object, status };
    await this.#control.write({ verb: 'update', type: this.#options.type, object: changed, subresource: 'status' });
  }
}

/** The watches hold all of a controller's own work, so a name that is taken is taken by someone else. */
function isRefusal(error: unknown): error is StatusError {
  return error instanceof StatusError && error.status.reason !== 'Conflict' && error.status.reason !== 'NotFound';
}
