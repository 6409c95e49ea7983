// The names, ports, labels and annotations that the rendered objects, the Pod's script and the operator share.
import type * as k8s from '@kubernetes/client-node';
import { namespacedType, type Stored, type Wire } from '../../../kube/types/meta.ts';
import { REDIS_GROUP, REDIS_KIND } from './kind.ts';
import type { RedisCluster } from './types.ts';

export { INTERNAL_USER } from './schema.ts';

export type Lease = Wire<k8s.V1Lease>;
export type StoredCluster = Stored<RedisCluster>;

export const CLUSTERS = namespacedType<RedisCluster>(`${REDIS_GROUP}/v1`, REDIS_KIND);
export const LEASES = namespacedType<Lease>('coordination.k8s.io/v1', 'Lease');

/** The nodes reach each other on these two ports. */
export const SERVER_PORT = 6379;
export const SENTINEL_PORT = 8001;
/** The clients' port if they use TLS and the nodes don't, or the other way round. */
export const ALTERNATE_CLIENT_PORT = 6380;

export const CLUSTER_LABEL = 'redis.io/cluster';
export const PRIMARY_LABEL = 'redis.io/role-master';

/** On each rendered object: the fields that the operator last applied. */
export const APPLIED_ANNOTATION = 'redis.lxpod.io/applied';
/** On a Pod: which connections use TLS, as `clients`, `nodes` or `clients,nodes`. */
export const TLS_ANNOTATION = 'redis.lxpod.io/tls';
/** On a Pod: it existed when a recovery began, so it must be restarted. */
export const BEFORE_RECOVERY_ANNOTATION = 'redis.lxpod.io/before-recovery';
/** On the StatefulSet: the size that was last requested for its PVCs. */
export const VOLUME_SIZE_ANNOTATION = 'redis.lxpod.io/volume-size';
/** On the StatefulSet: the default image of the operator that rendered it. */
export const DEFAULT_IMAGE_ANNOTATION = 'redis.lxpod.io/default-image';
/** On the StatefulSet: the leadership record of plan/leadership.ts. */
export const LEADERSHIP_ANNOTATION = 'redis.lxpod.io/leadership';

export const SERVER_CONTAINER = 'redis-enterprise-node';
export const DATA_VOLUME = 'redis-enterprise-storage';
export const TLS_DIRECTORY = '/opt/lxpod/tls';

/** The only internal user that may change a server's role. Sentinel and the replicas log in as `INTERNAL_USER`. */
export const OPERATOR_USER = 'lxpod-internal-operator';
/** A detached server is a replica of this address, where nothing listens. */
export const DETACHED_ADDRESS = ['127.0.0.1', 0] as const;

/** How long a primary may be unreachable before it counts as down. */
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
