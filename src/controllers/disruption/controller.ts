import { isDeepStrictEqual } from 'node:util';
import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { countDisruptions, type DisruptionCounts } from '../../kube/machinery/disruption-budget.ts';
import { timestamp } from '../../kube/types/meta.ts';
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

async function reconcile(client: LoopbackClient, key: string): Promise<void> {
  const current = client.get(parseStorageKey(key));
  if (!current) return;
  const budget: PodDisruptionBudget = current.object;
  const status = computeStatus(budget, countDisruptions(budget, client.list('pods'), client));
  if (!isDeepStrictEqual(status, budget.status)) await client.update(current, () => ({ ...budget, status }), 'status');
}

function computeStatus(
  { metadata, status }: PodDisruptionBudget,
  { failure, ...counts }: DisruptionCounts,
): PodDisruptionBudget['status'] {
  const isAllowed = counts.disruptionsAllowed > 0;
  const observedGeneration = metadata?.generation;
  const state = { type: 'DisruptionAllowed', status: isAllowed ? 'True' : 'False' };
  const unchanged = status?.conditions?.find((each) => each.type === state.type && each.status === state.status);
  const condition = {
    ...state,
    observedGeneration,
    lastTransitionTime: unchanged?.lastTransitionTime ?? timestamp(),
    reason: failure ? 'SyncFailed' : isAllowed ? 'SufficientPods' : 'InsufficientPods',
    message: failure ?? '',
  };
  return { observedGeneration, ...counts, conditions: [condition] };
}
