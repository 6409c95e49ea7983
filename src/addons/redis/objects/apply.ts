// Brings the API's objects to what `render` gave, and leaves alone what others have added to them.
import { ignoring, LxpodError } from '../../../base/errors.ts';
import type { Client, Resource } from '../../../client/client.ts';
import { hasReason } from '../../../client/status-error.ts';
import { parseJson, stringifyJson } from '../../../kube/manifest/json-text.ts';
import { isObject, type JsonObject, own } from '../../../kube/manifest/json.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import { threeWayPatch } from '../../../kube/manifest/patch/three-way.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import { CONFIG_MAPS, type ResourceType, SERVICES } from '../../../kube/types/types.ts';
import { STATEFUL_SETS } from '../../../kube/types/workloads.ts';
import { APPLIED, CLUSTER_LABEL, namespacedType, type StoredCluster } from '../names.ts';
import { claimFor, isMadeFor, isOwnedBy } from './ownership.ts';

const LASTING = [
  namespacedType('v1', 'ServiceAccount'),
  CONFIG_MAPS,
  namespacedType('policy/v1', 'PodDisruptionBudget'),
  STATEFUL_SETS,
];
/** Objects of these kinds come and go with the manifest's fields. */
const OPTIONAL = [
  SERVICES,
  namespacedType('networking.k8s.io/v1', 'Ingress', 'ingresses'),
  namespacedType('route.openshift.io/v1', 'Route'),
  namespacedType('networking.istio.io/v1beta1', 'Gateway'),
  namespacedType('networking.istio.io/v1beta1', 'VirtualService'),
] as ResourceType<KubeObject>[];

const TYPES = [...LASTING, ...OPTIONAL] as ResourceType<KubeObject>[];

export type Change = (options?: { dryRun?: boolean }) => Promise<KubeObject>;

/** The writes that are due. They have all been tried, so an invalid one throws here, before anything has changed. */
export async function dueChanges(
  client: Client,
  cluster: StoredCluster,
  objects: readonly KubeObject[],
): Promise<Change[]> {
  const changes: Change[] = [];
  for (const object of objects) {
    const type = TYPES.find(({ kind }) => kind === object.kind);
    const change = type && (await changeFor(client.resource(type, cluster.metadata.namespace), cluster, object));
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

async function changeFor(resource: Resource, cluster: StoredCluster, object: KubeObject): Promise<Change | undefined> {
  const name = object.metadata?.name ?? '';
  const present = (await resource.get(name).catch(ignoring('not-found'))) as Stored | undefined;
  if (present && object.kind === 'ServiceAccount' && !isMadeFor(cluster, present)) return undefined;
  const ownerReferences = claimFor(cluster, present);
  const marked = (applied: KubeObject): KubeObject => {
    const annotations = { ...applied.metadata?.annotations, [APPLIED]: stringifyJson(changeable(object)) };
    return { ...applied, metadata: { ...applied.metadata, annotations, ownerReferences } };
  };
  if (!present) return (options) => resource.create(marked(object), options);

  const wanted = marked(changeable(object));
  if (covers(present, wanted)) return undefined;
  const last = parseJson(present.metadata.annotations?.[APPLIED] ?? '{}') as JsonObject;
  return (options) => resource.patch(name, threeWayPatch(last, wanted as JsonObject), options);
}

/** A StatefulSet keeps its claims' template. The claims themselves are grown. */
function changeable(object: KubeObject & { spec?: object }): KubeObject {
  if (object.kind !== 'StatefulSet') return object;
  const { volumeClaimTemplates: _fixed, ...spec } = object.spec as JsonObject;
  return { ...object, spec } as KubeObject;
}

/** Whether `present` has all that `wanted` has. The API adds defaults, and drops what is empty. */
function covers(present: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted)) {
    const items = Array.isArray(present) ? present : [];
    return items.length === wanted.length && wanted.every((item, index) => covers(items[index], item));
  }
  if (!isObject(wanted)) return present === wanted || (present === undefined && !wanted);
  return Object.entries(wanted).every(([key, value]) =>
    covers(isObject(present) ? own(present, key) : undefined, value),
  );
}

/** Deletes the cluster's objects that are no longer among `objects`. */
export async function prune(client: Client, cluster: StoredCluster, objects: readonly KubeObject[]): Promise<void> {
  const { name: clusterName, namespace } = cluster.metadata;
  for (const type of OPTIONAL) {
    const resource = client.resource(type, namespace);
    const list = await resource.list({ labelSelector: `${CLUSTER_LABEL}=${clusterName}` }).catch((error: unknown) => {
      if (!hasReason(error, 'NotFound', 'Forbidden')) throw error;
    });
    for (const item of (list?.items ?? []).filter((each) => isOwnedBy(cluster, each))) {
      const { name = '', uid } = item.metadata ?? {};
      if (objects.some(({ kind, metadata }) => kind === type.kind && metadata?.name === name)) continue;
      await resource.delete(name, { preconditions: { uid } }).catch(ignoring('not-found'));
    }
  }
}
