import type { PersistentVolume, PersistentVolumeClaim } from '../../kube/manifest/kinds.ts';
import { compareQuantities } from '../../kube/manifest/quantity.ts';
import { matchesLabels, requirementsOf } from '../../kube/manifest/selector.ts';
import { isDeleted } from '../../kube/types/object-meta.ts';
import { classOf } from '../../kube/types/storage.ts';

export function requestOf({ spec }: PersistentVolumeClaim): string {
  return spec?.resources?.requests?.['storage'] ?? '0';
}

export function capacityOf({ spec }: PersistentVolume): string {
  return spec?.capacity?.['storage'] ?? '0';
}

/** Whether the volume is kept for this claim. Without a UID, it is kept for any of that name. */
export function isReservedFor({ spec }: PersistentVolume, { metadata }: PersistentVolumeClaim): boolean {
  const { name, namespace, uid } = spec?.claimRef ?? {};
  return name === metadata?.name && namespace === metadata?.namespace && (!uid || uid === metadata?.uid);
}

/** Why the volume can't serve the claim, in the words of Kubernetes' binder. */
export function mismatchOf(volume: PersistentVolume, claim: PersistentVolumeClaim): string | undefined {
  const reserved = isReservedFor(volume, claim);
  if (volume.spec?.claimRef && !reserved) return 'volume already bound to a different claim';
  if (isDeleted(volume)) return 'the volume is marked for deletion';
  if (compareQuantities(capacityOf(volume), requestOf(claim)) < 0) return 'requested PV is too small';
  if (!reserved && (classOf(volume) ?? '') !== (classOf(claim) ?? '')) return 'storageClassName does not match';
  if (volume.spec?.volumeMode !== claim.spec?.volumeMode) return 'incompatible volumeMode';
  return claim.spec?.accessModes?.every((mode) => volume.spec?.accessModes?.includes(mode))
    ? undefined
    : 'incompatible accessMode';
}

/** One that is kept for the claim, or else the smallest that serves it. */
export function bestVolume<T extends PersistentVolume>(
  claim: PersistentVolumeClaim,
  volumes: readonly T[],
): T | undefined {
  const fitting = volumes.filter((volume) => !mismatchOf(volume, claim));
  const wanted = requirementsOf(claim.spec?.selector ?? {});
  const selected = fitting.filter(({ metadata }) => matchesLabels(wanted, metadata?.labels));
  return (
    fitting.find((volume) => isReservedFor(volume, claim)) ??
    selected.sort((a, b) => compareQuantities(capacityOf(a), capacityOf(b)))[0]
  );
}
