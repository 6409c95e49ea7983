// Computes what a PodDisruptionBudget allows. The disruption controller publishes the result in the budget's status.
// An eviction computes it again, and so never relies on a stale status.
import type { Pod } from '../types/core.ts';
import { controllerOf, findTrueCondition, isDeleted, type KubeObject, type OwnerReference } from '../types/meta.ts';
import type { KeyedObject } from '../types/object-key.ts';
import type { PodDisruptionBudget } from '../types/policy.ts';
import { matchesLabels, toRequirements } from './selector.ts';

export interface OwnerLookup {
  /**
   * Resolves an owner reference of an object in `namespace`. Returns `unknown` if that can't be done: when the owner's
   * kind isn't served, or when a cluster-scoped object names a namespaced owner.
   */
  getOwner(reference: OwnerReference, namespace: string): KeyedObject | 'unknown' | undefined;
  /** The desired number of replicas, if the object's kind has a `scale` subresource. */
  getReplicas(owner: KeyedObject): number | undefined;
}

export interface DisruptionCounts {
  readonly expectedPods: number;
  readonly currentHealthy: number;
  readonly desiredHealthy: number;
  readonly disruptionsAllowed: number;
  /** Why the expected number of Pods is unknown. No disruption is allowed in that case. */
  readonly failure?: string;
}

/** How long an entry of `status.disruptedPods` counts. */
export const DISRUPTION_TIMEOUT_MS = 120_000;

export function budgetSelects({ metadata, spec }: PodDisruptionBudget, pod: Pod): boolean {
  if (!spec?.selector || metadata?.namespace !== pod.metadata?.namespace) return false;
  return matchesLabels(toRequirements(spec.selector), pod.metadata?.labels);
}

export function isHealthy(pod: Pod): boolean {
  return !isDeleted(pod) && findTrueCondition(pod, 'Ready') !== undefined;
}

export function selectedPods(budget: PodDisruptionBudget, all: readonly KeyedObject[]): Pod[] {
  return all.map(({ object }): Pod => object).filter((pod) => budgetSelects(budget, pod));
}

/**
 * The entries of `status.disruptedPods` that still count: Pods whose deletion someone has announced, but not yet begun.
 * lxpod's own evictions add none, as they delete the Pod under the same lock as they check the budget.
 */
export function getDisruptedPods({ status }: PodDisruptionBudget, pods: readonly Pod[]): Map<string, string> {
  const living = new Set(pods.filter((pod) => !isDeleted(pod)).map(({ metadata }) => metadata?.name));
  const isCurrent = (time: string): boolean => Date.parse(time) + DISRUPTION_TIMEOUT_MS > Date.now();
  return new Map(
    Object.entries(status?.disruptedPods ?? {}).filter(([name, time]) => living.has(name) && isCurrent(time)),
  );
}

/** `pods` are those that the budget selects. */
export function countDisruptions(
  budget: PodDisruptionBudget,
  pods: readonly Pod[],
  owners: OwnerLookup,
): DisruptionCounts {
  const { minAvailable, maxUnavailable } = budget.spec ?? {};
  const disrupted = getDisruptedPods(budget, pods);
  const currentHealthy = pods.filter((pod) => isHealthy(pod) && !disrupted.has(pod.metadata?.name ?? '')).length;
  const isRelative = maxUnavailable !== undefined || typeof minAvailable === 'string';
  const expectedPods = isRelative ? getExpectedScale(pods, owners) : minAvailable === undefined ? 0 : pods.length;
  if (typeof expectedPods === 'string')
    return { expectedPods: 0, currentHealthy, desiredHealthy: 0, disruptionsAllowed: 0, failure: expectedPods };
  const toCount = (amount: number | string = 0): number =>
    typeof amount === 'number' ? amount : Math.ceil((Number.parseInt(amount) * expectedPods) / 100);
  const desiredHealthy =
    maxUnavailable === undefined ? toCount(minAvailable) : Math.max(0, expectedPods - toCount(maxUnavailable));
  const disruptionsAllowed = expectedPods > 0 ? Math.max(0, currentHealthy - desiredHealthy) : 0;
  return { expectedPods, currentHealthy, desiredHealthy, disruptionsAllowed };
}

/** Returns the sum of the replicas that the Pods' controllers ask for, or an error message. */
function getExpectedScale(pods: readonly Pod[], owners: OwnerLookup): number | string {
  const getController = (object: KubeObject): KeyedObject | undefined => {
    const reference = controllerOf(object);
    const owner = reference && owners.getOwner(reference, object.metadata?.namespace ?? '');
    return owner === 'unknown' ? undefined : owner;
  };
  const scales = new Map<KubeObject, number>();
  for (const pod of pods.filter(controllerOf)) {
    const parent = getController(pod);
    // During a rollout, a Deployment's Pods belong to several ReplicaSets, so count the Deployment instead.
    const grandparent = parent?.object.kind === 'ReplicaSet' ? getController(parent.object) : undefined;
    const owner = grandparent?.object.kind === 'Deployment' ? grandparent : parent;
    const replicas = owner && owners.getReplicas(owner);
    if (!owner || replicas === undefined) return `found no controllers for pod "${pod.metadata?.name}"`;
    scales.set(owner.object, replicas);
  }
  return [...scales.values()].reduce((sum, replicas) => sum + replicas, 0);
}
