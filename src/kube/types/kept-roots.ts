// `lxpod.io/keep-root` gives each system container of a Pod a PVC for its root. The PVC is bound to the engine instance
// in which the container runs, and not to a volume, so the root stays on its pool with any storage driver.
import { createHash } from 'node:crypto';
import { type PersistentVolume, type PersistentVolumeClaim, type Pod, PVCS } from './core.ts';
import {
  CLAIM_ANNOTATION,
  KEEP_ROOT_ANNOTATION,
  POOL_ANNOTATION,
  PROVISIONED_BY_ANNOTATION,
  PROVISIONER,
} from './lxpod.ts';
import type { ObjectMeta } from './meta.ts';

/** On the PVC. It holds the container's name. */
export const ROOT_OF_LABEL = 'lxpod.io/root-of';
/** On the PVC. It holds the Pod's name, which may be too long for a label. */
export const ROOT_OF_POD_ANNOTATION = 'lxpod.io/root-of-pod';
/** On the PV. It names the engine instance, which changes when a snapshot is restored. */
export const ROOT_INSTANCE_ANNOTATION = 'lxpod.io/root-instance';
/** The PV's CSI driver. A PV must have a source, and `csi` is the only one that lxpod can define itself. */
export const ROOT_DRIVER = 'root.lxpod.io';

/** The size that a PVC requests if its root has no quota. It is the default size of an instance on an LVM pool. */
export const NOMINAL_ROOT_SIZE = '10Gi';
const MAX_NAME_LENGTH = 253;

export function keepsRoots({ metadata }: Pick<Pod, 'metadata'>): boolean {
  return metadata?.annotations?.[KEEP_ROOT_ANNOTATION] === 'true';
}

/** Returns `POD.CONTAINER.root`. A container's name has no dot, so the result is unique. */
export function rootPvcName(pod: string, container: string, suffix = 'root'): string {
  const tail = `.${container}.${suffix}`;
  if (pod.length + tail.length <= MAX_NAME_LENGTH) return pod + tail;
  const hash = createHash('sha256').update(pod).digest('hex').slice(0, 16);
  return pod.slice(0, MAX_NAME_LENGTH - tail.length - hash.length) + hash + tail;
}

/** Returns the names of the PVCs for a Pod's kept roots. The PVCs of OCI containers are never created. */
export function rootPvcNames(pod: Pod): string[] {
  if (!keepsRoots(pod)) return [];
  const { initContainers = [], containers = [] } = pod.spec ?? {};
  return [...initContainers, ...containers].map(({ name }) => rootPvcName(pod.metadata?.name ?? '', name));
}

export function isRootPvc({ metadata }: PersistentVolumeClaim): boolean {
  return metadata?.labels?.[ROOT_OF_LABEL] !== undefined;
}

export function getRootInstance({ metadata, spec }: PersistentVolume): string | undefined {
  return spec?.csi?.driver === ROOT_DRIVER ? metadata?.annotations?.[ROOT_INSTANCE_ANNOTATION] : undefined;
}

interface RootPvcOptions {
  readonly name: string;
  readonly pod: ObjectMeta & { name: string; uid: string };
  readonly container: string;
  readonly volumeName: string;
  readonly size: string;
}

/** No later Pod can have the same generated name, so such a Pod owns the PVC, which is deleted with it. */
export function newRootPvc({ name, pod, container, volumeName, size }: RootPvcOptions): PersistentVolumeClaim {
  const owner = { apiVersion: 'v1', kind: 'Pod', name: pod.name, uid: pod.uid, controller: true };
  return {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: {
      name,
      namespace: pod.namespace,
      labels: { [ROOT_OF_LABEL]: container },
      annotations: { [ROOT_OF_POD_ANNOTATION]: pod.name },
      ownerReferences: hasGeneratedName(pod) ? [owner] : undefined,
    },
    spec: {
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: size } },
      storageClassName: '',
      volumeMode: 'Filesystem',
      volumeName,
    },
  };
}

/** The API server adds five characters to `generateName`. A StatefulSet sets it too, but chooses the name itself. */
function hasGeneratedName({ name = '', generateName, ownerReferences = [] }: ObjectMeta): boolean {
  if (!generateName || ownerReferences.some(({ kind, controller }) => controller && kind === 'StatefulSet'))
    return false;
  return name.slice(0, -5) === generateName.slice(0, 58);
}

/**
 * Builds the PV that a kept root's PVC names. With `claimUid`, the PV is deleted with that PVC, even if the PVC is
 * never bound. Without it, the PV waits for a PVC of that name.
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
