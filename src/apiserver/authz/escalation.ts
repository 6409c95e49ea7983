// The step of admission in which nobody can grant a right that they lack.
import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../../kube/manifest/kinds.ts';
import { type Binding, RBAC_GROUP, type Role, type Rule } from '../../kube/types/access.ts';
import type { AdmissionPlugin, AdmissionRequest } from '../admission/plugin.ts';
import { forbidden, notFound } from '../refusals.ts';
import type { Rbac } from './rbac.ts';
import { type Action, actionsOf, allows, resourcePath } from './rules.ts';
import { isRoot } from './users.ts';

/** A rule's lists multiply, so a small role could keep the daemon busy for hours. */
const MAX_ACTIONS = 20_000;

const EVERYTHING: Rule[] = [
  { verbs: ['*'], apiGroups: ['*'], resources: ['*'] },
  { verbs: ['*'], nonResourceURLs: ['*'] },
];

export function preventEscalation(rbac: Rbac): AdmissionPlugin {
  return {
    validate(request) {
      const { kind, user, object, old } = request;
      if (!object || kind.group !== RBAC_GROUP || isRoot(user)) return;
      if (old && isDeepStrictEqual(withoutOwners(object), withoutOwners(old))) return;
      if (kind.kind.endsWith('Binding')) checkBinding(rbac, request, object as Binding);
      else checkRole(rbac, request, object);
    },
  };
}

function checkRole(rbac: Rbac, request: AdmissionRequest, role: Role): void {
  const { kind, namespace, name, user, old } = request;
  // As with the verb `create`, a rule that lists names says nothing of a new object.
  const asked = { user, verb: 'escalate', group: RBAC_GROUP, resource: kind.plural, namespace, name: old && name };
  if (rbac.decide(asked).allowed) return;
  checkHeld(rbac, request, role.rules ?? []);
  if (!role.aggregationRule && !(old as Role | undefined)?.aggregationRule) return;
  if (notHeld(request, EVERYTHING, rbac.rightsOf(user, namespace).rules).length > 0) {
    throw forbidden(kind, name, 'must have cluster-admin privileges to use the aggregationRule');
  }
}

function checkBinding(rbac: Rbac, request: AdmissionRequest, binding: Binding): void {
  const { kind, namespace, user } = request;
  const { name } = binding.roleRef;
  const resource = `${binding.roleRef.kind.toLowerCase()}s`;
  if (rbac.decide({ user, verb: 'bind', group: RBAC_GROUP, resource, namespace, name }).allowed) return;
  const role = rbac.roleOf(binding);
  if (!role) throw notFound(kind, name);
  checkHeld(rbac, request, role.rules ?? []);
}

function checkHeld(rbac: Rbac, request: AdmissionRequest, granted: readonly Rule[]): void {
  const { kind, namespace, name, user } = request;
  const rights = rbac.rightsOf(user, namespace);
  const missing = notHeld(request, granted, rights.rules);
  if (missing.length === 0) return;
  const who = `user ${JSON.stringify(user.name)} (groups=${quoted(user.groups)})`;
  const errors = rights.missing.map((role) => notFound(kind, role.name).message);
  const unresolved = errors.length > 0 ? `; resolution errors: [${errors.join(' ')}]` : '';
  const why = `${who} is attempting to grant RBAC permissions not currently held:\n${describe(missing)}${unresolved}`;
  throw forbidden(kind, name, why);
}

function notHeld({ kind, name }: AdmissionRequest, granted: readonly Rule[], held: readonly Rule[]): Action[] {
  const missing: Action[] = [];
  let count = 0;
  for (const rule of granted) {
    for (const action of actionsOf(rule)) {
      if (++count > MAX_ACTIONS) {
        throw forbidden(kind, name, `granting more than ${MAX_ACTIONS} rights at once takes the verb escalate or bind`);
      }
      if (!held.some((each) => allows(each, action))) missing.push(action);
    }
  }
  return missing;
}

/** One line for each resource, with all its verbs, and one for each verb of a path. */
function describe(actions: readonly Action[]): string {
  const verbs = new Map<string, Set<string>>();
  const lines = new Set<string>();
  for (const action of actions) {
    const { verb, path, group = '', name } = action;
    const names = name === undefined ? '' : `, ResourceNames:${quoted([name])}`;
    const target = `APIGroups:${quoted([group])}, Resources:${quoted([resourcePath(action)])}${names}`;
    if (path === undefined) verbs.set(target, (verbs.get(target) ?? new Set<string>()).add(verb));
    else lines.add(`{NonResourceURLs:${quoted([path])}, Verbs:${quoted([verb])}}`);
  }
  for (const [target, all] of verbs) lines.add(`{${target}, Verbs:${quoted([...all])}}`);
  return [...lines].sort().join('\n');
}

function quoted(words: readonly string[]): string {
  return `[${words.map((word) => JSON.stringify(word)).join(' ')}]`;
}

/** Changing only these grants nothing, and an operator must be able to let go of any role. */
function withoutOwners(object: KubeObject): KubeObject {
  const blanks = { ownerReferences: undefined, finalizers: undefined, managedFields: undefined };
  return { ...object, metadata: { ...object.metadata, ...blanks } };
}
