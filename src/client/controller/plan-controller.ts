import { isDeepStrictEqual } from 'node:util';
import { clockStep, MonotonicTimeCache } from '../../base/host/clock.ts';
import { copyJson } from '../../base/json.ts';
import { type Namespace, NAMESPACES } from '../../kube/types/core.ts';
import { getHold } from '../../kube/types/lxpod.ts';
import { keyOf, type KubeObject, type ResourceType, type Stored } from '../../kube/types/meta.ts';
import type { Informer } from '../cache/informer.ts';
import type { EventRecorder } from '../events.ts';
import { hasReason, StatusError } from '../status-error.ts';
import type { Controller } from './controller.ts';
import type { Manager } from './manager.ts';
import type { Plan, PlanClock, Write } from './plan.ts';
import type { Result } from './work-queue.ts';

export interface PlanControllerOptions<T> {
  /** The source of the controller's Events, such as `job-controller`. */
  readonly name: string;
  /** The primary kind. */
  readonly type: ResourceType<T>;
  /** Decides the next step for one object. It reads informers, and changes nothing. */
  readonly plan: (object: Stored<T>, clock: PlanClock) => Plan<T>;
}

const MAX_BATCH_SIZE = 32;

/**
 * Starts a Controller whose reconcile function calls `plan` and carries the result out. Add its other watches with
 * `owns` and `watches`. It leaves the objects of a Namespace alone while that has a hold, as during a restore.
 */
export async function startPlanController<T extends KubeObject>(
  manager: Manager,
  options: PlanControllerOptions<T>,
): Promise<Controller> {
  const [objects, namespaces] = await manager.informers(options.type, NAMESPACES);
  const reconciler = new PlanReconciler(manager, { ...options, objects, namespaces });
  return manager
    .controller({ subject: options.type.kind, reconcile: (key) => reconciler.reconcile(key) })
    .for(objects)
    .watches(namespaces, ({ metadata }) => objects.list(metadata.name).map(keyOf));
}

interface ReconcilerOptions<T extends KubeObject> extends PlanControllerOptions<T> {
  readonly objects: Informer<T>;
  readonly namespaces: Informer<Namespace>;
}

interface FailedWrite {
  readonly write: Write;
  readonly error: unknown;
}

class PlanReconciler<T extends KubeObject> {
  readonly #manager: Manager;
  readonly #options: ReconcilerOptions<T>;
  readonly #recorder: EventRecorder;
  /** The timestamps that each key's plans have rebased. */
  readonly #timeCaches = new Map<string, MonotonicTimeCache>();

  constructor(manager: Manager, options: ReconcilerOptions<T>) {
    this.#manager = manager;
    this.#options = options;
    this.#recorder = manager.recorder(options.name);
  }

  async reconcile(key: string): Promise<Result | undefined> {
    const object = this.#options.objects.getByKey(key);
    if (!object) return void this.#timeCaches.delete(key);
    if (this.#isHeld(object)) return undefined;

    const plan = this.#options.plan(object, this.#clockFor(key));
    if (plan.requiresLiveCheck && (await this.#hasChanged(object))) return undefined;
    const failure = await this.#writeInBatches(object, [...(plan.writes ?? [])]);
    if (failure) {
      const { write, error } = failure;
      if (isRejection(error)) await this.#writeStatus(object, plan.statusIfRejected?.(write, error.message));
      throw error;
    }
    await this.#writeStatus(object, plan.status);
    for (const event of plan.events ?? []) this.#recorder.record(object, event);
    return { requeueAfterMs: (plan.requeueAt ?? Infinity) - Date.now() };
  }

  #clockFor(key: string): PlanClock {
    const step = clockStep();
    const rebase = (time: number): number => {
      const cache = this.#timeCaches.get(key) ?? new MonotonicTimeCache();
      this.#timeCaches.set(key, cache);
      return cache.toMonotonic(time) + step;
    };
    return { now: Date.now(), rebase };
  }

  /** A Namespace that the informer doesn't show yet counts as held, because it may arrive with a hold. */
  #isHeld({ metadata }: Stored): boolean {
    if (metadata.namespace === undefined) return false;
    const namespace = this.#options.namespaces.get(metadata.namespace);
    return !namespace || getHold(namespace) !== undefined;
  }

  async #hasChanged({ metadata: { name, namespace, resourceVersion } }: Stored): Promise<boolean> {
    const { metadata } = await this.#manager.client.resource(this.#options.type, namespace).get(name);
    return metadata?.resourceVersion !== resourceVersion;
  }

  /** Starts with one write and lets the batches grow, so that a write that the API rejects isn't sent a hundred times. */
  async #writeInBatches(object: Stored, writes: Write[]): Promise<FailedWrite | undefined> {
    for (let size = 1; writes.length > 0; size = Math.min(4 * size, MAX_BATCH_SIZE)) {
      const failures = await Promise.all(writes.splice(0, size).map((write) => this.#tryWrite(object, write)));
      const failure = failures.find(Boolean);
      if (failure) return failure;
    }
    return undefined;
  }

  async #tryWrite(object: Stored, write: Write): Promise<FailedWrite | undefined> {
    try {
      const { metadata } = await this.#manager.write(write);
      if (write.successEvent) this.#recorder.record(object, write.successEvent(metadata.name));
      return undefined;
    } catch (error) {
      if (write.failureEvent && isRejection(error)) this.#recorder.record(object, write.failureEvent(error.message));
      return { write, error };
    }
  }

  async #writeStatus(object: Stored & { status?: unknown }, status: unknown): Promise<void> {
    if (status === undefined || isDeepStrictEqual(copyJson(status), object.status)) return;
    const updated = { ...object, status };
    await this.#manager.write({ verb: 'update', type: this.#options.type, object: updated, subresource: 'status' });
  }
}

/**
 * Whether the API rejected a write for a reason that the user should see. `AlreadyExists` is such a reason: the
 * informers show all of a controller's own writes, so something else has taken the name.
 */
function isRejection(error: unknown): error is StatusError {
  return error instanceof StatusError && !hasReason(error, 'Conflict', 'NotFound');
}
