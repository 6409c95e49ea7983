// Decides what becomes of one pending Pod: it is bound, it preempts other Pods, or it waits. These functions are pure.
import { budgetSelects } from '../../kube/machinery/disruption-budget.ts';
import type { PodDisruptionBudget } from '../../kube/types/policy.ts';
import { getPriority } from '../../kube/types/scheduling.ts';
import type { Reason, StoredPod } from '../pod/spec.ts';
import { checkSchedulable, type NodeInfo, type VolumeBindings } from './filters.ts';

export interface Snapshot {
  readonly nodeInfo: NodeInfo;
  /** The pending Pods for which others are being preempted. */
  readonly nominated: readonly StoredPod[];
  readonly budgets: readonly PodDisruptionBudget[];
  readonly volumes?: VolumeBindings;
}

/** Why a Pod can't be bound yet. */
export interface Unschedulable extends Reason {
  /** Set if the Pod will fit once these Pods, and those that are terminating already, have gone. */
  readonly victims?: readonly StoredPod[];
}

/** The order of the scheduling queue: by priority, then the Pods that have room held for them, then by age. */
export function queueOrder(isNominated: (pod: StoredPod) => boolean): (a: StoredPod, b: StoredPod) => number {
  const createdAt = ({ metadata }: StoredPod): number => Date.parse(metadata.creationTimestamp ?? '');
  return (a, b) =>
    getPriority(b) - getPriority(a) || Number(isNominated(b)) - Number(isNominated(a)) || createdAt(a) - createdAt(b);
}

/** Returns undefined if the Pod can be bound. */
export function planPod(
  pod: StoredPod,
  { nodeInfo, nominated, budgets, volumes }: Snapshot,
): Unschedulable | undefined {
  const uids = new Set(nominated.map(({ metadata }) => metadata.uid));
  const order = queueOrder(({ metadata }) => uids.has(metadata.uid));
  const ahead = nominated.filter((other) => other.metadata.uid !== pod.metadata.uid && order(other, pod) <= 0);
  const checkAlone = (pods: readonly StoredPod[]): Reason | undefined =>
    checkSchedulable(pod, { ...nodeInfo, pods }, volumes);
  // The Pod must leave room for the nominated Pods, but can't count on them for its affinity, as they may never come.
  const check = (pods: readonly StoredPod[]): Reason | undefined =>
    (ahead.length > 0 ? checkAlone([...pods, ...ahead]) : undefined) ?? checkAlone(pods);

  const failure = check(nodeInfo.pods);
  if (failure?.reason !== 'Unschedulable') return failure;
  const noPreemption = (why: string): Reason => ({ ...failure, message: `${failure.message} preemption: ${why}` });
  if (pod.spec.preemptionPolicy === 'Never') return noPreemption('not eligible due to preemptionPolicy=Never.');
  const candidates = nodeInfo.pods.filter((other) => getPriority(other) < getPriority(pod));
  const kept = nodeInfo.pods.filter((other) => getPriority(other) >= getPriority(pod));
  const remaining = candidates.length > 0 ? check(kept) : failure;
  if (remaining) {
    if (checkAlone([])) return noPreemption('0/1 nodes are available: 1 Preemption is not helpful for scheduling.');
    if (candidates.length > 0) return noPreemption(remaining.message);
    return noPreemption('0/1 nodes are available: 1 No preemption victims found for incoming pod.');
  }

  const isTerminating = ({ metadata }: StoredPod): boolean => nodeInfo.terminating?.has(metadata.uid) ?? false;
  const running = candidates.filter((other) => !isTerminating(other));
  const victims: StoredPod[] = [];
  for (const candidate of inReprieveOrder(running, budgets)) {
    (check([...kept, candidate]) ? victims : kept).push(candidate);
  }
  return { ...failure, victims };
}

/** Puts first the Pods whose loss would violate a PodDisruptionBudget, and then goes by priority and by start time. */
function inReprieveOrder(pods: readonly StoredPod[], budgets: readonly PodDisruptionBudget[]): StoredPod[] {
  const startedAt = ({ status }: StoredPod): number => Date.parse(status?.startTime ?? '') || Number.MAX_SAFE_INTEGER;
  const sorted = pods.toSorted((a, b) => getPriority(b) - getPriority(a) || startedAt(a) - startedAt(b));
  const guarded = new Set(
    budgets.flatMap((budget) =>
      sorted.filter((pod) => budgetSelects(budget, pod)).slice(budget.status?.disruptionsAllowed ?? 0),
    ),
  );
  return sorted.sort((a, b) => Number(guarded.has(b)) - Number(guarded.has(a)));
}
