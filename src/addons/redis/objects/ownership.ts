import { LxpodError } from '../../../base/errors.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import {
  controllerOf,
  isDeleted,
  type OwnerReference,
  newControllerRef,
  type Stored,
} from '../../../kube/types/object-meta.ts';
import { CLUSTER_LABEL, type StoredCluster } from '../names.ts';

export function isOwnedBy(cluster: StoredCluster, object: KubeObject): boolean {
  return controllerOf(object)?.uid === cluster.metadata.uid;
}

/** Whether it was made for a cluster of this name: this one, or one that was deleted and left it behind. */
export function isMadeFor(cluster: StoredCluster, object: KubeObject): boolean {
  return isOwnedBy(cluster, object) || object.metadata?.labels?.[CLUSTER_LABEL] === cluster.metadata.name;
}

/** The owners to give an object of the cluster's. It throws if `present`, which has that name, is another's. */
export function claimFor(cluster: StoredCluster, present: Stored | undefined): OwnerReference[] {
  const owners = present?.metadata.ownerReferences ?? [];
  if (!present) return [newControllerRef(cluster)];
  const what = `the ${present.kind} ${present.metadata.name}`;
  if (!isMadeFor(cluster, present)) throw new LxpodError('invalid', `${what} exists, and is not this cluster's`);
  if (isOwnedBy(cluster, present) && !isDeleted(present)) return owners;
  if (isDeleted(present) || controllerOf(present))
    throw new LxpodError('wrong-state', `waiting for ${what} to be deleted`);
  return [...owners, newControllerRef(cluster)];
}
