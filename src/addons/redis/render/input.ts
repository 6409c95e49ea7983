// The input of rendering, and the labels and metadata that all of a cluster's objects share.
import type { ObjectMeta } from '../../../kube/types/meta.ts';
import { CLUSTER_LABEL } from '../api/names.ts';
import { isOperatorKey } from '../api/no-effect-fields.ts';
import type { RedisCluster, RedisSpec } from '../api/types.ts';

const DEFAULT_IMAGE = 'valkey/valkey:9';

/** The environment that a cluster is rendered for. */
export interface Target {
  /** Whether all nodes must fit on one small host. */
  readonly oneMachine: boolean;
  readonly clusterDomain: string;
}

/** Everything that rendering depends on. */
export interface RenderInput extends Target {
  readonly name: string;
  readonly namespace: string;
  readonly spec: RedisSpec;
  /** The image to use if the spec names none. An existing cluster may stay on an earlier operator's default. */
  readonly defaultImage: string;
}

export function toRenderInput(cluster: RedisCluster, target: Target, defaultImage = DEFAULT_IMAGE): RenderInput {
  const { name = '', namespace = 'default' } = cluster.metadata ?? {};
  return { ...target, name, namespace, spec: cluster.spec, defaultImage };
}

function clusterLabels(name: string): Record<string, string> {
  return { app: 'redis-enterprise', [CLUSTER_LABEL]: name };
}

export function nodeLabels(name: string): Record<string, string> {
  return { ...clusterLabels(name), 'redis.io/role': 'node' };
}

export function withoutOperatorKeys(map: Record<string, string> = {}, { areLabels = false } = {}): typeof map {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !isOperatorKey(key, areLabels)));
}

export function labelsOf({ name, spec }: RenderInput): Record<string, string> {
  return { ...withoutOperatorKeys(spec.extraLabels, { areLabels: true }), ...clusterLabels(name) };
}

export function metadataOf(input: RenderInput, name: string, annotations?: Record<string, string>): ObjectMeta {
  return { name, namespace: input.namespace, labels: labelsOf(input), annotations };
}

export function ipFamilyOf(spec: RedisSpec): 'IPv4' | 'IPv6' | undefined {
  return spec.enforceIPv4 ? 'IPv4' : spec.redisEnterpriseIPFamily;
}

export function isPersistent(spec: RedisSpec): boolean {
  return spec.persistentSpec?.enabled !== false;
}
