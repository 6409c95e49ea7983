// Selects the API objects that go into a backup.
import { ignoring } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { listAggregatedVersions } from '../../../client/rest-mapper.ts';
import { hasVanished, type StoredPv } from '../../../controllers/volume/context.ts';
import { ROOT_CA } from '../../../kube/admission/mutations.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { API_SERVICES, AUTHENTICATION_CONFIG_MAP, isAutoManaged } from '../../../kube/types/apiregistration.ts';
import { AUTO_UPDATE } from '../../../kube/types/auth.ts';
import {
  isApiService,
  isDnsService,
  isPodTerminal,
  NAMESPACES,
  NODES,
  PERSISTENT_VOLUMES,
  type Pod,
  PVCS,
  SERVICES,
} from '../../../kube/types/core.ts';
import { HOLD_ANNOTATION } from '../../../kube/types/lxpod.ts';
import {
  API_SERVER_MANAGER,
  controllerOf,
  isDeleted,
  keyOf,
  type ResourceType,
  type Stored,
} from '../../../kube/types/meta.ts';
import { findSystemPriorityClass } from '../../../kube/types/scheduling.ts';
import { getStorageClassName } from '../../../kube/types/storage.ts';
import {
  CRD_TYPE,
  filterByType,
  findClaim,
  groupKindOf,
  isBinding,
  isDefaultRbac,
  isNamespaceOrNode,
  isReplaceablePod,
  RELEASE_NAMESPACE,
  withAnnotations,
} from './kinds.ts';

export interface ObjectSource {
  readonly client: Client;
  /** The kinds that can be stored, in all versions, with each kind's preferred version first. */
  readonly types: readonly ResourceType[];
  /** Undefined for all of them. */
  readonly namespace: string | undefined;
}

export const DEFAULT_ACCOUNT = 'serviceaccount/default';
/** These kinds describe the host that they are on, or its past. A certificate is of no use with another host's CA. */
const UNSAVED_KINDS = [
  'Event',
  'Event.events.k8s.io',
  'ServiceCIDR.networking.k8s.io',
  'CertificateSigningRequest.certificates.k8s.io',
];

/** Lists the namespace's objects, without Events and without those that the daemon derives or creates itself. */
export async function listNamespacedObjects(source: ObjectSource): Promise<Stored[]> {
  const all = await listAll(source, { namespaced: true });
  const services = filterByType(all, SERVICES);
  const builtIn = new Set(services.filter((each) => isApiService(each) || isDnsService(each)).map(keyOf));
  const selecting = new Set(services.filter(({ spec }) => spec?.selector).map(keyOf));
  const isDerived = (object: Stored): boolean => {
    const [kind, key] = [groupKindOf(object), keyOf(object)];
    if (kind === 'Service') return builtIn.has(key);
    if (kind === 'Endpoints') return builtIn.has(key) || selecting.has(key);
    if (kind !== 'EndpointSlice.discovery.k8s.io') return false;
    return controllerOf(object)?.kind === 'Service' || builtIn.has(key.replace(/-secondary$/, ''));
  };
  return all.filter((object) => !isBuiltIn(object) && !isDerived(object));
}

/** Whether the daemon creates this object on every host. A default role that a user has edited doesn't count. */
function isBuiltIn(object: Stored): boolean {
  const { name, annotations, managedFields = [] } = object.metadata;
  if (isDefaultRbac(object))
    return (
      annotations?.[AUTO_UPDATE] === 'true' && managedFields.every(({ manager }) => manager === API_SERVER_MANAGER)
    );
  if (groupKindOf(object) === 'PriorityClass.scheduling.k8s.io') return findSystemPriorityClass(name) !== undefined;
  if (groupKindOf(object) === groupKindOf(API_SERVICES)) return isAutoManaged(object);
  const isAuthentication = keyOf(object) === keyOf({ metadata: AUTHENTICATION_CONFIG_MAP });
  return groupKindOf(object) === 'ConfigMap' && (name === ROOT_CA.name || isAuthentication);
}

/** Returns the Namespace, its objects, and the cluster-scoped objects that they need. */
export async function collectObjects(source: ObjectSource & { namespace: string }): Promise<Stored[]> {
  const namespace = (await source.client.resource(NAMESPACES).get(source.namespace)) as Stored;
  const kept = await listWorthSaving(source, isReplaceablePod);
  const dependencies = findDependencies(source.namespace, kept, await listClusterScoped(source));
  return [withoutHold(namespace), ...dependencies, ...kept];
}

/** Returns the Namespace, one of its PVCs, and that PVC's volume and class. */
export async function collectClaim(source: ObjectSource & { namespace: string }, name: string): Promise<Stored[]> {
  const { client, namespace } = source;
  const home = (await client.resource(NAMESPACES).get(namespace)) as Stored;
  const pvc = (await client.resource(PVCS, namespace).get(name)) as Stored;
  const referred = (await listClusterScoped(source)).filter((object) =>
    referencesOf(pvc).includes(referenceTo(object)),
  );
  return [withoutHold(home), ...findDependencies(namespace, [pvc], referred), pvc];
}

/**
 * Returns all that a new host lacks. That includes the workloads' Pods, as they were admitted: on the new host, a
 * webhook can't answer before its own Pod runs, and a quota may have become too small for them.
 */
export async function collectHostObjects(
  source: ObjectSource & { node: string; warn: (message: string) => void },
): Promise<Stored[]> {
  const { client, node, warn } = source;
  const { items } = await client.resource(NAMESPACES).list();
  for (const { metadata } of items.filter(isDeleted))
    warn(`the namespace ${metadata?.name} is being deleted, and is not saved`);
  const namespaces = items.filter((each) => !isDeleted(each)) as Stored[];
  const names = new Set(namespaces.map(({ metadata }) => metadata.name));
  const listed = await listWorthSaving(source, (object) => isReplaceablePod(object) && isPodTerminal(object as Pod));
  const kept = listed.filter(({ metadata }) => names.has(metadata.namespace ?? ''));

  const clusterScoped = await listClusterScoped(source);
  const pvcs = filterByType(kept, PVCS);
  const isObsolete = (pv: StoredPv): boolean => {
    if (findClaim(pvcs, pv)) return false;
    if (hasVanished(pv)) warn(`the volume ${pv.metadata.name} has lost its data, and is not saved`);
    const isReclaimed = pv.spec?.persistentVolumeReclaimPolicy === 'Delete' && pv.spec.claimRef?.uid !== undefined;
    return isReclaimed || isDeleted(pv) || hasVanished(pv);
  };
  const obsolete = new Set<Stored>(filterByType(clusterScoped, PERSISTENT_VOLUMES).filter(isObsolete));
  const self = await client.resource(NODES).get(node).catch(ignoring('not-found'));
  return [
    ...namespaces.map(withoutHold),
    ...(self ? [self as Stored] : []),
    ...clusterScoped.filter((object) => !obsolete.has(object)),
    ...kept,
  ];
}

/** Picks from a backup of the whole host what a backup of this namespace needs. */
export function selectNamespace(objects: readonly Stored[], namespace: string): Stored[] {
  const own = objects.filter(({ metadata }) => metadata.namespace === namespace);
  const clusterScoped = objects.filter((object) => !object.metadata.namespace && !isNamespaceOrNode(object));
  const home = filterByType(objects, NAMESPACES).filter(({ metadata }) => metadata.name === namespace);
  return [...home, ...findDependencies(namespace, own, clusterScoped), ...own];
}

const withoutHold = (namespace: Stored): Stored => withAnnotations(namespace, { [HOLD_ANNOTATION]: undefined });

/** An object that owns another is never dispensable. */
async function listWorthSaving(source: ObjectSource, isDispensable: (object: Stored) => boolean): Promise<Stored[]> {
  const all = await listNamespacedObjects(source);
  const owners = new Set(all.flatMap(({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? []));
  // A terminating PVC stays while a Pod uses it, and this may be the last chance to save its files.
  return all
    .filter((object) => !isDeleted(object) || groupKindOf(object) === PVCS.kind)
    .filter((object) => !isDispensable(object) || owners.has(object.metadata.uid));
}

async function listClusterScoped(source: ObjectSource): Promise<Stored[]> {
  const all = await listAll(source, { namespaced: false });
  return all
    .filter((object) => !isNamespaceOrNode(object) && !isBuiltIn(object))
    .filter((object) => !isDeleted(object) || groupKindOf(object) === PERSISTENT_VOLUMES.kind);
}

/** Finds the cluster-scoped objects that belong to a namespace, or that its `objects` need. */
function findDependencies(namespace: string, objects: readonly Stored[], all: readonly Stored[]): Stored[] {
  const belongs = (object: Stored): boolean =>
    object.metadata.annotations?.[RELEASE_NAMESPACE] === namespace ||
    (isBinding(object) && (object.subjects ?? []).some((subject) => subject.namespace === namespace));
  const own = all.filter(belongs);
  const kinds = new Set([...objects, ...own].map(groupKindOf));
  const definitions = filterByType(all, CRD_TYPE).filter(({ spec }) => kinds.has(`${spec.names.kind}.${spec.group}`));
  const referred = new Set([...objects, ...own].flatMap(referencesOf));
  // Any claim may name any PV. One that another claim holds is not this namespace's data.
  const pvcs = filterByType(objects, PVCS);
  const foreign = new Set<Stored>(filterByType(all, PERSISTENT_VOLUMES).filter((pv) => !findClaim(pvcs, pv)));
  const others = all.filter((each) => referred.has(referenceTo(each)) && !foreign.has(each));
  return [...new Set([...definitions, ...own, ...others])];
}

const referenceTo = ({ kind, metadata }: Stored): string => `${kind}/${metadata.name}`;

/** The classes, PVs and roles that an object refers to, as `KIND/NAME`. */
export function referencesOf(object: Stored): string[] {
  type Referring = { volumeName?: string; ingressClassName?: string; volumeClaimTemplates?: Stored[] };
  const { volumeName, ingressClassName, volumeClaimTemplates }: Referring = (object as { spec?: Referring }).spec ?? {};
  const isPvc = groupKindOf(object) === PVCS.kind;
  const pvcs = isPvc ? [object] : groupKindOf(object) === 'StatefulSet.apps' ? (volumeClaimTemplates ?? []) : [];
  const pod = getPodTemplate(new Field(object))?.value.spec;
  return [
    ...pvcs.map((pvc) => `StorageClass/${getStorageClassName(pvc)}`),
    ...(isPvc ? [`PersistentVolume/${volumeName}`] : []),
    ...(object.kind === 'Ingress' ? [`IngressClass/${ingressClassName}`] : []),
    ...(pod ? [`PriorityClass/${pod.priorityClassName}`, `RuntimeClass/${pod.runtimeClassName}`] : []),
    ...(isBinding(object) ? [`${object.roleRef?.kind}/${object.roleRef?.name}`] : []),
  ];
}

async function listAll(source: ObjectSource, { namespaced }: { namespaced: boolean }): Promise<Stored[]> {
  const { client, types, namespace } = source;
  // Read custom resources in their storage version, because another version's schema may prune fields.
  const { items: definitions } = await client.resource(CRD_TYPE).list();
  const stored = definitions.flatMap(({ spec: { group, names, versions } }) =>
    versions.filter(({ storage }) => storage).map(({ name }) => `${group}/${name} ${names.kind}`),
  );
  // An extension server keeps its objects in its own storage, and isn't running when a backup is restored.
  const aggregated = await listAggregatedVersions(client);
  const byKind = new Map<string, ResourceType>();
  for (const type of types) {
    const kind = groupKindOf(type);
    if (type.namespaced !== namespaced || UNSAVED_KINDS.includes(kind) || aggregated.has(type.apiVersion)) continue;
    if (!byKind.has(kind) || stored.includes(`${type.apiVersion} ${type.kind}`)) byKind.set(kind, type);
  }
  const objects: Stored[][] = [];
  for (const type of byKind.values()) {
    // The kind's CRD may have been deleted since the kinds were listed.
    const found = await client.resource(type, namespace).list().catch(ignoring('not-found'));
    objects.push((found?.items ?? []) as Stored[]);
  }
  return objects.flat();
}
