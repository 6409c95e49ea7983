import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { REPLICA_SETS, type ReplicaSet } from '../../kube/types/apps.ts';
import { PODS, REPLICATION_CONTROLLERS, type ReplicationController } from '../../kube/types/core.ts';
import type { ResourceType } from '../../kube/types/meta.ts';
import { claimObjects, planClaims } from '../workload/adoption.ts';
import { planReplicaSet } from './plan.ts';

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
