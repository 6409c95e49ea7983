import {
  budgetSelects,
  countDisruptions,
  isHealthy,
  type OwnerLookup,
} from '../../kube/machinery/disruption-budget.ts';
import type { Pod } from '../../kube/types/core.ts';
import { type DeleteOptions, isDeleted, timestamp } from '../../kube/types/meta.ts';
import { DISRUPTION_BUDGETS } from '../../kube/types/object-key.ts';
import type { PodDisruptionBudget } from '../../kube/types/policy.ts';
import { statusError } from '../errors.ts';
import { alreadyAdmitted } from './admission-chain.ts';
import { deleteObject } from './delete.ts';
import { getObject, type Operation, type Registry } from './operation.ts';
import { updateObject } from './update.ts';

/**
 * Deletes a Pod, unless its budget needs it. A namespace's evictions take turns, so no two spend the same allowance.
 * As in Kubernetes, admission judges the Eviction, and not the deletion that follows from it.
 */
export function evictPod(request: Operation, options: DeleteOptions): Promise<void> {
  const operation = alreadyAdmitted({ ...request, subresource: undefined });
  const { registry, namespace } = operation;
  // No object has this key.
  return registry.store.transact({ resource: DISRUPTION_BUDGETS, namespace, name: '/' }, async () => {
    const pod: Pod = getObject(operation);
    checkBudget(registry, pod);
    // The Pod is marked only if nothing else stands against its deletion.
    await deleteObject({ ...operation, dryRun: true }, options);
    if (operation.dryRun) return;
    await updateObject({ ...operation, manager: undefined, subresource: 'status' }, withDisruptionTarget);
    await deleteObject(operation, { ...options, preconditions: { uid: pod.metadata?.uid } });
  });
}

function checkBudget(registry: Registry, pod: Pod): void {
  if (isDeleted(pod) || ['Pending', 'Succeeded', 'Failed'].includes(pod.status?.phase ?? '')) return;
  const budgets = registry.store.entries(DISRUPTION_BUDGETS).map(({ object }): PodDisruptionBudget => object);
  const [budget, second] = budgets.filter((each) => budgetSelects(each, pod));
  if (!budget) return;
  if (second) {
    const message = 'This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.';
    throw statusError(500, 'InternalError', message);
  }
  const { currentHealthy, desiredHealthy, disruptionsAllowed, failure } = countDisruptions(
    budget,
    registry.store.entries('pods'),
    ownerLookup(registry),
  );
  const isMet = desiredHealthy > 0 && currentHealthy >= desiredHealthy;
  const mayEvictUnhealthy = !isHealthy(pod) && (isMet || budget.spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow');
  if (mayEvictUnhealthy || disruptionsAllowed > 0) return;
  const reason = failure
    ? `does not allow evicting pods currently because it failed sync: ${failure}`
    : `needs ${desiredHealthy} healthy pods and has ${currentHealthy} currently`;
  const causes = [{ reason: 'DisruptionBudget', message: `The disruption budget ${budget.metadata?.name} ${reason}` }];
  throw statusError(429, 'TooManyRequests', "Cannot evict pod as it would violate the pod's disruption budget.", {
    causes,
  });
}

/** A Job's failure policy tells by this condition that the Pod's end was not its own fault. */
function withDisruptionTarget(pod: Pod): Pod {
  const condition = {
    type: 'DisruptionTarget',
    status: 'True',
    lastTransitionTime: timestamp(),
    reason: 'EvictionByEvictionAPI',
    message: 'Eviction API: evicting',
  };
  const others = pod.status?.conditions?.filter(({ type }) => type !== condition.type) ?? [];
  return { ...pod, status: { ...pod.status, conditions: [...others, condition] } };
}

export function ownerLookup({ store, kinds }: Registry): OwnerLookup {
  return {
    getOwner(reference, namespace) {
      const kind = kinds.byOwnerReference(reference);
      if (!kind || (kind.namespaced && !namespace)) return 'unknown';
      const owner = store.get({
        resource: kind.name,
        namespace: kind.namespaced ? namespace : '',
        name: reference.name,
      });
      return owner?.object.metadata?.uid === reference.uid ? owner : undefined;
    },
    getReplicas: ({ key, object }) => kinds.byName(key.resource)?.strategy.scaling?.getScale(object).specReplicas,
  };
}
