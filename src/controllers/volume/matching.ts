import { compareQuantities } from '../../kube/machinery/quantity.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import type { PersistentVolume, PersistentVolumeClaim } from '../../kube/types/core.ts';
import { isDeleted } from '../../kube/types/object-meta.ts';
import { getStorageClassName } from '../../kube/types/storage.ts';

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
export function findMismatch(pv: PersistentVolume, pvc: PersistentVolumeClaim): string | undefined {
  const reserved = isReservedFor(pv, pvc);
  if (pv.spec?.claimRef && !reserved) return 'volume already bound to a different claim';
  if (isDeleted(pv)) return 'the volume is marked for deletion';
  if (compareQuantities(capacityOf(pv), requestOf(pvc)) < 0) return 'requested PV is too small';
  if (!reserved && (getStorageClassName(pv) ?? '') !== (getStorageClassName(pvc) ?? ''))
    return 'storageClassName does not match';
  if (pv.spec?.volumeMode !== pvc.spec?.volumeMode) return 'incompatible volumeMode';
  return pvc.spec?.accessModes?.every((mode) => pv.spec?.accessModes?.includes(mode))
    ? undefined
    : 'incompatible accessMode';
}

/** One that is kept for the claim, or else the smallest that serves it. */
export function findBestMatch<T extends PersistentVolume>(
  pvc: PersistentVolumeClaim,
  pvs: readonly T[],
): T | undefined {
  const fitting = pvs.filter((pv) => !findMismatch(pv, pvc));
  const wanted = toRequirements(pvc.spec?.selector ?? {});
  const selected = fitting.filter(({ metadata }) => matchesLabels(wanted, metadata?.labels));
  return (
    fitting.find((pv) => isReservedFor(pv, pvc)) ??
    selected.sort((a, b) => compareQuantities(capacityOf(a), capacityOf(b)))[0]
  );
}
