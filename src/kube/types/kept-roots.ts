// `lxpod.io/keep-root` gives each system container of a Pod a claim for its root. Such a claim is bound to the engine's
// instance in which the container runs, and not to a volume, so the root stays on its pool whatever the driver.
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

/** A label of the claim, with the container's name. */
export const ROOT_OF_LABEL = 'lxpod.io/root-of';
/** An annotation of the claim, with the Pod's name, which may be too long for a label. */
export const ROOT_OF_POD_ANNOTATION = 'lxpod.io/root-of-pod';
/** An annotation of the PersistentVolume. Restoring a snapshot gives the volume another instance. */
export const ROOT_INSTANCE_ANNOTATION = 'lxpod.io/root-instance';
/** A PersistentVolume must have a source, and no kind but `csi` can be lxpod's own. */
export const ROOT_DRIVER = 'root.lxpod.io';

/** What a claim requests if its root has no quota. It is the size of an instance on an LVM pool. */
export const NOMINAL_ROOT_SIZE = '10Gi';
const MAX_NAME_LENGTH = 253;

export function keepsRoots({ metadata }: Pick<Pod, 'metadata'>): boolean {
  return metadata?.annotations?.[KEEP_ROOT_ANNOTATION] === 'true';
}

/** `POD.CONTAINER.root`. A container's name has no dot, so no two containers get the same. */
export function rootPvcName(pod: string, container: string, suffix = 'root'): string {
  const tail = `.${container}.${suffix}`;
  if (pod.length + tail.length <= MAX_NAME_LENGTH) return pod + tail;
  const hash = createHash('sha256').update(pod).digest('hex').slice(0, 16);
  return pod.slice(0, MAX_NAME_LENGTH - tail.length - hash.length) + hash + tail;
}

/** The claims that the Pod's roots are kept in. Those of OCI containers never exist. */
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

export interface RootPvcOptions {
  readonly name: string;
  readonly pod: ObjectMeta & { name: string; uid: string };
  readonly container: string;
  readonly volumeName: string;
  readonly size: string;
}

/** No later Pod will have a generated name again, so that Pod owns its claim, which goes with it. */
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

/** The server adds five characters to `generateName`. A StatefulSet sets that field too, but chooses the name itself. */
function hasGeneratedName({ name = '', generateName, ownerReferences = [] }: ObjectMeta): boolean {
  if (!generateName || ownerReferences.some(({ kind, controller }) => controller && kind === 'StatefulSet'))
    return false;
  return name.slice(0, -5) === generateName.slice(0, 58);
}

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
