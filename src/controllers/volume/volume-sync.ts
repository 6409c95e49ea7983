import { ignoring } from '../../base/errors.ts';
import { isDeleted } from '../../kube/types/object-meta.ts';
import { CLAIMS, PERSISTENT_VOLUMES, VOLUME_PROTECTION } from '../../kube/types/storage.ts';
import { boundClaim, hasVanished, poolVolumeOf, release, setStatus, type Storage, type Volume } from './context.ts';
import { labelFor } from './label.ts';

/** Deals with a volume that has no claim: this is the only place where data is deleted. */
export async function syncVolume(storage: Storage, volume: Volume): Promise<void> {
  const { claimRef: { name = '', namespace, uid } = {}, persistentVolumeReclaimPolicy: policy } = volume.spec ?? {};
  if (boundClaim(storage, volume)) return;

  const onPool = poolVolumeOf(volume);
  if (uid && policy === 'Delete' && onPool) {
    // The watch may lag, and data must not go on its word alone.
    const claim = await storage.manager.client.resource(CLAIMS, namespace).get(name).catch(ignoring('not-found'));
    if (claim?.metadata?.uid === uid) return;
    await storage.pools.remove(onPool);
    if (!isDeleted(volume)) {
      await storage.manager.write({ verb: 'delete', type: PERSISTENT_VOLUMES, object: volume });
      return;
    }
  } else if (onPool && isDeleted(volume)) {
    await storage.pools.label(onPool, labelFor(volume));
    await storage.pools.unguard(onPool);
  }
  if (isDeleted(volume)) return release(storage, PERSISTENT_VOLUMES, volume, VOLUME_PROTECTION);
  if (hasVanished(volume)) return;

  const failed = uid && policy !== 'Retain';
  await setStatus(storage, PERSISTENT_VOLUMES, volume, {
    phase: failed ? 'Failed' : uid ? 'Released' : 'Available',
    message: failed ? `the reclaim policy is ${policy}, but lxpod erases only the volumes that it made` : undefined,
  });
}
