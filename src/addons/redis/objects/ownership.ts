import { LxpodError } from '../../../base/errors.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import {
  controllerOf,
  isDeleted,
  newControllerRef,
  type OwnerReference,
  type Stored,
} from '../../../kube/types/object-meta.ts';
import { CLUSTER_LABEL, type StoredCluster } from '../api/names.ts';

export function isOwnedBy(cluster: StoredCluster, object: KubeObject): boolean {
  return controllerOf(object)?.uid === cluster.metadata.uid;
}

/** Whether the object was created for a cluster with this name: this one, or a deleted one that left it behind. */
export function belongsTo(cluster: StoredCluster, object: KubeObject): boolean {
  return isOwnedBy(cluster, object) || object.metadata?.labels?.[CLUSTER_LABEL] === cluster.metadata.name;
}

/** Returns the owner references for one of the cluster's objects, adopting an orphan. Throws if `live` is not ours. */
export function ownerReferencesFor(cluster: StoredCluster, live: Stored | undefined): OwnerReference[] {
  const owners = live?.metadata.ownerReferences ?? [];
  if (!live) return [newControllerRef(cluster)];
  const what = `the ${live.kind} ${live.metadata.name}`;
  if (!belongsTo(cluster, live)) throw new LxpodError('invalid', `${what} exists, and is not this cluster's`);
  if (isOwnedBy(cluster, live) && !isDeleted(live)) return owners;
  if (isDeleted(live) || controllerOf(live)) throw new LxpodError('wrong-state', `waiting for ${what} to be deleted`);
  return [...owners, newControllerRef(cluster)];
}
