import type * as k8s from '@kubernetes/client-node';
import type { PersistentVolume, PersistentVolumeClaim, Pod, Volume } from './core.ts';
import { rootPvcNames } from './kept-roots.ts';
import { clusterScopedType, type Wire } from './meta.ts';

export type StorageClass = Wire<k8s.V1StorageClass>;

export const STORAGE_CLASSES = clusterScopedType<StorageClass>('storage.k8s.io/v1', 'StorageClass', 'storageclasses');

export const DEFAULT_CLASS_ANNOTATION = 'storageclass.kubernetes.io/is-default-class';
/** These finalizers keep a PVC while a Pod uses it, and a PV while a PVC is bound to it. */
export const PVC_PROTECTION = 'kubernetes.io/pvc-protection';
export const PV_PROTECTION = 'kubernetes.io/pv-protection';

/** An empty string means no class, and `undefined` means the default class. */
export function getStorageClassName({ metadata, spec }: PersistentVolume | PersistentVolumeClaim): string | undefined {
  return metadata?.annotations?.['volume.beta.kubernetes.io/storage-class'] ?? spec?.storageClassName;
}

/** Returns the name of the PVC behind a Pod's volume, if it has one. */
export function getPvcName(pod: Pod, { name, persistentVolumeClaim, ephemeral }: Volume): string | undefined {
  return ephemeral ? `${pod.metadata?.name}-${name}` : persistentVolumeClaim?.claimName;
}

export function getPvcNames(pod: Pod): string[] {
  const mounted = pod.spec?.volumes?.flatMap((volume) => getPvcName(pod, volume) ?? []) ?? [];
  return [...mounted, ...rootPvcNames(pod)];
}
