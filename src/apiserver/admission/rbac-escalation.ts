import { isDeepStrictEqual } from 'node:util';
import { type PolicyRule, RBAC_GROUP, type Role, type RoleBinding } from '../../kube/types/auth.ts';
import { type KubeObject, withMetadata } from '../../kube/types/meta.ts';
import { isPrivileged } from '../authn/user.ts';
import { type Action, breakDownRule, type RbacAuthorizer, resourcePath, ruleAllows } from '../authz/rbac.ts';
import { forbidden, notFound } from '../errors.ts';
import type { AdmissionPlugin, AdmissionRequest } from '../registry/admission.ts';

type Rules = readonly PolicyRule[];

/** A rule grants the product of its lists, so checking even a small role could take hours without this limit. */
const MAX_ACTIONS = 20_000;

const FULL_AUTHORITY: Rules = [
  { verbs: ['*'], apiGroups: ['*'], resources: ['*'] },
  { verbs: ['*'], nonResourceURLs: ['*'] },
];

/**
 * Rejects a role or a binding that grants a permission which the user doesn't hold, unless the user has the verb
 * `escalate` or `bind`. kube-apiserver does this in its RBAC registry.
 */
export function rbacEscalation(rbac: RbacAuthorizer): AdmissionPlugin {
  return {
    validate(request) {
      const { kind, user, object, old } = request;
      if (!object || kind.group !== RBAC_GROUP || isPrivileged(user)) return;
      if (old && isDeepStrictEqual(withoutGcFields(object), withoutGcFields(old))) return;
      if (kind.kind.endsWith('Binding')) checkBinding(rbac, request, object as RoleBinding);
      else checkRole(rbac, request, object);
    },
  };
}

function checkRole(rbac: RbacAuthorizer, request: AdmissionRequest, role: Role): void {
  const { kind, namespace, name, user, old } = request;
  // As with the verb `create`, a rule with `resourceNames` doesn't apply to a new object.
  const attributes = { user, verb: 'escalate', group: RBAC_GROUP, resource: kind.plural, namespace, name: old && name };
  if (rbac.authorize(attributes).allowed) return;
  confirmNoEscalation(rbac, request, role.rules ?? []);
  if (!role.aggregationRule && !(old as Role | undefined)?.aggregationRule) return;
  if (uncoveredActions(request, FULL_AUTHORITY, rbac.rulesFor(user, namespace).rules).length > 0) {
    throw forbidden(kind, name, 'must have cluster-admin privileges to use the aggregationRule');
  }
}

function checkBinding(rbac: RbacAuthorizer, request: AdmissionRequest, binding: RoleBinding): void {
  const { kind, namespace, user } = request;
  const { name } = binding.roleRef;
  const resource = `${binding.roleRef.kind.toLowerCase()}s`;
  if (rbac.authorize({ user, verb: 'bind', group: RBAC_GROUP, resource, namespace, name }).allowed) return;
  const role = rbac.getRole(binding);
  if (!role) throw notFound(kind, name);
  confirmNoEscalation(rbac, request, role.rules ?? []);
}

function confirmNoEscalation(rbac: RbacAuthorizer, request: AdmissionRequest, granted: Rules): void {
  const { kind, namespace, name, user } = request;
  const resolved = rbac.rulesFor(user, namespace);
  const missing = uncoveredActions(request, granted, resolved.rules);
  if (missing.length === 0) return;
  const who = `user ${JSON.stringify(user.name)} (groups=${formatList(user.groups)})`;
  const errors = resolved.missingRoles.map((role) => notFound(kind, role.name).message);
  const unresolved = errors.length > 0 ? `; resolution errors: [${errors.join(' ')}]` : '';
  const reason = `${who} is attempting to grant RBAC permissions not currently held:\n${formatActions(missing)}${unresolved}`;
  throw forbidden(kind, name, reason);
}

function uncoveredActions({ kind, name }: AdmissionRequest, granted: Rules, held: Rules): Action[] {
  const missing: Action[] = [];
  let count = 0;
  for (const rule of granted) {
    for (const action of breakDownRule(rule)) {
      if (++count > MAX_ACTIONS) {
        throw forbidden(kind, name, `granting more than ${MAX_ACTIONS} rights at once takes the verb escalate or bind`);
      }
      if (!held.some((each) => ruleAllows(each, action))) missing.push(action);
    }
  }
  return missing;
}

/** Formats permissions as kube-apiserver does: one line for each resource, and one for each verb of a path. */
function formatActions(actions: readonly Action[]): string {
  const verbs = new Map<string, Set<string>>();
  const lines = new Set<string>();
  for (const action of actions) {
    const { verb, path, group = '', name } = action;
    const names = name === undefined ? '' : `, ResourceNames:${formatList([name])}`;
    const target = `APIGroups:${formatList([group])}, Resources:${formatList([resourcePath(action)])}${names}`;
    if (path === undefined) verbs.set(target, (verbs.get(target) ?? new Set<string>()).add(verb));
    else lines.add(`{NonResourceURLs:${formatList([path])}, Verbs:${formatList([verb])}}`);
  }
  for (const [target, all] of verbs) lines.add(`{${target}, Verbs:${formatList([...all])}}`);
  return [...lines].sort().join('\n');
}

function formatList(words: readonly string[]): string {
  return `[${words.map((word) => JSON.stringify(word)).join(' ')}]`;
}

/**
 * An update of only these fields grants nothing, and an operator must be able to remove its finalizer from any role.
 */
function withoutGcFields(object: KubeObject): KubeObject {
  return withMetadata(object, { ownerReferences: undefined, finalizers: undefined, managedFields: undefined });
}
