import type * as k8s from '@kubernetes/client-node';
import type { PersistentVolume, PersistentVolumeClaim, Pod, Volume, Wire } from './kinds.ts';
import { ROOT_DRIVER, ROOT_INSTANCE_ANNOTATION, rootPvcNames } from './root-claims.ts';
import type { ResourceType } from './types.ts';

export type StorageClass = Wire<k8s.V1StorageClass>;

export const PVCS: ResourceType<PersistentVolumeClaim> = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  plural: 'persistentvolumeclaims',
  namespaced: true,
};
export const PERSISTENT_VOLUMES: ResourceType<PersistentVolume> = {
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  plural: 'persistentvolumes',
  namespaced: false,
};
export const STORAGE_CLASSES: ResourceType<StorageClass> = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  plural: 'storageclasses',
  namespaced: false,
};

/** Makes volumes on the engine's pools. */
export const PROVISIONER = 'lxpod.io/pool';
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

/** The annotations by which a PersistentVolume names what lxpod made for it in the engine. */
export const [PROVISIONED_BY_ANNOTATION, POOL_ANNOTATION, CLAIM_ANNOTATION] = [
  'pv.kubernetes.io/provisioned-by',
  'lxpod.io/pool',
  'lxpod.io/claim',
];

/**
 * The PersistentVolume that a kept root's claim names. With `claimUid` it goes with the claim, even if that is deleted
 * before it is bound. Without, it waits for a claim of that name.
 */
export function newRootPv(
  { metadata: { name, namespace } = {}, spec = {} }: PersistentVolumeClaim,
  { instance, pool = '', claimUid }: { instance: string; pool?: string; claimUid?: string },
): PersistentVolume {
  const { volumeName = '', accessModes, resources } = spec;
  const handle = volumeName.replace(/^pvc-/, '');
  return {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: {
      name: volumeName,
      annotations: {
        [PROVISIONED_BY_ANNOTATION]: PROVISIONER,
        [POOL_ANNOTATION]: pool,
        [CLAIM_ANNOTATION]: handle,
        [ROOT_INSTANCE_ANNOTATION]: instance,
      },
    },
    spec: {
      accessModes,
      capacity: resources?.requests,
      claimRef: { apiVersion: 'v1', kind: PVCS.kind, namespace, name, uid: claimUid },
      csi: { driver: ROOT_DRIVER, volumeHandle: handle },
      persistentVolumeReclaimPolicy: 'Delete',
    },
  };
}
