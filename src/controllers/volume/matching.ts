// Decides which PV can be bound to a PVC.
import { compareQuantities } from '../../kube/machinery/quantity.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import type { PersistentVolume, PersistentVolumeClaim } from '../../kube/types/core.ts';
import { isDeleted } from '../../kube/types/meta.ts';
import { getStorageClassName } from '../../kube/types/storage.ts';
import type { StoredPv } from './context.ts';

export function requestOf({ spec }: PersistentVolumeClaim): string {
  return spec?.resources?.requests?.['storage'] ?? '0';
}

export function capacityOf({ spec }: PersistentVolume): string {
  return spec?.capacity?.['storage'] ?? '0';
}

/** Whether the PV's `claimRef` names the PVC. Without a UID, it matches any PVC of that name. */
export function isReservedFor({ spec }: PersistentVolume, { metadata }: PersistentVolumeClaim): boolean {
  const { name, namespace, uid } = spec?.claimRef ?? {};
  return name === metadata?.name && namespace === metadata?.namespace && (!uid || uid === metadata?.uid);
}

/** Why the PV can't be bound to the PVC, in upstream's wording. Undefined if it can. */
export function findMismatch(pv: PersistentVolume, pvc: PersistentVolumeClaim): string | undefined {
  const reserved = isReservedFor(pv, pvc);
  if (pv.spec?.claimRef && !reserved) return 'volume already bound to a different claim';
  if (isDeleted(pv)) return 'the volume is marked for deletion';
  if (compareQuantities(capacityOf(pv), requestOf(pvc)) < 0) return 'requested PV is too small';
  if (!reserved && (getStorageClassName(pv) ?? '') !== (getStorageClassName(pvc) ?? ''))
    return 'storageClassName does not match';
  if (pv.spec?.volumeMode !== pvc.spec?.volumeMode) return 'incompatible volumeMode';
  const hasModes = pvc.spec?.accessModes?.every((mode) => pv.spec?.accessModes?.includes(mode));
  return hasModes ? undefined : 'incompatible accessMode';
}

/** The PV that is reserved for the PVC, or else the smallest that fits. */
export function findBestMatch(pvc: PersistentVolumeClaim, pvs: readonly StoredPv[]): StoredPv | undefined {
  const fitting = pvs.filter((pv) => !findMismatch(pv, pvc));
  const selector = toRequirements(pvc.spec?.selector ?? {});
  const selected = fitting.filter(({ metadata }) => matchesLabels(selector, metadata.labels));
  const [smallest] = selected.sort((a, b) => compareQuantities(capacityOf(a), capacityOf(b)));
  return fitting.find((pv) => isReservedFor(pv, pvc)) ?? smallest;
}
