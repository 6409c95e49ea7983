// Rules for the most common mistakes in kinds that are otherwise validated only against their schema.
import type * as k8s from '@kubernetes/client-node';
import type { Field } from '../../machinery/field.ts';
import { dnsSubdomain, pathSegmentName } from '../../machinery/formats.ts';
import { RBAC_GROUP } from '../../types/auth.ts';
import type { Wire } from '../../types/meta.ts';
import { validateIntOrPercent } from './apps.ts';
import { firstDifference } from './immutable.ts';
import { validateLabelSelector } from './metadata.ts';

export function validateDisruptionBudget(budget: Field<Wire<k8s.V1PodDisruptionBudget>>): void {
  const spec = budget.at('spec');
  if (spec.get('minAvailable') && spec.get('maxUnavailable'))
    spec.invalid('minAvailable and maxUnavailable cannot be both set');
  for (const key of ['minAvailable', 'maxUnavailable'] as const) validateIntOrPercent(spec.at(key), { upTo100: true });
  validateLabelSelector(spec.at('selector'));
}

export function validateRole(role: Field<Wire<k8s.V1Role>>): void {
  for (const rule of role.list('rules')) {
    const { apiGroups, resources, resourceNames } = rule.value;
    const urls = rule.get('nonResourceURLs');
    if (!urls) for (const key of ['apiGroups', 'resources'] as const) rule.at(key).require();
    else if (role.value.kind === 'Role') urls.invalid('namespaced rules cannot apply to non-resource URLs');
    else if (apiGroups ?? resources ?? resourceNames)
      urls.invalid('a rule cannot apply to both resources and non-resource URLs');
  }
}

export function validateRoleBinding(binding: Field<Wire<k8s.V1RoleBinding>>): void {
  const clusterWide = binding.value.kind === 'ClusterRoleBinding';
  const role = binding.at('roleRef');
  role.at('apiGroup').oneOf([RBAC_GROUP]);
  if (role.value.kind) role.at('kind').oneOf(clusterWide ? ['ClusterRole'] : ['Role', 'ClusterRole']);
  role.at('name').match(pathSegmentName);
  for (const subject of binding.list('subjects')) {
    const { kind, name } = subject.value;
    if (!kind || !subject.at('kind').oneOf(['ServiceAccount', 'User', 'Group'])) continue;
    subject.at('apiGroup').oneOf([kind === 'ServiceAccount' ? '' : RBAC_GROUP]);
    if (kind !== 'ServiceAccount') continue;
    if (name) subject.at('name').match(dnsSubdomain);
    if (clusterWide) subject.at('namespace').require();
  }
}

export function validateRoleBindingUpdate(binding: Field<{ roleRef: unknown }>, old: { roleRef: unknown }): void {
  if (firstDifference(binding.value.roleRef, old.roleRef)) binding.at('roleRef').invalid('cannot change roleRef');
}
