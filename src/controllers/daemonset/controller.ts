import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { CONTROLLER_REVISIONS, DAEMON_SETS } from '../../kube/types/apps.ts';
import { NODES, PODS } from '../../kube/types/core.ts';
import { keyOf } from '../../kube/types/object-meta.ts';
import { claimObjects, planClaims } from '../workload/adoption.ts';
import { planDaemonSet } from './plan.ts';

/** Runs one Pod of each DaemonSet on every Node that its template fits. */
export async function startDaemonSetController(manager: Manager): Promise<void> {
  const [sets, pods, revisions, nodes] = await manager.informers(DAEMON_SETS, PODS, CONTROLLER_REVISIONS, NODES);
  const controller = await startPlanController(manager, {
    name: 'daemonset-controller',
    type: DAEMON_SETS,
    plan: (set, clock) =>
      planClaims([...claimObjects(set, pods), ...claimObjects(set, revisions)]) ??
      planDaemonSet(set, {
        nodes: nodes.list(),
        pods: pods.controlledBy(set),
        revisions: revisions.controlledBy(set),
        ...clock,
      }),
  });
  controller
    .owns(pods)
    .owns(revisions)
    .watches(nodes, () => sets.list().map(keyOf));
}
