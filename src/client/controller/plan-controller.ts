import { isDeepStrictEqual } from 'node:util';
import { clockStep, MonotonicTimeCache } from '../../base/host/clock.ts';
import { copyJson } from '../../base/json.ts';
import { compareQuantities } from '../../kube/machinery/quantity.ts';
import { type Namespace, NAMESPACES, RESOURCE_QUOTAS, type ResourceQuota } from '../../kube/types/core.ts';
import { getHold } from '../../kube/types/lxpod.ts';
import { keyOf, type KubeObject, type ResourceType, type Stored } from '../../kube/types/meta.ts';
import type { Change, Informer } from '../cache/informer.ts';
import type { EventRecorder } from '../events.ts';
import { hasReason, StatusError } from '../status-error.ts';
import type { Controller } from './controller.ts';
import type { Manager } from './manager.ts';
import { type Plan, type PlanClock, type Rebase, updateWrite, type Write } from './plan.ts';
import type { Reconcile } from './work-queue.ts';

interface PlanControllerOptions<T> {
  /** The source of the controller's Events, such as `job-controller`. */
  readonly name: string;
  /** The primary kind. */
  readonly type: ResourceType<T>;
  /** Decides the next step for one object. It reads informers, and changes nothing. */
  readonly plan: (object: Stored<T>, clock: PlanClock) => Plan<T>;
}

interface Context {
  readonly manager: Manager;
  readonly type: ResourceType;
  readonly recorder: EventRecorder;
}

const MAX_BATCH_SIZE = 32;

/**
 * Starts a Controller whose reconcile function calls `plan` and carries the result out. Add its other watches with
 * `owns` and `watches`. It skips objects whose Namespace has the annotation `lxpod.io/hold`, as during a restore.
 */
export async function startPlanController<T extends KubeObject>(
  manager: Manager,
  options: PlanControllerOptions<T>,
): Promise<Controller> {
  const { name, type } = options;
  const [objects, namespaces, quotas] = await manager.informers(type, NAMESPACES, RESOURCE_QUOTAS);
  const context = { manager, type, recorder: manager.recorder(name) };
  /** The timestamps that each key's plans have rebased. */
  const timeCaches = new Map<string, MonotonicTimeCache>();

  const reconcile: Reconcile = async (key) => {
    const object = objects.getByKey(key);
    if (!object) return void timeCaches.delete(key);
    if (isHeld(object, namespaces)) return undefined;
    const step = clockStep();
    const rebase: Rebase = (time) => {
      const cache = timeCaches.get(key) ?? new MonotonicTimeCache();
      timeCaches.set(key, cache);
      return cache.toMonotonic(time) + step;
    };
    const plan = options.plan(object, { now: Date.now(), rebase });
    if (plan.requiresLiveCheck && (await hasChanged(context, object))) return undefined;
    await execute(context, object, plan);
    return { requeueAfterMs: (plan.requeueAt ?? Infinity) - Date.now() };
  };
  const controller = manager.controller({ subject: type.kind, reconcile });
  // A write that a quota has refused is tried again as soon as there is room, and not only after its back-off.
  const failingKeys = ({ metadata }: Stored): string[] =>
    controller.queue.failing().filter((key) => objects.getByKey(key)?.metadata.namespace === metadata.namespace);
  return controller
    .for(objects)
    .watches(namespaces, ({ metadata }) => objects.list(metadata.name).map(keyOf))
    .watches(quotas, failingKeys, mayHaveMadeRoom);
}

function mayHaveMadeRoom({ before, after }: Change<ResourceQuota>): boolean {
  if (!before) return false;
  if (!after || !isDeepStrictEqual(before.spec, after.spec)) return true;
  const used = Object.entries(before.status?.used ?? {});
  return used.some(([name, amount]) => compareQuantities(after.status?.used?.[name] ?? 0, amount) < 0);
}

/** A Namespace that the informer doesn't show yet counts as held, because it may arrive with a hold. */
export function isHeld({ metadata }: Stored, namespaces: Informer<Namespace>): boolean {
  if (metadata.namespace === undefined) return false;
  const namespace = namespaces.get(metadata.namespace);
  return !namespace || getHold(namespace) !== undefined;
}

async function hasChanged({ manager, type }: Context, { metadata }: Stored): Promise<boolean> {
  const live = await manager.client.resource(type, metadata.namespace).get(metadata.name);
  return live.metadata?.resourceVersion !== metadata.resourceVersion;
}

/** Makes the plan's writes, then writes its status, then records its Events. Throws if a write fails. */
async function execute<T>(context: Context, object: Stored, plan: Plan<T>): Promise<void> {
  const { manager, recorder } = context;
  const failures: { write: Write; error: unknown }[] = [];
  const attempt = async (write: Write): Promise<void> => {
    try {
      const { metadata } = await manager.write(write);
      if (write.successEvent) recorder.record(object, write.successEvent(metadata.name));
    } catch (error) {
      if (write.failureEvent && isRejection(error)) recorder.record(object, write.failureEvent(error.message));
      failures.push({ write, error });
    }
  };
  // Start with one write and let the batches grow, so that a write that the API rejects isn't sent a hundred times.
  const writes = [...(plan.writes ?? [])];
  for (let size = 1; writes.length > 0 && failures.length === 0; size = Math.min(4 * size, MAX_BATCH_SIZE)) {
    await Promise.all(writes.splice(0, size).map(attempt));
  }
  if (failures[0]) {
    const { write, error } = failures[0];
    if (isRejection(error)) await writeStatus(context, object, plan.statusIfRejected?.(write, error.message));
    throw error;
  }
  await writeStatus(context, object, plan.status);
  for (const event of plan.events ?? []) recorder.record(object, event);
}

async function writeStatus({ manager, type }: Context, object: Stored, status: unknown): Promise<void> {
  if (status === undefined || ('status' in object && isDeepStrictEqual(copyJson(status), object.status))) return;
  await manager.write({ ...updateWrite(type, { ...object, status }), subresource: 'status' });
}

/**
 * Whether the API rejected a write for a reason that the user should see. `AlreadyExists` is such a reason: the
 * informers show all of a controller's own writes, so something else has taken the name.
 */
function isRejection(error: unknown): error is StatusError {
  return error instanceof StatusError && !hasReason(error, 'Conflict', 'NotFound');
}
