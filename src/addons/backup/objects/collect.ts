// Selects the API objects that go into a backup.
import { ignoring } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { listAggregatedVersions } from '../../../client/rest-mapper.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { API_SERVICES, AUTHENTICATION_CONFIG_MAP, isAutoManaged } from '../../../kube/types/apiregistration.ts';
import {
  API_SERVICE,
  CLUSTER_DNS,
  isDnsService,
  isPodTerminal,
  NAMESPACES,
  type Pod,
  PODS,
  PVCS,
  SERVICES,
} from '../../../kube/types/core.ts';
import { HOLD_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { controllerOf, isDeleted, type ResourceType, type Stored } from '../../../kube/types/meta.ts';
import { getStorageClassName } from '../../../kube/types/storage.ts';
import {
  CRD_TYPE,
  displayName,
  filterByType,
  groupKindOf,
  isBinding,
  RELEASE_NAMESPACE,
  withAnnotations,
} from './kinds.ts';

export interface ObjectSource {
  readonly client: Client;
  /** The kinds that can be stored, in all versions, with each kind's preferred version first. */
  readonly types: readonly ResourceType[];
  readonly namespace: string;
}

export const DEFAULT_ACCOUNT = 'serviceaccount/default';
/** The daemon creates these objects itself. */
const BUILT_IN = ['configmap/kube-root-ca.crt'];
const builtInService = (name: string): string[] => [
  `service/${name}`,
  `endpoints/${name}`,
  `endpointslice.discovery.k8s.io/${name}`,
  `endpointslice.discovery.k8s.io/${name}-secondary`,
];
const EVENT_KINDS = ['Event', 'Event.events.k8s.io'];
const POD_CONTROLLERS = ['ReplicaSet.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'ReplicationController', 'Job.batch'];

/** Lists the namespace's objects, without Events and without those that the daemon derives or creates itself. */
export async function listNamespacedObjects(source: ObjectSource): Promise<Stored[]> {
  const all = await listAll(source, { namespaced: true });
  const builtIn = [
    ...BUILT_IN,
    ...(source.namespace === AUTHENTICATION_CONFIG_MAP.namespace
      ? [`configmap/${AUTHENTICATION_CONFIG_MAP.name}`]
      : []),
    ...(source.namespace === API_SERVICE.namespace ? builtInService(API_SERVICE.name) : []),
    ...(filterByType(all, SERVICES).some(isDnsService) ? builtInService(CLUSTER_DNS.name) : []),
  ];
  const selecting = filterByType(all, SERVICES).filter(({ spec }) => spec?.selector);
  const isDerived = (object: Stored): boolean =>
    groupKindOf(object) === 'Endpoints'
      ? selecting.some(({ metadata }) => metadata.name === object.metadata.name)
      : groupKindOf(object) === 'EndpointSlice.discovery.k8s.io' && controllerOf(object)?.kind === 'Service';
  const isDefault = ({ metadata }: Stored): boolean =>
    metadata.labels?.['kubernetes.io/bootstrapping'] === 'rbac-defaults';
  return all.filter((object) => !builtIn.includes(displayName(object)) && !isDefault(object) && !isDerived(object));
}

/** Returns the Namespace, its objects, and the cluster-scoped objects that they need. */
export async function collectObjects(source: ObjectSource): Promise<Stored[]> {
  const namespace = (await source.client.resource(NAMESPACES).get(source.namespace)) as Stored;
  const all = await listNamespacedObjects(source);
  const owners = new Set(all.flatMap(({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? []));
  const isReplaceable = (pod: Stored<Pod>): boolean => {
    const controller = groupKindOf(controllerOf(pod) ?? {});
    const isResult = controller === 'Job.batch' && isPodTerminal(pod);
    return POD_CONTROLLERS.includes(controller) && !isResult && !owners.has(pod.metadata.uid);
  };
  const replaceable = new Set<Stored>(filterByType(all, PODS).filter(isReplaceable));
  // A terminating PVC stays while a Pod uses it, and this may be the last chance to save its files.
  const kept = all.filter(
    (object) => !replaceable.has(object) && (!isDeleted(object) || groupKindOf(object) === PVCS.kind),
  );
  const dependencies = await clusterScopedDependencies(kept, source);
  return [withAnnotations(namespace, { [HOLD_ANNOTATION]: undefined }), ...dependencies, ...kept];
}

async function clusterScopedDependencies(objects: readonly Stored[], source: ObjectSource): Promise<Stored[]> {
  const { namespace } = source;
  const listed = await listAll(source, { namespaced: false });
  const all = listed.filter(({ kind }) => kind !== 'Namespace' && kind !== 'Node');

  const belongs = (object: Stored): boolean =>
    object.metadata.annotations?.[RELEASE_NAMESPACE] === namespace ||
    (isBinding(object) && (object.subjects ?? []).some((subject) => subject.namespace === namespace));
  const own = all.filter(belongs);
  const kinds = new Set([...objects, ...own].map(groupKindOf));
  const definitions = filterByType(all, CRD_TYPE).filter(({ spec }) => kinds.has(`${spec.names.kind}.${spec.group}`));
  const referred = new Set([...objects, ...own].flatMap(referencesOf));
  const others = all.filter((object) => referred.has(`${object.kind}/${object.metadata.name}`));
  const needed = new Set([...definitions, ...own, ...others]);
  return [...needed].filter((object) => !isDeleted(object) || object.kind === 'PersistentVolume');
}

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
    if (type.namespaced !== namespaced || EVENT_KINDS.includes(kind) || aggregated.has(type.apiVersion)) continue;
    if (!byKind.has(kind) || stored.includes(`${type.apiVersion} ${type.kind}`)) byKind.set(kind, type);
  }
  const objects: Stored[][] = [];
  for (const type of byKind.values()) {
    // The kind's CRD may have been deleted since the kinds were listed.
    const found = await client.resource(type, namespace).list().catch(ignoring('not-found'));
    objects.push((found?.items ?? []) as Stored[]);
  }
  return objects.flat().filter((object) => object.kind !== API_SERVICES.kind || !isAutoManaged(object));
}
