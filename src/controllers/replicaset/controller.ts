import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import type { Plan, Write } from '../../client/controller/plan.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import { REPLICA_SETS, type ReplicaSet } from '../../kube/types/apps.ts';
import { PODS, REPLICATION_CONTROLLERS, type ReplicationController } from '../../kube/types/core.ts';
import { type ResourceType, timestamp } from '../../kube/types/meta.ts';
import { isDeleted, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import { claimObjects, planClaims } from '../workload/adoption.ts';
import {
  BURST_REPLICAS,
  createPod,
  deletePod,
  deletionOrder,
  hasEnded,
  isActive,
  isAvailable,
  isReady,
  nextTransition,
  podFromTemplate,
  type PodsView,
  replaceableAt,
} from '../workload/pods.ts';

/** Keeps the number of a ReplicaSet's Pods at `spec.replicas`. */
export function startReplicaSetController(manager: Manager): Promise<void> {
  return start(manager, 'replicaset-controller', REPLICA_SETS);
}

/** Does the same for ReplicationControllers, which differ only in the form of their selector. */
export function startReplicationController(manager: Manager): Promise<void> {
  return start(manager, 'replication-controller', REPLICATION_CONTROLLERS);
}

async function start(
  manager: Manager,
  name: string,
  type: ResourceType<ReplicaSet | ReplicationController>,
): Promise<void> {
  const pods = await manager.informer(PODS);
  const controller = await startPlanController(manager, {
    name,
    type,
    plan: (set, clock) =>
      planClaims(claimObjects(set, pods)) ?? planReplicaSet(set, { pods: pods.controlledBy(set), ...clock }),
  });
  controller.owns(pods);
}

/** This many ended Pods are kept to show what went wrong. Once there are that many, new Pods are delayed. */
const MAX_ENDED_PODS = 5;

/** Creates or deletes Pods until `spec.replicas` of them are active. */
export function planReplicaSet(set: Stored<ReplicaSet | ReplicationController>, view: PodsView): Plan<ReplicaSet> {
  const { pods, now, rebase } = view;
  const { replicas = 1, template, minReadySeconds } = set.spec;
  const active = pods.filter(isActive);
  const ended = pods.filter((pod) => hasEnded(pod) && !isDeleted(pod)).sort(oldestFirst);
  const recent = ended.length >= MAX_ENDED_PODS ? ended.slice(-MAX_ENDED_PODS) : [];
  const backoffUntil = Math.max(0, ...recent.map((pod) => replaceableAt(pod, rebase)));
  const missing = now < backoffUntil ? 0 : Math.min(replicas - active.length, BURST_REPLICAS);
  const surplus = active.length > replicas ? active.toSorted(deletionOrder).slice(0, active.length - replicas) : [];
  const writes = [
    ...[...surplus, ...ended.slice(0, -MAX_ENDED_PODS)].slice(0, BURST_REPLICAS).map(deletePod),
    ...Array.from({ length: missing }, () => createPod(podFromTemplate(set, template))),
  ];

  const required = toRequirements({ matchLabels: template?.metadata?.labels });
  const status = {
    replicas: active.length,
    fullyLabeledReplicas: active.filter(({ metadata }) => matchesLabels(required, metadata.labels)).length || undefined,
    readyReplicas: active.filter(isReady).length || undefined,
    availableReplicas: active.filter((pod) => isAvailable(pod, view, minReadySeconds)).length || undefined,
    observedGeneration: set.metadata.generation,
  };
  const failureConditions = ({ verb }: Write, message: string): NonNullable<ReplicaSet['status']>['conditions'] => {
    const reason = verb === 'create' ? 'FailedCreate' : 'FailedDelete';
    // Keep the first message. It may contain a generated name, and each change of status would cut the back-off short.
    const earlier = set.status?.conditions?.find((condition) => condition.reason === reason);
    return [earlier ?? { type: 'ReplicaFailure', status: 'True', lastTransitionTime: timestamp(now), reason, message }];
  };
  return {
    writes: isDeleted(set) ? [] : writes,
    status,
    statusIfRejected: (write, message) => ({ ...status, conditions: failureConditions(write, message) }),
    requeueAt: Math.min(nextTransition(active, view, minReadySeconds), now < backoffUntil ? backoffUntil : Infinity),
  };
}
