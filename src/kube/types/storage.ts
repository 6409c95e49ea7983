import type * as k8s from '@kubernetes/client-node';
import type { PersistentVolume, PersistentVolumeClaim, Pod, Volume } from './core.ts';
import { rootPvcNames } from './kept-roots.ts';
import { clusterScopedType, type Wire } from './meta.ts';

export type StorageClass = Wire<k8s.V1StorageClass>;

export const STORAGE_CLASSES = clusterScopedType<StorageClass>('storage.k8s.io/v1', 'StorageClass', 'storageclasses');

export const DEFAULT_CLASS_ANNOTATION = 'storageclass.kubernetes.io/is-default-class';
/** Finalizers that keep a claim while a Pod uses it, and a volume while a claim does. */
export const PVC_PROTECTION = 'kubernetes.io/pvc-protection';
export const PV_PROTECTION = 'kubernetes.io/pv-protection';

/** An empty name asks for no class, and a missing one for the default. */
export function getStorageClassName({ metadata, spec }: PersistentVolume | PersistentVolumeClaim): string | undefined {
  return metadata?.annotations?.['volume.beta.kubernetes.io/storage-class'] ?? spec?.storageClassName;
}

/** The claim behind a Pod's volume, if it has one. */
export function getPvcName(pod: Pod, { name, persistentVolumeClaim, ephemeral }: Volume): string | undefined {
  return ephemeral ? `${pod.metadata?.name}-${name}` : persistentVolumeClaim?.claimName;
}

export function getPvcNames(pod: Pod): string[] {
  const mounted = pod.spec?.volumes?.flatMap((volume) => getPvcName(pod, volume) ?? []) ?? [];
  return [...mounted, ...rootPvcNames(pod)];
}
