import type * as k8s from '@kubernetes/client-node';
import { clusterScopedType, findTrueCondition, type KubeObject, type Wire } from './meta.ts';

export type ApiService = Wire<k8s.V1APIService>;
export type ApiServiceSpec = NonNullable<ApiService['spec']>;
export type ApiResourceList = Wire<k8s.V1APIResourceList>;

/** An APIService that hands its group version to an extension server. */
export type RemoteApiService = ApiService & {
  spec: { group: string; version: string; service: { namespace: string; name: string } };
};

export const API_SERVICES = clusterScopedType<ApiService>('apiregistration.k8s.io/v1', 'APIService');
/** The resource's name in the store. */
export const API_SERVICES_RESOURCE = 'apiservices.apiregistration.k8s.io';

/** Marks the APIServices that the daemon keeps for the group versions that it serves itself. */
export const AUTO_MANAGED_LABEL = 'kube-aggregator.kubernetes.io/automanaged';

/** Tells an extension server which certificates and headers to trust. */
export const AUTHENTICATION_CONFIG_MAP = { namespace: 'kube-system', name: 'extension-apiserver-authentication' };

export const LOCAL_CONDITION = {
  type: 'Available',
  status: 'True',
  reason: 'Local',
  message: 'Local APIServices are always available',
};

export function apiServiceName({ group = '', version = '' }: { group?: string; version?: string }): string {
  return `${version}.${group}`;
}

/** False also for an invalid APIService, which an earlier release may have stored. */
export function isRemote(object: KubeObject): object is RemoteApiService {
  const { metadata, spec } = object as ApiService;
  return (
    Boolean(spec?.group && spec.service?.namespace && spec.service.name) &&
    metadata?.name === apiServiceName(spec ?? {})
  );
}

/** Whether the daemon made this APIService, and no user has pointed it at a Service since. */
export function isAutoManaged({ metadata, spec }: ApiService): boolean {
  return metadata?.labels?.[AUTO_MANAGED_LABEL] !== undefined && !spec?.service;
}

export function isAvailable(apiService: ApiService): boolean {
  return findTrueCondition(apiService, 'Available') !== undefined;
}
