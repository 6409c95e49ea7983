import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import type { Plan, PlanClock, Write } from '../../client/controller/plan.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import { REPLICA_SETS, type ReplicaSet } from '../../kube/types/apps.ts';
import { isPodTerminal, PODS, REPLICATION_CONTROLLERS, type ReplicationController } from '../../kube/types/core.ts';
import { isDeleted, oldestFirst, type Stored, timestamp } from '../../kube/types/meta.ts';
import { claimObjects, planClaims } from '../workload/adoption.ts';
import {
  BURST_REPLICAS,
  createPod,
  deletePod,
  deletionOrder,
  isActive,
  isAvailable,
  isReady,
  nextTransition,
  podFromTemplate,
  type PodsView,
  replaceableAt,
} from '../workload/pods.ts';

/** This many ended Pods are kept to show what went wrong. Once there are that many, new Pods are delayed. */
const MAX_ENDED_PODS = 5;

/** Keeps the number of Pods at `spec.replicas`, for ReplicaSets and for their predecessor, the ReplicationController. */
export async function startReplicaSetController(manager: Manager): Promise<void> {
  const pods = await manager.informer(PODS);
  const plan = (set: Stored<ReplicaSet | ReplicationController>, clock: PlanClock): Plan<ReplicaSet> =>
    planClaims(claimObjects(set, pods)) ?? planReplicaSet(set, { pods: pods.controlledBy(set), ...clock });
  const controllers = await Promise.all([
    startPlanController(manager, { name: 'replicaset-controller', type: REPLICA_SETS, plan }),
    startPlanController(manager, { name: 'replication-controller', type: REPLICATION_CONTROLLERS, plan }),
  ]);
  for (const controller of controllers) controller.owns(pods);
}

/** Creates or deletes Pods until `spec.replicas` of them are active. */
export function planReplicaSet(set: Stored<ReplicaSet | ReplicationController>, view: PodsView): Plan<ReplicaSet> {
  const { pods, now, rebase } = view;
  const { replicas = 1, template, minReadySeconds } = set.spec;
  const active = pods.filter(isActive);
  const ended = pods.filter((pod) => isPodTerminal(pod) && !isDeleted(pod)).sort(oldestFirst);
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
