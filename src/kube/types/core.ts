import type * as k8s from '@kubernetes/client-node';
import { coreResourceType, namespacedType, type Part, type ResourceType, type Specified, type Wire } from './meta.ts';

export type Pod = Wire<k8s.V1Pod>;
export type PodSpec = Wire<k8s.V1PodSpec>;
export type PodTemplate = Wire<k8s.V1PodTemplate>;
export type PodTemplateSpec = Wire<k8s.V1PodTemplateSpec>;
export type Container = Wire<k8s.V1Container>;
export type Probe = Wire<k8s.V1Probe>;
export type Volume = Wire<k8s.V1Volume>;
export type ResourceRequirements = Wire<k8s.V1ResourceRequirements>;

/** Quantities by resource name, as in a container's `limits`. */
export type ResourceList = Record<string, string>;
export type ConfigMap = Wire<k8s.V1ConfigMap>;
export type Secret = Wire<k8s.V1Secret>;
export type Service = Wire<k8s.V1Service>;
export type ServiceSpec = Wire<k8s.V1ServiceSpec>;
export type Namespace = Wire<k8s.V1Namespace>;
export type PersistentVolume = Wire<k8s.V1PersistentVolume>;
export type PersistentVolumeSpec = Wire<k8s.V1PersistentVolumeSpec>;
export type PersistentVolumeClaim = Wire<k8s.V1PersistentVolumeClaim>;
export type PersistentVolumeClaimSpec = Wire<k8s.V1PersistentVolumeClaimSpec>;
export type LimitRange = Wire<k8s.V1LimitRange>;

export type ReplicationController = Specified<Wire<k8s.V1ReplicationController>>;

export type ServicePort = Part<Service['spec'], 'ports'>;
export type Endpoints = Wire<k8s.V1Endpoints>;

export type ServiceAccount = Wire<k8s.V1ServiceAccount>;

export type Event = Wire<k8s.CoreV1Event>;
export type Node = Wire<k8s.V1Node>;
export type ObjectReference = Wire<k8s.V1ObjectReference>;

export const CONFIG_MAPS = coreResourceType<ConfigMap>('ConfigMap', 'configmaps', true);
export const EVENTS = coreResourceType<Event>('Event', 'events', true);
export const NAMESPACES = coreResourceType<Namespace>('Namespace', 'namespaces', false);
export const NODES = coreResourceType<Node>('Node', 'nodes', false);
export const PODS = coreResourceType<Pod>('Pod', 'pods', true);
export const SECRETS = coreResourceType<Secret>('Secret', 'secrets', true);
export const SERVICES = coreResourceType<Service>('Service', 'services', true);

export const PVCS = namespacedType<PersistentVolumeClaim>('v1', 'PersistentVolumeClaim');
export const REPLICATION_CONTROLLERS = namespacedType<ReplicationController>('v1', 'ReplicationController');

export const PERSISTENT_VOLUMES: ResourceType<PersistentVolume> = {
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  plural: 'persistentvolumes',
  namespaced: false,
};

export const ENDPOINTS: ResourceType<Endpoints> = {
  apiVersion: 'v1',
  kind: 'Endpoints',
  plural: 'endpoints',
  namespaced: true,
};

export const SERVICE_ACCOUNTS: ResourceType<ServiceAccount> = {
  apiVersion: 'v1',
  kind: 'ServiceAccount',
  plural: 'serviceaccounts',
  namespaced: true,
};

/** The account that every Namespace has, and that a Pod gets unless it names another. */
export const DEFAULT_SERVICE_ACCOUNT = 'default';

/** The life that a Pod's usual token asks for. The odd number tells the API to let it work for much longer. */
export const DEFAULT_TOKEN_SECONDS = 3607;

export const CLUSTER_DOMAIN = 'cluster.local';

/** The Service at which Pods reach the API. */
export const API_SERVICE = { namespace: 'default', name: 'kubernetes', port: 443 };

/** Nothing for a headless Service, or an ExternalName. */
export function getClusterIp({ spec }: Service): string | undefined {
  return spec?.clusterIP && spec.clusterIP !== 'None' ? spec.clusterIP : undefined;
}

/** One that has the name and selects Pods is a user's own. */
export function isApiService({ metadata, spec }: Service): boolean {
  const hasName = metadata?.namespace === API_SERVICE.namespace && metadata.name === API_SERVICE.name;
  return hasName && !spec?.selector && getClusterIp({ spec }) !== undefined;
}

/** The roles that a Node's labels give it, as kubectl shows them. */
export function formatNodeRoles({ metadata }: Node): string {
  const roles = Object.entries(metadata?.labels ?? {}).map(([key, value]) =>
    key === 'kubernetes.io/role' ? value : (/^node-role\.kubernetes\.io\/(.*)/.exec(key)?.[1] ?? ''),
  );
  return [...new Set(roles.filter(Boolean))].sort().join(',') || '<none>';
}

/** Whether lxpod provides the Service's load balancer. One with a `loadBalancerClass` is left to another controller. */
export function wantsLoadBalancer({ spec }: Service): boolean {
  return spec?.type === 'LoadBalancer' && !spec.loadBalancerClass;
}

/** Whether lxpod has given the Service a load balancer's address. */
export function hasLoadBalancer(service: Service): boolean {
  return wantsLoadBalancer(service) && Boolean(service.status?.loadBalancer?.ingress?.length);
}
