import { isDeepStrictEqual } from 'node:util';
import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { setConditions } from '../../kube/machinery/conditions.ts';
import {
  countDisruptions,
  DISRUPTION_TIMEOUT_MS,
  type DisruptionCounts,
  getDisruptedPods,
  selectedPods,
} from '../../kube/machinery/disruption-budget.ts';
import { DISRUPTION_BUDGETS, type KeyedObject, parseStorageKey, storageKey } from '../../kube/types/object-key.ts';
import type { PodDisruptionBudget } from '../../kube/types/policy.ts';

/** Keeps the status of each PodDisruptionBudget up to date. The API server enforces the budgets, when a Pod is evicted. */
export async function startDisruptionController(manager: Manager, { loopback }: LoopbackOptions): Promise<void> {
  const client = loopback.withoutPolicies();
  const affectedBudgets = ({ key: { resource, namespace } }: KeyedObject): string[] => {
    if (resource !== 'pods' && !resource.endsWith('.apps')) return [];
    return client.list(DISRUPTION_BUDGETS).flatMap(({ key }) => (key.namespace === namespace ? storageKey(key) : []));
  };
  manager
    .controller({ subject: 'the status of', reconcile: (key) => reconcile(client, key) })
    .watches(client.source(DISRUPTION_BUDGETS), ({ key }) => [storageKey(key)])
    .watches(client.source(), affectedBudgets);
}

async function reconcile(client: LoopbackClient, key: string): Promise<Result | void> {
  const current = client.get(parseStorageKey(key));
  if (!current) return;
  const budget: PodDisruptionBudget = current.object;
  const pods = selectedPods(budget, client.list('pods'));
  const disrupted = getDisruptedPods(budget, pods);
  const status = {
    ...computeStatus(budget, countDisruptions(budget, pods, client)),
    ...(disrupted.size > 0 && { disruptedPods: Object.fromEntries(disrupted) }),
  };
  if (!isDeepStrictEqual(status, budget.status)) await client.update(current, () => ({ ...budget, status }), 'status');
  if (disrupted.size === 0) return;
  const oldest = Math.min(Date.now(), ...[...disrupted.values()].map(Date.parse));
  return { requeueAfterMs: oldest + DISRUPTION_TIMEOUT_MS - Date.now() };
}

function computeStatus(
  { metadata, status }: PodDisruptionBudget,
  { failure, ...counts }: DisruptionCounts,
): NonNullable<PodDisruptionBudget['status']> {
  const isAllowed = counts.disruptionsAllowed > 0;
  const observedGeneration = metadata?.generation;
  const condition = {
    type: 'DisruptionAllowed',
    status: isAllowed ? 'True' : 'False',
    observedGeneration,
    reason: failure ? 'SyncFailed' : isAllowed ? 'SufficientPods' : 'InsufficientPods',
    message: failure ?? '',
  };
  return { observedGeneration, ...counts, conditions: setConditions(status?.conditions, [condition]) };
}
