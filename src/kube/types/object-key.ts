import { RBAC_GROUP } from './auth.ts';
import type { KubeObject } from './meta.ts';

/** Identifies an object among all that the local API stores, in whichever version it is read. */
export interface ObjectKey {
  /** The plural and the group, such as `pods` or `deployments.apps`. */
  readonly resource: string;
  /** Empty for a cluster-scoped kind. */
  readonly namespace: string;
  readonly name: string;
}

export interface KeyedObject {
  readonly key: ObjectKey;
  readonly object: KubeObject;
}

export const CRDS = 'customresourcedefinitions.apiextensions.k8s.io';
export const DISRUPTION_BUDGETS = 'poddisruptionbudgets.policy';
export const ENDPOINT_SLICES_RESOURCE = 'endpointslices.discovery.k8s.io';
export const LIMIT_RANGES = 'limitranges';
export const QUOTAS = 'resourcequotas';
export const ROLES = `roles.${RBAC_GROUP}`;
export const ROLE_BINDINGS = `rolebindings.${RBAC_GROUP}`;
export const CLUSTER_ROLES = `clusterroles.${RBAC_GROUP}`;
export const CLUSTER_ROLE_BINDINGS = `clusterrolebindings.${RBAC_GROUP}`;

/** Returns `RESOURCE/NAMESPACE/NAME`, under which the object is stored on disk. */
export function storageKey({ resource, namespace, name }: ObjectKey): string {
  return `${resource}/${namespace}/${name}`;
}

export function parseStorageKey(text: string): ObjectKey {
  const [resource = '', namespace = '', name = ''] = text.split('/');
  return { resource, namespace, name };
}

export function namespaceKey(name: string): ObjectKey {
  return { resource: 'namespaces', namespace: '', name };
}

export function serviceAccountKey(namespace: string, name: string): ObjectKey {
  return { resource: 'serviceaccounts', namespace, name };
}

/** The key of the CRD that defines `resource`. A CRD is named after its resource. */
export function crdKey(resource: string): ObjectKey {
  return { resource: CRDS, namespace: '', name: resource };
}
