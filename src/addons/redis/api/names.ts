// What the manifest's objects, the Pods' script and the operator must agree on.
import type * as k8s from '@kubernetes/client-node';
import type { ResourceType, Wire } from '../../../kube/types/meta.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import { REDIS_GROUP, REDIS_KIND, REDIS_PLURAL } from './definition.ts';
import type { RedisCluster } from './types.ts';

export { INTERNAL_USER } from './schema.ts';

export type Lease = Wire<k8s.V1Lease>;
export type StoredCluster = Stored<RedisCluster>;

export function namespacedType<T>(
  apiVersion: string,
  kind: string,
  plural = `${kind.toLowerCase()}s`,
): ResourceType<T> {
  return { apiVersion, kind, plural, namespaced: true };
}

export const CLUSTERS = namespacedType<RedisCluster>(`${REDIS_GROUP}/v1`, REDIS_KIND, REDIS_PLURAL);
export const LEASES = namespacedType<Lease>('coordination.k8s.io/v1', 'Lease');

/** The nodes reach each other on these two. */
export const SERVER_PORT = 6379;
export const SENTINEL_PORT = 8001;
/** Clients come here if they use TLS and the nodes don't, or the other way round. */
export const ALTERNATE_CLIENT_PORT = 6380;

export const CLUSTER_LABEL = 'redis.io/cluster';
export const PRIMARY_LABEL = 'redis.io/role-master';

/** On an object: what the operator last set in it. */
export const LAST_APPLIED_ANNOTATION = 'redis.lxpod.io/applied';
/** On a Pod: who uses TLS there, as `clients`, `nodes` or `clients,nodes`. */
export const TLS_ANNOTATION = 'redis.lxpod.io/tls';
/** On a Pod: it was there when a recovery began, and so is to restart. */
export const BEFORE_RECOVERY_ANNOTATION = 'redis.lxpod.io/before-recovery';
/** On the StatefulSet: the size that was last asked of its claims, and the image that it was given by default. */
export const VOLUME_SIZE_ANNOTATION = 'redis.lxpod.io/volume-size';
export const DEFAULT_IMAGE_ANNOTATION = 'redis.lxpod.io/default-image';
/** On the StatefulSet: the record of `plan/leadership.ts`. */
export const LEADERSHIP_ANNOTATION = 'redis.lxpod.io/leadership';

export const SERVER_CONTAINER = 'redis-enterprise-node';
export const DATA_VOLUME = 'redis-enterprise-storage';
export const TLS_DIRECTORY = '/opt/lxpod/tls';

/** The only user of lxpod's that may change a server's role. Sentinel and the replicas log in as `INTERNAL_USER`. */
export const OPERATOR_USER = 'lxpod-internal-operator';
/** The address that a detached server follows. */
export const DETACHED_ADDRESS = ['127.0.0.1', 0] as const;

/** How long a primary may be silent before it counts as down. */
export const DOWN_AFTER_MS = 3000;

export const internalSecretName = (cluster: string): string => `${cluster}-internal`;
export const tlsSecretName = (cluster: string): string => `${cluster}-internal-tls`;
export const nodesServiceName = (cluster: string): string => `${cluster}-nodes`;

export function serviceHost(service: string, namespace: string, clusterDomain: string): string {
  return `${service}.${namespace}.svc.${clusterDomain}`;
}

export function majorityOf(nodes: number): number {
  return Math.floor(nodes / 2) + 1;
}
