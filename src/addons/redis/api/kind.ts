import type { AddonKind } from '../../../kube/machinery/schema/catalog.ts';
import { REDIS_GROUP, REDIS_KIND, redisDefinition } from './definition.ts';
import { findNoEffectFields } from './no-effect-fields.ts';
import type { RedisCluster } from './types.ts';

/** Registers RedisEnterpriseCluster with `lxpod check`, `lxpod apply`, the library and the API server. */
export const REDIS_CLUSTER_KIND: AddonKind = {
  group: REDIS_GROUP,
  kind: REDIS_KIND,
  crd: redisDefinition,
  podAnnotationKeys: ['podAnnotations', 'redisEnterprisePodAnnotations'],
  findNoEffectFields: ({ spec }: RedisCluster, options) => findNoEffectFields(spec, options),
};
