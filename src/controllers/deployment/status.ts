import type { Rebase } from '../../client/controller/plan.ts';
import type { Deployment } from '../../kube/types/apps.ts';
import { findTrueCondition, type Part, timestamp } from '../../kube/types/meta.ts';
import type { Stored } from '../../kube/types/object-meta.ts';
import { boundsOf, type ReplicaSets, sizeOf, total } from './sizes.ts';

export type Status = Part<Deployment, 'status'>;
type Condition = Part<Status, 'conditions'>;
export type ConditionState = Pick<Condition, 'status' | 'reason' | 'message'>;

/** The value by which a Deployment says that it has no deadline, and so no `Progressing` condition. */
const NO_DEADLINE = 2 ** 31 - 1;
/** While the progress has one of these reasons, the deadline doesn't run. */
const NO_DEADLINE_REASONS = ['NewReplicaSetAvailable', 'ProgressDeadlineExceeded', 'DeploymentPaused'];

const progressOf = (status: Status | undefined): Condition | undefined =>
  status?.conditions?.find(({ type }) => type === 'Progressing');

/** `news` is what the present step does for the progress, where the counts don't show it. */
export function calculateStatus(
  deployment: Stored<Deployment>,
  view: { sets: ReplicaSets; now: number; rebase: Rebase; news?: ConditionState },
): Status {
  const { sets, now, rebase, news: progressOverride } = view;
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
  const set = (type: string, state: ConditionState | undefined, isRenewed = false): void => {
    const earlier = conditions.find((condition) => condition.type === type);
    const isSame = earlier?.status === state?.status;
    if (isSame && earlier?.reason === state?.reason && !isRenewed) return;
    const lastTransitionTime = isSame ? earlier?.lastTransitionTime : timestamp(now);
    conditions = conditions.filter((condition) => condition !== earlier);
    if (state) conditions.push({ type, ...state, lastUpdateTime: timestamp(now), lastTransitionTime });
  };
  set(
    'Available',
    available >= boundsOf(deployment).minAvailable
      ? { status: 'True', reason: 'MinimumReplicasAvailable', message: 'Deployment has minimum availability.' }
      : {
          status: 'False',
          reason: 'MinimumReplicasUnavailable',
          message: 'Deployment does not have minimum availability.',
        },
  );
  const progress = progressOverride ?? evaluateProgress(deployment, { counts, sets, now, rebase });
  if (deployment.spec.progressDeadlineSeconds === NO_DEADLINE) set('Progressing', undefined);
  else if (progress) set('Progressing', progress, progress.status === 'True');
  const failure = all.map((each) => findTrueCondition(each, 'ReplicaFailure')).findLast(Boolean);
  set('ReplicaFailure', failure && { status: 'True', reason: failure.reason, message: failure.message });
  return { ...counts, conditions };
}

export function isComplete({ spec: { replicas = 1 } }: Deployment, status: Status): boolean {
  return [status.replicas, status.updatedReplicas, status.availableReplicas].every((count = 0) => count === replicas);
}

/** When the rollout counts as stuck, unless it makes progress first. */
export function deadlineOf({ spec }: Deployment, status: Status | undefined, rebase: Rebase): number {
  const { reason = '', lastUpdateTime } = progressOf(status) ?? {};
  if (!lastUpdateTime || NO_DEADLINE_REASONS.includes(reason)) return Infinity;
  // The time of the last progress is rounded down to a second.
  return rebase(Date.parse(lastUpdateTime)) + 1000 * ((spec.progressDeadlineSeconds ?? Infinity) + 1);
}

/** Returns nothing where the condition stays as it is. */
function evaluateProgress(
  deployment: Stored<Deployment>,
  { counts, sets: { current }, now, rebase }: { counts: Status; sets: ReplicaSets; now: number; rebase: Rebase },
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
  // A Recreate rollout begins before it has a set, and its deadline must begin with it.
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
