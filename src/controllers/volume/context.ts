import { stringifyJson } from '../../base/json.ts';
import type { IndexFunction, Informer } from '../../client/cache/informer.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { EventRecorder } from '../../client/events.ts';
import type { PersistentVolume, PersistentVolumeClaim, Pod } from '../../kube/types/core.ts';
import { getRootInstance } from '../../kube/types/kept-roots.ts';
import { CLAIM_ANNOTATION, POOL_ANNOTATION, PROVISIONED_BY_ANNOTATION, PROVISIONER } from '../../kube/types/lxpod.ts';
import type { KubeObject, ResourceType } from '../../kube/types/meta.ts';
import type { Stored } from '../../kube/types/object-meta.ts';
import { getPvcNames, type StorageClass } from '../../kube/types/storage.ts';
import type { Pools, PoolVolume } from '../../runtime/volumes.ts';

export type StoredPvc = Stored<PersistentVolumeClaim>;
export type StoredPv = Stored<PersistentVolume>;

export interface VolumeContext {
  readonly manager: Manager;
  readonly recorder: EventRecorder;
  readonly pools: Pools;
  readonly pvcs: Informer<PersistentVolumeClaim>;
  readonly pvs: Informer<PersistentVolume>;
  readonly classes: Informer<StorageClass>;
  readonly pods: Informer<Pod>;
}

/** How a PersistentVolume names the engine's volume that lxpod made for it. */
export function annotationsFor({ pool, claim }: PoolVolume): Record<string, string> {
  return { [PROVISIONED_BY_ANNOTATION]: PROVISIONER, [POOL_ANNOTATION]: pool, [CLAIM_ANNOTATION]: claim };
}

/** The PersistentVolume for an engine's volume whose data is at `path`. */
export function newPersistentVolume(
  volume: PoolVolume,
  path: string,
  spec: PersistentVolume['spec'],
): PersistentVolume {
  const anywhere = { key: 'kubernetes.io/os', operator: 'In', values: ['linux'] };
  return {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: volume.name, annotations: annotationsFor(volume) },
    spec: {
      ...spec,
      local: { path },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [anywhere] }] } },
    },
  };
}

export function poolVolumeOf(volume: StoredPv): PoolVolume | undefined {
  const { name, annotations = {} } = volume.metadata;
  const { [POOL_ANNOTATION]: pool, [CLAIM_ANNOTATION]: claim } = annotations;
  if (annotations[PROVISIONED_BY_ANNOTATION] !== PROVISIONER || !pool || !claim) return undefined;
  return { pool, name, claim, instance: getRootInstance(volume) };
}

/** The `status.reason` of a PersistentVolume whose data is gone from the engine's pool. */
export const VANISHED = 'VolumeVanished';

export function hasVanished({ status }: StoredPv): boolean {
  return status?.reason === VANISHED;
}

/** Without a UID in its `claimRef`, a volume is only reserved. */
export function findBoundPvc({ pvcs: claims }: VolumeContext, { spec }: StoredPv): StoredPvc | undefined {
  const { name = '', namespace, uid } = spec?.claimRef ?? {};
  const claim = claims.get(name, namespace);
  return claim?.metadata.uid === uid ? claim : undefined;
}

const byPvc: IndexFunction<Pod> = (pod) => getPvcNames(pod).map((name) => `${pod.metadata?.namespace}/${name}`);

/** The Pods that have the PVC as a volume, including those that have ended. */
export function podsUsing(pods: Informer<Pod>, { metadata }: StoredPvc): Stored<Pod>[] {
  return pods.byIndex(byPvc, `${metadata.namespace}/${metadata.name}`);
}

export async function update<T extends KubeObject>(
  { manager }: VolumeContext,
  type: ResourceType<T>,
  object: T,
): Promise<Stored<T>> {
  return (await manager.write({ verb: 'update', type, object })) as Stored<T>;
}

/** Writes nothing if the status has these values already. */
export async function setStatus<T extends KubeObject & { status?: object }>(
  { manager }: VolumeContext,
  type: ResourceType<T>,
  object: T,
  change: T['status'],
): Promise<void> {
  const status = { ...object.status, ...change };
  if (stringifyJson(status) === stringifyJson(object.status)) return;
  await manager.write({ verb: 'update', type, object: { ...object, status }, subresource: 'status' });
}

export async function removeFinalizer<T extends KubeObject>(
  context: VolumeContext,
  type: ResourceType<T>,
  object: T,
  finalizer: string,
): Promise<void> {
  const { finalizers = [] } = object.metadata ?? {};
  const metadata = { ...object.metadata, finalizers: finalizers.filter((each) => each !== finalizer) };
  if (finalizers.includes(finalizer)) await update(context, type, { ...object, metadata });
}
