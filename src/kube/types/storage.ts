import type * as k8s from '@kubernetes/client-node';
import type { PersistentVolume, PersistentVolumeClaim, Pod, Volume } from './core.ts';
import { rootPvcNames } from './kept-roots.ts';
import { PROVISIONER } from './lxpod.ts';
import { clusterScopedType, oldestFirst, type Stored, type Wire } from './meta.ts';

export type StorageClass = Wire<k8s.V1StorageClass>;

export const STORAGE_CLASSES = clusterScopedType<StorageClass>('storage.k8s.io/v1', 'StorageClass', 'storageclasses');

/** The class that the daemon creates if there is none. */
export const DEFAULT_CLASS_NAME = 'standard';
export const BETA_CLASS_ANNOTATION = 'volume.beta.kubernetes.io/storage-class';
export const DEFAULT_CLASS_ANNOTATION = 'storageclass.kubernetes.io/is-default-class';
/** These finalizers keep a PVC while a Pod uses it, and a PV while a PVC is bound to it. */
export const PVC_PROTECTION = 'kubernetes.io/pvc-protection';
export const PV_PROTECTION = 'kubernetes.io/pv-protection';

/** An empty string means no class, and `undefined` means the default class. */
export function getStorageClassName({ metadata, spec }: PersistentVolume | PersistentVolumeClaim): string | undefined {
  return metadata?.annotations?.[BETA_CLASS_ANNOTATION] ?? spec?.storageClassName;
}

/** Of several default classes, it picks the newest that lxpod can provision, or else the newest. */
export function findDefaultClass(classes: readonly Stored<StorageClass>[]): Stored<StorageClass> | undefined {
  const defaults = classes.filter(({ metadata }) => metadata.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true');
  defaults.sort((a, b) => oldestFirst(b, a));
  return defaults.find(({ provisioner }) => provisioner === PROVISIONER) ?? defaults[0];
}

/** Returns the name of the PVC behind a Pod's volume, if it has one. */
export function getPvcName(pod: Pod, { name, persistentVolumeClaim, ephemeral }: Volume): string | undefined {
  return ephemeral ? `${pod.metadata?.name}-${name}` : persistentVolumeClaim?.claimName;
}

export function getPvcNames(pod: Pod): string[] {
  const mounted = pod.spec?.volumes?.flatMap((volume) => getPvcName(pod, volume) ?? []) ?? [];
  return [...mounted, ...rootPvcNames(pod)];
}
