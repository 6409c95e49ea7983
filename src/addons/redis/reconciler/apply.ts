// Applies the rendered objects as `kubectl apply` does, leaving alone the fields that others have added.
import { ignoring, LxpodError } from '../../../base/errors.ts';
import { getOwn, isObject, type JsonObject, parseJson, stringifyJson } from '../../../base/json.ts';
import type { Client, Resource } from '../../../client/client.ts';
import { hasReason, ignoreInaccessible } from '../../../client/status-error.ts';
import { createThreeWayPatch } from '../../../kube/machinery/patch/three-way.ts';
import { STATEFUL_SETS } from '../../../kube/types/apps.ts';
import { CONFIG_MAPS, SERVICE_ACCOUNTS, SERVICES } from '../../../kube/types/core.ts';
import {
  controllerOf,
  isDeleted,
  type KubeObject,
  namespacedType,
  newControllerRef,
  type OwnerReference,
  type ResourceType,
  type Stored,
} from '../../../kube/types/meta.ts';
import { APPLIED_ANNOTATION, CLUSTER_LABEL, type StoredCluster } from '../api/names.ts';

const PERMANENT_TYPES = [
  SERVICE_ACCOUNTS,
  CONFIG_MAPS,
  namespacedType('policy/v1', 'PodDisruptionBudget'),
  STATEFUL_SETS,
];
/** Objects of these kinds depend on the spec, so they are pruned when it no longer asks for them. */
const OPTIONAL_TYPES = [
  SERVICES,
  { ...namespacedType('networking.k8s.io/v1', 'Ingress'), plural: 'ingresses' },
  namespacedType('route.openshift.io/v1', 'Route'),
  namespacedType('networking.istio.io/v1beta1', 'Gateway'),
  namespacedType('networking.istio.io/v1beta1', 'VirtualService'),
] as ResourceType<KubeObject>[];

const TYPES = [...PERMANENT_TYPES, ...OPTIONAL_TYPES] as ResourceType<KubeObject>[];

export type Change = (options?: { dryRun?: boolean }) => Promise<KubeObject>;

/** Returns the writes that are needed. Each has passed a dry run, so an invalid one throws before anything changes. */
export async function planChanges(
  client: Client,
  cluster: StoredCluster,
  objects: readonly KubeObject[],
): Promise<Change[]> {
  const changes: Change[] = [];
  for (const object of objects) {
    const type = TYPES.find(({ kind }) => kind === object.kind);
    const change = type && (await planChange(client.resource(type, cluster.metadata.namespace), cluster, object));
    if (!change) continue;
    await change({ dryRun: true }).catch((cause: unknown) => {
      if (hasReason(cause, 'Invalid', 'BadRequest')) throw new LxpodError('invalid', cause.message, { cause });
      if (!hasReason(cause, 'NotFound') || !type.apiVersion.includes('.io/')) throw cause;
      throw new LxpodError('invalid', `spec.ingressOrRouteSpec.method: the API has no ${type.kind} objects`, { cause });
    });
    changes.push(change);
  }
  return changes;
}

async function planChange(resource: Resource, cluster: StoredCluster, object: KubeObject): Promise<Change | undefined> {
  const name = object.metadata?.name ?? '';
  const live = (await resource.get(name).catch(ignoring('not-found'))) as Stored | undefined;
  if (live && object.kind === 'ServiceAccount' && !belongsTo(cluster, live)) return undefined;
  const ownerReferences = ownerReferencesFor(cluster, live);
  const mutable = withoutImmutableFields(object);
  const annotations = { ...object.metadata?.annotations, [APPLIED_ANNOTATION]: stringifyJson(mutable) };
  const metadata = { ...object.metadata, annotations, ownerReferences };
  if (!live) return (options) => resource.create({ ...object, metadata }, options);

  const desired = { ...mutable, metadata };
  if (includes(live, desired)) return undefined;
  const last = parseJson(live.metadata.annotations?.[APPLIED_ANNOTATION] ?? '{}') as JsonObject;
  return (options) => resource.patch(name, createThreeWayPatch(last, desired as JsonObject), options);
}

/** A StatefulSet's volumeClaimTemplates are immutable. The PVCs are expanded directly instead. */
function withoutImmutableFields(object: KubeObject & { spec?: object }): KubeObject {
  if (object.kind !== 'StatefulSet') return object;
  const { volumeClaimTemplates: _fixed, ...spec } = object.spec as JsonObject;
  return { ...object, spec } as KubeObject;
}

/** Whether `live` has everything in `desired`, given that the API server adds defaults and drops empty values. */
function includes(live: unknown, desired: unknown): boolean {
  if (Array.isArray(desired)) {
    const items = Array.isArray(live) ? live : [];
    return items.length === desired.length && desired.every((item, index) => includes(items[index], item));
  }
  if (!isObject(desired)) return live === desired || (live === undefined && !desired);
  return Object.entries(desired).every(([key, value]) =>
    includes(isObject(live) ? getOwn(live, key) : undefined, value),
  );
}

/** Deletes the cluster's objects that are no longer among `objects`. */
export async function prune(client: Client, cluster: StoredCluster, objects: readonly KubeObject[]): Promise<void> {
  const { name: clusterName, namespace } = cluster.metadata;
  for (const type of OPTIONAL_TYPES) {
    const resource = client.resource(type, namespace);
    const list = await resource.list({ labelSelector: `${CLUSTER_LABEL}=${clusterName}` }).catch(ignoreInaccessible);
    for (const item of (list?.items ?? []).filter((each) => isOwnedBy(cluster, each))) {
      const { name = '', uid } = item.metadata ?? {};
      if (objects.some(({ kind, metadata }) => kind === type.kind && metadata?.name === name)) continue;
      await resource.delete(name, { preconditions: { uid } }).catch(ignoring('not-found'));
    }
  }
}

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
