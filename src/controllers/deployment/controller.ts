import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { DEPLOYMENTS, REPLICA_SETS } from '../../kube/types/apps.ts';
import { PODS } from '../../kube/types/core.ts';
import { keyOf } from '../../kube/types/object-meta.ts';
import { claimObjects, findOwner, planClaims } from '../workload/adoption.ts';
import { planDeployment } from './plan.ts';

/** Rolls each Deployment's template out by creating and scaling ReplicaSets. */
export async function startDeploymentController(manager: Manager): Promise<void> {
  const [deployments, replicaSets, pods] = await manager.informers(DEPLOYMENTS, REPLICA_SETS, PODS);
  const controller = await startPlanController(manager, {
    name: 'deployment-controller',
    type: DEPLOYMENTS,
    plan: (deployment, clock) =>
      planClaims(claimObjects(deployment, replicaSets)) ??
      planDeployment(deployment, {
        replicaSets: replicaSets.controlledBy(deployment),
        podsOf: (set) => pods.controlledBy(set),
        isTaken: (name) => replicaSets.get(name, deployment.metadata.namespace) !== undefined,
        ...clock,
      }),
  });
  // A rolling update goes by its ReplicaSets' statuses. Only a Recreate rollout waits for the Pods themselves.
  controller.owns(replicaSets).watches(pods, (pod) => {
    const set = findOwner(replicaSets, pod);
    const deployment = set && findOwner(deployments, set);
    return deployment?.spec.strategy?.type === 'Recreate' ? [keyOf(deployment)] : [];
  });
}
