import type * as k8s from '@kubernetes/client-node';
import { canonicalIp } from '../../base/ip.ts';
import { clusterScopedType, namespacedType, type Part, type Specified, type Wire } from './meta.ts';

export type Pod = Wire<k8s.V1Pod>;
export type PodSpec = Wire<k8s.V1PodSpec>;
export type PodTemplate = Wire<k8s.V1PodTemplate>;
export type PodTemplateSpec = Wire<k8s.V1PodTemplateSpec>;
export type Container = Wire<k8s.V1Container>;
export type Probe = Wire<k8s.V1Probe>;
export type Volume = Wire<k8s.V1Volume>;
export type ResourceRequirements = Wire<k8s.V1ResourceRequirements>;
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
export type ResourceQuota = Wire<k8s.V1ResourceQuota>;
export type ReplicationController = Specified<Wire<k8s.V1ReplicationController>>;
export type ServicePort = Part<Service['spec'], 'ports'>;
export type Endpoints = Wire<k8s.V1Endpoints>;
export type ServiceAccount = Wire<k8s.V1ServiceAccount>;
export type Event = Wire<k8s.CoreV1Event>;
export type Node = Wire<k8s.V1Node>;
export type ObjectReference = Wire<k8s.V1ObjectReference>;
/** Quantities by resource name, as in a container's `limits`. */
export type ResourceList = Record<string, string>;

export const CONFIG_MAPS = namespacedType<ConfigMap>('v1', 'ConfigMap');
export const EVENTS = namespacedType<Event>('v1', 'Event');
export const NAMESPACES = clusterScopedType<Namespace>('v1', 'Namespace');
export const NODES = clusterScopedType<Node>('v1', 'Node');
export const PODS = namespacedType<Pod>('v1', 'Pod');
export const SECRETS = namespacedType<Secret>('v1', 'Secret');
export const SERVICES = namespacedType<Service>('v1', 'Service');
export const PVCS = namespacedType<PersistentVolumeClaim>('v1', 'PersistentVolumeClaim');
export const REPLICATION_CONTROLLERS = namespacedType<ReplicationController>('v1', 'ReplicationController');
export const PERSISTENT_VOLUMES = clusterScopedType<PersistentVolume>('v1', 'PersistentVolume');
export const ENDPOINTS = namespacedType<Endpoints>('v1', 'Endpoints', 'endpoints');
export const RESOURCE_QUOTAS = namespacedType<ResourceQuota>('v1', 'ResourceQuota');
export const SERVICE_ACCOUNTS = namespacedType<ServiceAccount>('v1', 'ServiceAccount');

/** Every Namespace has this ServiceAccount, and a Pod gets it unless it names another. */
export const DEFAULT_SERVICE_ACCOUNT = 'default';

/** The lifetime that a Pod's default token requests. This exact value tells the API server to extend it greatly. */
export const DEFAULT_TOKEN_SECONDS = 3607;

export const CLUSTER_DOMAIN = 'cluster.local';

/** The Service at which Pods reach the API. */
export const API_SERVICE = { namespace: 'default', name: 'kubernetes', port: 443 };

/** `kubernetes`, `kubernetes.default` and so on. */
export const API_SERVICE_DNS_NAMES = [API_SERVICE.name, API_SERVICE.namespace, 'svc', CLUSTER_DOMAIN].map(
  (_, index, labels) => labels.slice(0, index + 1).join('.'),
);

/** The Service of cluster DNS, with the name, the label and the port names that it has in other clusters. */
export const CLUSTER_DNS = {
  namespace: 'kube-system',
  name: 'kube-dns',
  labels: { 'k8s-app': 'kube-dns' },
  ports: [
    { name: 'dns', protocol: 'UDP', port: 53 },
    { name: 'dns-tcp', protocol: 'TCP', port: 53 },
  ],
};

/** Returns the cluster IPs in canonical form, the primary one first. A headless or ExternalName Service has none. */
export function getClusterIps({ spec: { clusterIP, clusterIPs } = {} }: Service): string[] {
  return clusterIP && clusterIP !== 'None' ? (clusterIPs ?? [clusterIP]).map(canonicalIp) : [];
}

export function getClusterIp(service: Service): string | undefined {
  return getClusterIps(service)[0];
}

/** Whether this is the API's Service. A Service that has its name but selects Pods belongs to a user. */
export function isApiService({ metadata, spec }: Service): boolean {
  const hasName = metadata?.namespace === API_SERVICE.namespace && metadata.name === API_SERVICE.name;
  return hasName && !spec?.selector && getClusterIp({ spec }) !== undefined;
}

/** The label by which other clusters' `kube-dns` names its server, such as `CoreDNS`. */
export const BUILT_IN_DNS_LABEL = { key: 'kubernetes.io/name', value: 'lxpod' };

/** Whether this is lxpod's own `kube-dns`. One that lacks its label or selects Pods belongs to a user. */
export function isDnsService({ metadata, spec }: Service): boolean {
  const hasName = metadata?.namespace === CLUSTER_DNS.namespace && metadata.name === CLUSTER_DNS.name;
  return hasName && !spec?.selector && metadata.labels?.[BUILT_IN_DNS_LABEL.key] === BUILT_IN_DNS_LABEL.value;
}

/** Formats the roles in a Node's labels as kubectl shows them. */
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

/** Whether the Pod has succeeded or failed, which is final. */
export function isPodTerminal({ status }: { readonly status?: { readonly phase?: string } }): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}
