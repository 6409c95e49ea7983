import { isDeepStrictEqual } from 'node:util';
import { settleAll } from '../../base/concurrency.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import type { PolicyRule, Role } from '../../kube/types/auth.ts';
import { omitEmpty } from '../../kube/types/meta.ts';
import { CLUSTER_ROLES } from '../../kube/types/object-key.ts';

/**
 * Gives each ClusterRole with an `aggregationRule` the rules of the ClusterRoles that it selects. A write of a ClusterRole
 * is answered only after this is done, so a withdrawn permission is never still in effect.
 */
export async function startClusterRoleAggregation(manager: Manager, { loopback }: LoopbackOptions): Promise<void> {
  const client = loopback.withoutPolicies();
  const { queue } = manager
    .controller({ subject: 'aggregated ClusterRoles', reconcile: () => reconcile(client) })
    .watches(client.source(CLUSTER_ROLES), () => [SINGLETON_KEY]);
  client.delayResponses([CLUSTER_ROLES], queue);
  await queue.idle();
}

async function reconcile(client: LoopbackClient): Promise<void> {
  // Sorted, so that the aggregated rules keep their order across restarts.
  const items = client.list(CLUSTER_ROLES).sort((a, b) => (a.key.name < b.key.name ? -1 : 1));
  const roles = items.map(({ object }): Role => object);
  const updates = items.map(async (item) => {
    const role: Role = item.object;
    if (!role.aggregationRule) return;
    const collected = collectRules(role, roles, new Set());
    const rules = [...new Map(collected.map((rule) => [JSON.stringify(rule), rule])).values()];
    if (isDeepStrictEqual(rules, role.rules ?? [])) return;
    await client.update(item, (): Role => ({ ...role, rules: omitEmpty(rules) }));
  });
  await settleAll(...updates);
}

/** Takes rules only from roles that aren't aggregated. Otherwise, roles that select each other would keep a removed rule. */
function collectRules(role: Role, roles: readonly Role[], visited: Set<Role>): PolicyRule[] {
  if (visited.has(role)) return [];
  visited.add(role);
  if (!role.aggregationRule) return role.rules ?? [];
  return (role.aggregationRule.clusterRoleSelectors ?? [])
    .map(toRequirements)
    .flatMap((selector) => roles.filter(({ metadata }) => matchesLabels(selector, metadata?.labels)))
    .flatMap((selected) => collectRules(selected, roles, visited));
}
