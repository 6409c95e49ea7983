import { isDeepStrictEqual } from 'node:util';
import { matchesLabels, toRequirements } from '../../../kube/machinery/selector.ts';
import type { PolicyRule, Role, RoleBinding } from '../../../kube/types/auth.ts';
import {
  AUTO_UPDATE,
  DEFAULT_CLUSTER_ROLE_BINDINGS,
  DEFAULT_CLUSTER_ROLES,
  DEFAULT_ROLES,
} from '../../authz/bootstrap-policy.ts';
import { CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLES } from '../../authz/rbac.ts';
import type { ObjectKey } from '../../storage/history.ts';
import type { Store } from '../../storage/store.ts';
import type { Chore, Repair } from './upkeep.ts';

/** Only at the start, as in Kubernetes: whoever changes a default role means it. */
export const DEFAULT_RIGHTS: Chore = {
  concerns: () => false,
  plan: (store) => [
    ...DEFAULT_CLUSTER_ROLES.flatMap((role) => restored(store, { resource: CLUSTER_ROLES, namespace: '' }, role)),
    ...DEFAULT_ROLES.flatMap((role) => restored(store, { resource: ROLES, namespace: 'kube-system' }, role)),
    ...DEFAULT_CLUSTER_ROLE_BINDINGS.flatMap((each) =>
      restored(store, { resource: CLUSTER_ROLE_BINDINGS, namespace: '' }, each),
    ),
  ],
};

type RoleOrBinding = Role & Partial<RoleBinding>;

function restored(store: Store, place: Omit<ObjectKey, 'name'>, wanted: RoleOrBinding): Repair[] {
  const key = { ...place, name: wanted.metadata?.name ?? '' };
  const stored: RoleOrBinding | undefined = store.get(key)?.object;
  if (!stored) return [{ key, object: wanted }];
  if (stored.metadata?.annotations?.[AUTO_UPDATE] !== 'true') return [];
  const list = wanted.roleRef ? 'subjects' : 'rules';
  const present: readonly object[] = stored[list] ?? [];
  const lost = [...(wanted[list] ?? [])].filter((item) => !present.some((each) => isDeepStrictEqual(each, item)));
  return lost.length > 0 ? [{ key, object: { ...stored, [list]: [...present, ...lost] } }] : [];
}

/** Gives each ClusterRole with an `aggregationRule` the rules of those that it selects. */
export const AGGREGATION: Chore = {
  concerns: ({ key }) => key.resource === CLUSTER_ROLES,
  plan(store) {
    const entries = store.list(CLUSTER_ROLES);
    const roles = entries.map(({ object }): Role => object);
    return entries.flatMap(({ key, object }) => {
      const role: Role = object;
      if (!role.aggregationRule) return [];
      const all = rulesOf(role, roles, new Set());
      const rules = [...new Map(all.map((rule) => [JSON.stringify(rule), rule])).values()];
      return isDeepStrictEqual(rules, role.rules ?? []) ? [] : [{ key, object: { ...role, rules } }];
    });
  },
};

/** From the roles that have rules of their own, so that roles which select each other keep no rule alive. */
function rulesOf(role: Role, roles: readonly Role[], seen: Set<Role>): PolicyRule[] {
  if (seen.has(role)) return [];
  seen.add(role);
  if (!role.aggregationRule) return role.rules ?? [];
  return (role.aggregationRule.clusterRoleSelectors ?? [])
    .map(toRequirements)
    .flatMap((selector) => roles.filter(({ metadata }) => matchesLabels(selector, metadata?.labels)))
    .flatMap((part) => rulesOf(part, roles, seen));
}
