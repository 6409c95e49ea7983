// A ReplicaSet or a ReplicationController: so many Pods of one template.
import type { Plan, Rebase, Write } from '../../client/controller/plan.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import type { ReplicaSet } from '../../kube/types/apps.ts';
import type { ReplicationController } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { isDeleted, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import {
  availableAt,
  BURST_REPLICAS,
  createPod,
  deletePod,
  deletionOrder,
  earliestAfter,
  hasEnded,
  isActive,
  isReady,
  podFromTemplate,
  replaceableAt,
  type StoredPod,
} from '../workload/pods.ts';

/** Ended Pods stay to say what went wrong. This many of them mean that replacing at once doesn't help. */
const MAX_ENDED_PODS = 5;

export function planReplicaSet(
  set: Stored<ReplicaSet | ReplicationController>,
  { pods, now, rebase }: { pods: readonly StoredPod[]; now: number; rebase: Rebase },
): Plan<ReplicaSet> {
  const { replicas = 1, template, minReadySeconds } = set.spec;
  const active = pods.filter(isActive);
  const ended = pods.filter((pod) => hasEnded(pod) && !isDeleted(pod)).sort(oldestFirst);
  const backoffUntil =
    ended.length >= MAX_ENDED_PODS
      ? Math.max(...ended.slice(-MAX_ENDED_PODS).map((pod) => replaceableAt(pod, rebase)))
      : 0;
  const missing = now < backoffUntil ? 0 : Math.min(replicas - active.length, BURST_REPLICAS);
  const surplus = active.length > replicas ? active.toSorted(deletionOrder).slice(0, active.length - replicas) : [];
  const writes = [
    ...[...surplus, ...ended.slice(0, -MAX_ENDED_PODS)].slice(0, BURST_REPLICAS).map(deletePod),
    ...Array.from({ length: missing }, () => createPod(podFromTemplate(set, template))),
  ];

  const times = active.map((pod) => availableAt(pod, rebase, minReadySeconds));
  const labelled = toRequirements({ matchLabels: template?.metadata?.labels });
  const status = {
    replicas: active.length,
    fullyLabeledReplicas: active.filter(({ metadata }) => matchesLabels(labelled, metadata.labels)).length || undefined,
    readyReplicas: active.filter(isReady).length || undefined,
    availableReplicas: times.filter((time) => time <= now).length || undefined,
    observedGeneration: set.metadata.generation,
  };
  const failure = ({ verb }: Write, message: string): NonNullable<ReplicaSet['status']>['conditions'] => {
    const reason = verb === 'create' ? 'FailedCreate' : 'FailedDelete';
    // The message may hold a generated name, and a status that changed each time would undo the back-off.
    const earlier = set.status?.conditions?.find((condition) => condition.reason === reason);
    return [earlier ?? { type: 'ReplicaFailure', status: 'True', lastTransitionTime: timestamp(now), reason, message }];
  };
  return {
    writes: isDeleted(set) ? [] : writes,
    status,
    statusIfRejected: (write, message) => ({ ...status, conditions: failure(write, message) }),
    requeueAt: earliestAfter([...times, backoffUntil], now),
  };
}
