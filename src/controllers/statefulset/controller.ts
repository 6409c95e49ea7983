import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { CONTROLLER_REVISIONS, STATEFUL_SETS } from '../../kube/types/apps.ts';
import { PODS, PVCS } from '../../kube/types/core.ts';
import { keyOf } from '../../kube/types/object-meta.ts';
import { claimObjects, planClaims } from '../workload/adoption.ts';
import { planStatefulSet } from './plan.ts';
import { ordinalOf } from './pod-control.ts';

/** Creates, updates and deletes a StatefulSet's numbered Pods in order, and creates their PVCs. */
export async function startStatefulSetController(manager: Manager): Promise<void> {
  const [sets, pods, revisions, pvcs] = await manager.informers(STATEFUL_SETS, PODS, CONTROLLER_REVISIONS, PVCS);
  const controller = await startPlanController(manager, {
    name: 'statefulset-controller',
    type: STATEFUL_SETS,
    plan: (set, clock) =>
      planClaims([...claimObjects(set, pods, (pod) => ordinalOf(set, pod) >= 0), ...claimObjects(set, revisions)]) ??
      planStatefulSet(set, {
        pods: pods.controlledBy(set),
        revisions: revisions.controlledBy(set),
        findPvc: (name) => pvcs.get(name, set.metadata.namespace),
        ...clock,
      }),
  });
  controller
    .owns(pods)
    .owns(revisions)
    .watches(pvcs, ({ metadata }) => sets.list(metadata.namespace).map(keyOf));
}
