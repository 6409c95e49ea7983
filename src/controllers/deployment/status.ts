import type { PlanClock, Rebase } from '../../client/controller/plan.ts';
import type { Deployment } from '../../kube/types/apps.ts';
import { findTrueCondition, type Part, type Stored, timestamp } from '../../kube/types/meta.ts';
import { boundsOf, type ReplicaSets, sizeOf, total } from './replica-sets.ts';

type Status = Part<Deployment, 'status'>;
type Condition = Part<Status, 'conditions'>;
export type ConditionState = Pick<Condition, 'status' | 'reason' | 'message'>;

/** The `progressDeadlineSeconds` that means no deadline. Such a Deployment has no `Progressing` condition. */
const NO_DEADLINE = 2 ** 31 - 1;
/** The deadline doesn't run while the `Progressing` condition has one of these reasons. */
const NO_DEADLINE_REASONS = ['NewReplicaSetAvailable', 'ProgressDeadlineExceeded', 'DeploymentPaused'];

const AVAILABLE = {
  status: 'True',
  reason: 'MinimumReplicasAvailable',
  message: 'Deployment has minimum availability.',
};
const UNAVAILABLE = {
  status: 'False',
  reason: 'MinimumReplicasUnavailable',
  message: 'Deployment does not have minimum availability.',
};

const progressOf = (status: Status | undefined): Condition | undefined =>
  status?.conditions?.find(({ type }) => type === 'Progressing');

/** Pass `progress` when the plan itself decides the `Progressing` condition, as by creating a ReplicaSet. */
export function calculateStatus(
  deployment: Stored<Deployment>,
  sets: ReplicaSets,
  clock: PlanClock,
  progress?: ConditionState,
): Status {
  const { all, current } = sets;
  const available = total(all, ({ status }) => status?.availableReplicas);
  const counts: Status = {
    observedGeneration: deployment.metadata.generation,
    replicas: total(all, ({ status }) => status?.replicas) || undefined,
    updatedReplicas: current?.status?.replicas || undefined,
    readyReplicas: total(all, ({ status }) => status?.readyReplicas) || undefined,
    availableReplicas: available || undefined,
    unavailableReplicas: Math.max(0, total(all, sizeOf) - available) || undefined,
    collisionCount: deployment.status?.collisionCount,
  };

  let conditions = deployment.status?.conditions ?? [];
  const setCondition = (type: string, state: ConditionState | undefined, refresh = false): void => {
    const earlier = conditions.find((condition) => condition.type === type);
    const isSame = earlier?.status === state?.status;
    if (isSame && earlier?.reason === state?.reason && !refresh) return;
    const lastTransitionTime = isSame ? earlier?.lastTransitionTime : timestamp(clock.now);
    conditions = conditions.filter((condition) => condition !== earlier);
    if (state) conditions.push({ type, ...state, lastUpdateTime: timestamp(clock.now), lastTransitionTime });
  };
  setCondition('Available', available >= boundsOf(deployment).minAvailable ? AVAILABLE : UNAVAILABLE);
  progress ??= evaluateProgress(deployment, counts, sets, clock);
  if (deployment.spec.progressDeadlineSeconds === NO_DEADLINE) setCondition('Progressing', undefined);
  else if (progress) setCondition('Progressing', progress, progress.status === 'True');
  const failure = all.map((each) => findTrueCondition(each, 'ReplicaFailure')).findLast(Boolean);
  setCondition('ReplicaFailure', failure && { status: 'True', reason: failure.reason, message: failure.message });
  return { ...counts, conditions };
}

export function isComplete({ spec: { replicas = 1 } }: Deployment, status: Status): boolean {
  return [status.replicas, status.updatedReplicas, status.availableReplicas].every((count = 0) => count === replicas);
}

/** When the rollout counts as stuck, unless it makes progress first. */
export function deadlineOf({ spec }: Deployment, status: Status | undefined, rebase: Rebase): number {
  const { reason = '', lastUpdateTime } = progressOf(status) ?? {};
  if (!lastUpdateTime || NO_DEADLINE_REASONS.includes(reason)) return Infinity;
  // `lastUpdateTime` is rounded down to a second, so one is added.
  return rebase(Date.parse(lastUpdateTime)) + 1000 * ((spec.progressDeadlineSeconds ?? Infinity) + 1);
}

/** The new `Progressing` condition, or undefined if it stays as it is. */
function evaluateProgress(
  deployment: Stored<Deployment>,
  counts: Status,
  { current }: ReplicaSets,
  { now, rebase }: PlanClock,
): ConditionState | undefined {
  const { metadata, spec, status: before = {} } = deployment;
  const reason = progressOf(before)?.reason;
  if (spec.paused) {
    if (reason === 'ProgressDeadlineExceeded') return undefined;
    return { status: 'Unknown', reason: 'DeploymentPaused', message: 'Deployment is paused' };
  }
  const subject = current ? `ReplicaSet "${current.metadata.name}"` : `Deployment "${metadata.name}"`;
  if (current && reason === 'NewReplicaSetAvailable' && counts.replicas === counts.updatedReplicas) return undefined;
  if (current && isComplete(deployment, counts)) {
    return { status: 'True', reason: 'NewReplicaSetAvailable', message: `${subject} has successfully progressed.` };
  }
  if (reason === 'DeploymentPaused') {
    return { status: 'Unknown', reason: 'DeploymentResumed', message: 'Deployment is resumed' };
  }
  // A Recreate rollout stops the old Pods before it has a new set, and its deadline already runs during that.
  const hasBegun = !current && before.observedGeneration !== metadata.generation;
  if (!reason || hasBegun || hasAdvanced(before, counts)) {
    return { status: 'True', reason: 'ReplicaSetUpdated', message: `${subject} is progressing.` };
  }
  if (now < deadlineOf(deployment, before, rebase)) return undefined;
  return { status: 'False', reason: 'ProgressDeadlineExceeded', message: `${subject} has timed out progressing.` };
}

function hasAdvanced(before: Status, after: Status): boolean {
  const outdated = ({ replicas = 0, updatedReplicas = 0 }: Status): number => replicas - updatedReplicas;
  const rising = ['updatedReplicas', 'readyReplicas', 'availableReplicas'] as const;
  return outdated(after) < outdated(before) || rising.some((key) => (after[key] ?? 0) > (before[key] ?? 0));
}
