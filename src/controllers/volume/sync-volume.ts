import { ignoring } from '../../base/errors.ts';
import { PERSISTENT_VOLUMES, PVCS } from '../../kube/types/core.ts';
import { isDeleted } from '../../kube/types/object-meta.ts';
import { PV_PROTECTION } from '../../kube/types/storage.ts';
import {
  findBoundPvc,
  hasVanished,
  poolVolumeOf,
  removeFinalizer,
  setStatus,
  type StoredPv,
  type VolumeContext,
} from './context.ts';
import { labelFor } from './label.ts';

/** Deals with a volume that has no claim: this is the only place where data is deleted. */
export async function syncVolume(context: VolumeContext, pv: StoredPv): Promise<void> {
  const { claimRef: { name = '', namespace, uid } = {}, persistentVolumeReclaimPolicy: policy } = pv.spec ?? {};
  if (findBoundPvc(context, pv)) return;

  const poolVolume = poolVolumeOf(pv);
  if (uid && policy === 'Delete' && poolVolume) {
    // The watch may lag, and data must not go on its word alone.
    const pvc = await context.manager.client.resource(PVCS, namespace).get(name).catch(ignoring('not-found'));
    if (pvc?.metadata?.uid === uid) return;
    await context.pools.remove(poolVolume);
    if (!isDeleted(pv)) {
      await context.manager.write({ verb: 'delete', type: PERSISTENT_VOLUMES, object: pv });
      return;
    }
  } else if (poolVolume && isDeleted(pv)) {
    await context.pools.label(poolVolume, labelFor(pv));
    await context.pools.unguard(poolVolume);
  }
  if (isDeleted(pv)) return removeFinalizer(context, PERSISTENT_VOLUMES, pv, PV_PROTECTION);
  if (hasVanished(pv)) return;

  const failed = uid && policy !== 'Retain';
  await setStatus(context, PERSISTENT_VOLUMES, pv, {
    phase: failed ? 'Failed' : uid ? 'Released' : 'Available',
    message: failed ? `the reclaim policy is ${policy}, but lxpod erases only the volumes that it made` : undefined,
  });
}
