import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { warningEvent, type Write } from '../../client/controller/plan.ts';
import { type Pod, PODS, PVCS } from '../../kube/types/core.ts';
import { isDeleted, keyOf, newControllerRef, type Stored } from '../../kube/types/meta.ts';
import { getPvcName } from '../../kube/types/storage.ts';
import { podsUsing } from './context.ts';

/** Creates the PVC of each generic ephemeral volume. The Pod owns the PVC, so the garbage collector deletes it. */
export async function startEphemeralVolumeController(manager: Manager): Promise<void> {
  const [pods, pvcs] = await manager.informers(PODS, PVCS);
  const controller = await startPlanController(manager, {
    name: 'ephemeral-volume-controller',
    type: PODS,
    plan: (pod) => ({
      writes: createMissingPvcs(pod, (name) => pvcs.get(name, pod.metadata.namespace) !== undefined),
    }),
  });
  controller.watches(pvcs, (pvc) => podsUsing(pods, pvc).map(keyOf));
}

function createMissingPvcs(pod: Stored<Pod>, exists: (name: string) => boolean): Write[] {
  if (isDeleted(pod)) return [];
  const { namespace } = pod.metadata;
  return (pod.spec?.volumes ?? []).flatMap((volume): Write[] => {
    const template = volume.ephemeral?.volumeClaimTemplate;
    const name = getPvcName(pod, volume) ?? '';
    if (!template || exists(name)) return [];
    const metadata = { ...template.metadata, name, namespace, ownerReferences: [newControllerRef(pod)] };
    const failureEvent: Write['failureEvent'] = (message) =>
      warningEvent('FailedBinding', `ephemeral volume ${volume.name}: ${message}`);
    return [{ verb: 'create', type: PVCS, object: { ...template, metadata }, failureEvent }];
  });
}
