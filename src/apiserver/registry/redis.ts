import { redisDefinition } from '../../addons/redis/api/definition.ts';
import { findNoEffectFields } from '../../addons/redis/api/no-effect-fields.ts';
import type { RedisCluster } from '../../addons/redis/api/types.ts';
import { redisResources } from '../../kube/machinery/schema/catalog.ts';
import type { Kinds } from './kinds.ts';
import { customResourceStrategy } from './strategies/custom-resource.ts';

/** Serves RedisEnterpriseClusters with no CRD, as the daemon has their operator built in. */
export function serveRedisKind(kinds: Kinds): void {
  for (const version of redisDefinition().spec.versions) {
    for (const resource of redisResources().filter((each) => each.version === version.name)) {
      kinds.add(resource, { ...customResourceStrategy(resource, version), warnings });
    }
  }
}

function warnings({ spec }: RedisCluster): string[] {
  return findNoEffectFields(spec, { oneMachine: true }).map(
    ({ field, reason }) => `${field.name}: has no effect: ${reason}`,
  );
}
