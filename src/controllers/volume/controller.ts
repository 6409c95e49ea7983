import { errorMessage } from '../../base/errors.ts';
import { DELETION_HOLD_POLL_MS, type DeletionHolds } from '../../base/state/deletion-hold.ts';
import { Controller } from '../../client/controller/controller.ts';
import { isStale, type Manager } from '../../client/controller/manager.ts';
import { warningEvent, type Write } from '../../client/controller/plan.ts';
import { PERSISTENT_VOLUMES, type Pod, PODS, PVCS } from '../../kube/types/core.ts';
import { PROVISIONER } from '../../kube/types/lxpod.ts';
import { isDeleted, keyOf, newControllerRef, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import {
  DEFAULT_CLASS_ANNOTATION,
  getPvcName,
  getPvcNames,
  STORAGE_CLASSES,
  type StorageClass,
} from '../../kube/types/storage.ts';
import type { Pools } from '../../runtime/storage/pools.ts';
import { findBoundPvc, type VolumeContext } from './context.ts';
import { monitorVolumes } from './monitor.ts';
import { syncClaim } from './sync-claim.ts';
import { syncVolume } from './sync-volume.ts';

const RETRY_MS = 15_000;
const STALE_RETRY_MS = 100;

const STANDARD: StorageClass = {
  metadata: { name: 'standard', annotations: { [DEFAULT_CLASS_ANNOTATION]: 'true' } },
  provisioner: PROVISIONER,
  allowVolumeExpansion: true,
};

export async function startStorage(manager: Manager, pools: Pools, areDeletionsHeld?: DeletionHolds): Promise<void> {
  const [claims, volumes, classes, pods] = await Promise.all([
    manager.informer(PVCS),
    manager.informer(PERSISTENT_VOLUMES),
    manager.informer(STORAGE_CLASSES),
    manager.informer(PODS),
  ]);
  const context: VolumeContext = {
    manager,
    pools,
    pvcs: claims,
    pvs: volumes,
    classes,
    pods,
    recorder: manager.recorder('persistentvolume-controller'),
  };
  if (classes.list().length === 0) await manager.write({ verb: 'create', type: STORAGE_CLASSES, object: STANDARD });

  // One key for all, so that two claims never choose the same volume.
  const queue = manager.queue('the', () => syncAll(context, areDeletionsHeld));
  const changed = (): void => queue.add('claims');
  for (const watched of [claims, volumes, classes]) watched.subscribe(changed);
  pods.subscribe(
    ({ before, after }) =>
      before?.status?.phase !== after?.status?.phase && getPvcNames(after ?? before ?? {}).length > 0 && changed(),
  );
  changed();
  monitorVolumes(context);

  const plan = (pod: Stored<Pod>): { writes: Write[] } => ({
    writes: isDeleted(pod) ? [] : ephemeralClaims(context, pod),
  });
  const ephemeral = await Controller.start(manager, { component: 'ephemeral-volume-controller', type: PODS, plan });
  ephemeral.follow(claims, ({ metadata }) =>
    pods.list(metadata.namespace).filter((pod) => getPvcNames(pod).includes(metadata.name)),
  );
}

/** A claim or a volume that fails gets an Event, and keeps no other from its turn. */
async function syncAll(context: VolumeContext, areDeletionsHeld?: DeletionHolds): Promise<number> {
  let retryMs = Infinity;
  const attempt = async <T extends Stored>(
    object: T | undefined,
    reason: string,
    sync: (context: VolumeContext, object: T) => Promise<void>,
  ): Promise<void> => {
    if (!object) return;
    await sync(context, object).catch((error: unknown) => {
      retryMs = Math.min(retryMs, isStale(error) ? STALE_RETRY_MS : RETRY_MS);
      if (!isStale(error)) context.recorder.record(object, warningEvent(reason, errorMessage(error)));
    });
  };
  const mustWait = async (namespace: string | undefined): Promise<boolean> => {
    if (!namespace || !(await areDeletionsHeld?.(namespace))) return false;
    retryMs = Math.min(retryMs, DELETION_HOLD_POLL_MS);
    return true;
  };
  for (const key of context.pvcs.list().sort(oldestFirst).map(keyOf)) {
    const claim = context.pvcs.getByKey(key);
    if (claim && isDeleted(claim) && (await mustWait(claim.metadata.namespace))) continue;
    await attempt(claim, claim?.status?.phase === 'Bound' ? 'VolumeResizeFailed' : 'ProvisioningFailed', syncClaim);
  }
  for (const key of context.pvs.list().map(keyOf)) {
    const volume = context.pvs.getByKey(key);
    // Its claim has gone without waiting if someone took its finalizer off.
    const isDue = volume?.spec?.persistentVolumeReclaimPolicy === 'Delete' && !findBoundPvc(context, volume);
    if (isDue && volume.spec?.claimRef?.uid && (await mustWait(volume.spec.claimRef.namespace))) continue;
    await attempt(volume, 'VolumeFailedDelete', syncVolume);
  }
  return Date.now() + retryMs;
}

function ephemeralClaims({ pvcs: claims }: VolumeContext, pod: Stored<Pod>): Write[] {
  const { namespace } = pod.metadata;
  return (pod.spec?.volumes ?? []).flatMap((volume): Write[] => {
    const template = volume.ephemeral?.volumeClaimTemplate;
    const name = getPvcName(pod, volume) ?? '';
    if (!template || claims.get(name, namespace)) return [];
    const object = {
      ...template,
      metadata: { ...template.metadata, name, namespace, ownerReferences: [newControllerRef(pod)] },
    };
    return [
      {
        verb: 'create',
        type: PVCS,
        object,
        failureEvent: (message) => warningEvent('FailedBinding', `ephemeral volume ${volume.name}: ${message}`),
      },
    ];
  });
}
