// What a PodDisruptionBudget allows. It is worked out from the store, so an eviction never rests on a stale status.
import type * as k8s from '@kubernetes/client-node';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import type { Pod } from '../../kube/types/core.ts';
import { findTrueCondition, type KubeObject, type Wire } from '../../kube/types/meta.ts';
import { controllerOf, isDeleted } from '../../kube/types/object-meta.ts';
import type { Registry } from './operation.ts';

export type Budget = Wire<k8s.V1PodDisruptionBudget>;
type Source = Pick<Registry, 'store' | 'kinds'>;

export const BUDGETS = 'poddisruptionbudgets.policy';

export interface DisruptionCounts {
  readonly expectedPods: number;
  readonly currentHealthy: number;
  readonly desiredHealthy: number;
  readonly disruptionsAllowed: number;
  /** Why it is not known how many Pods there should be. No disruption is allowed then. */
  readonly failure?: string;
}

export function covers({ metadata, spec }: Budget, pod: Pod): boolean {
  if (!spec?.selector || metadata?.namespace !== pod.metadata?.namespace) return false;
  return matchesLabels(toRequirements(spec.selector), pod.metadata?.labels);
}

export function isHealthy(pod: Pod): boolean {
  return !isDeleted(pod) && findTrueCondition(pod, 'Ready') !== undefined;
}

export function countDisruptions(source: Source, budget: Budget): DisruptionCounts {
  const { minAvailable, maxUnavailable } = budget.spec ?? {};
  const pods = [...source.store.entries('pods')].map(({ object }): Pod => object).filter((pod) => covers(budget, pod));
  const currentHealthy = pods.filter(isHealthy).length;
  const isRelative = maxUnavailable !== undefined || typeof minAvailable === 'string';
  const expectedPods = isRelative ? scaleOfOwners(source, pods) : minAvailable === undefined ? 0 : pods.length;
  if (typeof expectedPods === 'string')
    return { expectedPods: 0, currentHealthy, desiredHealthy: 0, disruptionsAllowed: 0, failure: expectedPods };
  const count = (amount: number | string = 0): number =>
    typeof amount === 'number' ? amount : Math.ceil((Number.parseInt(amount) * expectedPods) / 100);
  const desiredHealthy =
    maxUnavailable === undefined ? count(minAvailable) : Math.max(0, expectedPods - count(maxUnavailable));
  const disruptionsAllowed = expectedPods > 0 ? Math.max(0, currentHealthy - desiredHealthy) : 0;
  return { expectedPods, currentHealthy, desiredHealthy, disruptionsAllowed };
}

/** How many Pods their workloads want together, or why that is not known. */
function scaleOfOwners(source: Source, pods: readonly Pod[]): number | string {
  const scales = new Map<KubeObject, number>();
  for (const pod of pods.filter(controllerOf)) {
    const direct = ownerOf(source, pod);
    // During a rollout, a Deployment's Pods belong to several ReplicaSets.
    const above = direct?.kind === 'ReplicaSet' ? ownerOf(source, direct) : undefined;
    const owner = above?.kind === 'Deployment' ? above : direct;
    const replicas = owner && replicasOf(source, owner);
    if (!owner || replicas === undefined) return `found no controllers for pod "${pod.metadata?.name}"`;
    scales.set(owner, replicas);
  }
  return [...scales.values()].reduce((sum, replicas) => sum + replicas, 0);
}

function ownerOf({ store, kinds }: Source, object: KubeObject): KubeObject | undefined {
  const reference = controllerOf(object);
  const kind = reference && kinds.byOwnerReference(reference);
  if (!kind) return undefined;
  const owner = store.get({ resource: kind.name, namespace: object.metadata?.namespace ?? '', name: reference.name });
  return owner?.object.metadata?.uid === reference.uid ? owner.object : undefined;
}

function replicasOf({ kinds }: Source, owner: KubeObject & { spec?: { replicas?: number } }): number | undefined {
  const kind = kinds.byOwnerReference({ apiVersion: owner.apiVersion ?? '', kind: owner.kind ?? '' });
  if (!kind?.subresources.some(({ name }) => name === 'scale')) return undefined;
  return kind.strategy.scaling?.getScale(owner).specReplicas ?? owner.spec?.replicas ?? 0;
}
