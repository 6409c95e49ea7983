import type * as k8s from '@kubernetes/client-node';
import type { Part, Service, Wire } from './kinds.ts';
import type { ResourceType } from './types.ts';

// The API stores no empty list.
export type EndpointSlice = Omit<Wire<k8s.V1EndpointSlice>, 'endpoints'> & { endpoints?: Endpoint[] };
export type Endpoint = Partial<Wire<k8s.V1Endpoint>>;
export type Endpoints = Wire<k8s.V1Endpoints>;
export type ServicePort = Part<Service['spec'], 'ports'>;

export const ENDPOINT_SLICES: ResourceType<EndpointSlice> = {
  apiVersion: 'discovery.k8s.io/v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
  namespaced: true,
};
export const ENDPOINTS: ResourceType<Endpoints> = {
  apiVersion: 'v1',
  kind: 'Endpoints',
  plural: 'endpoints',
  namespaced: true,
};

/** The label that ties an EndpointSlice to its Service. */
export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';
export const CLUSTER_DOMAIN = 'cluster.local';

/** Nothing for a headless Service, or an ExternalName. */
export function getClusterIp({ spec }: Service): string | undefined {
  return spec?.clusterIP && spec.clusterIP !== 'None' ? spec.clusterIP : undefined;
}

/** An endpoint that doesn't say counts as ready. */
export function isEndpointReady({ conditions }: Endpoint): boolean {
  return conditions?.ready !== false;
}

/** The Service at which Pods reach the API. */
export const API_SERVICE = { namespace: 'default', name: 'kubernetes', port: 443 };

/** One that has the name and selects Pods is a user's own. */
export function isApiService({ metadata, spec }: Service): boolean {
  const hasName = metadata?.namespace === API_SERVICE.namespace && metadata.name === API_SERVICE.name;
  return hasName && !spec?.selector && getClusterIp({ spec }) !== undefined;
}

/** On Endpoints whose writer keeps their EndpointSlice too. */
export const SKIP_MIRROR_LABEL = 'endpointslice.kubernetes.io/skip-mirror';
