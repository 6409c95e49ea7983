// The step of admission in which nobody can grant a right that they lack.
import { isDeepStrictEqual } from 'node:util';
import { type PolicyRule, RBAC_GROUP, type Role, type RoleBinding } from '../../kube/types/auth.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { isPrivileged } from '../authn/user.ts';
import type { RbacAuthorizer } from '../authz/rbac.ts';
import { type Action, breakDownRule, resourcePath, ruleAllows } from '../authz/rules.ts';
import { forbidden, notFound } from '../errors.ts';
import type { AdmissionPlugin, AdmissionRequest } from '../registry/admission-plugin.ts';

/** A rule's lists multiply, so a small role could keep the daemon busy for hours. */
const MAX_ACTIONS = 20_000;

const FULL_AUTHORITY: PolicyRule[] = [
  { verbs: ['*'], apiGroups: ['*'], resources: ['*'] },
  { verbs: ['*'], nonResourceURLs: ['*'] },
];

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
  // As with the verb `create`, a rule that lists names says nothing of a new object.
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

function confirmNoEscalation(rbac: RbacAuthorizer, request: AdmissionRequest, granted: readonly PolicyRule[]): void {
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

function uncoveredActions(
  { kind, name }: AdmissionRequest,
  granted: readonly PolicyRule[],
  held: readonly PolicyRule[],
): Action[] {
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

/** One line for each resource, with all its verbs, and one for each verb of a path. */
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

/** Changing only these grants nothing, and an operator must be able to let go of any role. */
function withoutGcFields(object: KubeObject): KubeObject {
  const blanks = { ownerReferences: undefined, finalizers: undefined, managedFields: undefined };
  return { ...object, metadata: { ...object.metadata, ...blanks } };
}
