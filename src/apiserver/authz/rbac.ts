import {
  MASTERS_GROUP,
  type PolicyRule,
  RBAC_GROUP,
  type Role,
  type RoleBinding,
  type Subject,
} from '../../kube/types/auth.ts';
import { CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES } from '../../kube/types/object-key.ts';
import { isPrivileged, serviceAccountUser, type UserInfo } from '../authn/user.ts';
import { forbidden, statusError } from '../errors.ts';
import type { Store } from '../storage/store.ts';

/** A request in the terms of RBAC rules: kube-apiserver's `authorizer.Attributes`. */
export interface Attributes {
  readonly user: UserInfo;
  /** Such as `list` or `deletecollection`. For a path that names no resource, the HTTP method in lower case. */
  readonly verb: string;
  readonly path?: string;
  readonly group?: string;
  readonly resource?: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}

/** A single permission. */
export type Action = Omit<Attributes, 'user' | 'namespace'>;

interface Decision {
  readonly allowed: boolean;
  /** The binding that allows the request or, if it is denied, the bound roles that don't exist. */
  readonly reason?: string;
}

/** A user's permissions in one namespace. */
interface ResolvedRules {
  readonly rules: readonly PolicyRule[];
  /** The roles that the user is bound to but that don't exist. */
  readonly missingRoles: readonly RoleBinding['roleRef'][];
}

interface AppliedBinding {
  readonly binding: RoleBinding;
  readonly subject: Subject;
}

/**
 * Authorizes by the stored roles and bindings. It reads the store directly, so a change takes effect before its
 * response.
 */
export class RbacAuthorizer {
  readonly #store: Store;
  /** An index by namespace, with ClusterRoleBindings under the empty one. It is rebuilt on demand after a change. */
  #bindings: Map<string, RoleBinding[]> | undefined;

  constructor(store: Store) {
    this.#store = store;
    store.subscribe(({ key }) => {
      if (key.resource === ROLE_BINDINGS || key.resource === CLUSTER_ROLE_BINDINGS) this.#bindings = undefined;
    });
  }

  authorize(attributes: Attributes): Decision {
    const { user, namespace = '', name = '' } = attributes;
    if (isPrivileged(user)) return { allowed: true };
    const action = { ...attributes, name };
    const applied = this.#bindingsFor(user, namespace).find(({ binding }) =>
      this.getRole(binding)?.rules?.some((rule) => ruleAllows(rule, action)),
    );
    if (applied) return { allowed: true, reason: `RBAC: allowed by ${describeBinding(applied)}` };
    const errors = resolutionError(this.rulesFor(user, namespace));
    return { allowed: false, reason: errors && `RBAC: ${errors}` };
  }

  /** If `namespace` is empty, only the cluster-wide permissions are returned. */
  rulesFor(user: UserInfo, namespace: string): ResolvedRules {
    const bindings = this.#bindingsFor(user, namespace).map(({ binding }) => binding);
    return {
      rules: bindings.flatMap((binding) => this.getRole(binding)?.rules ?? []),
      missingRoles: bindings.filter((binding) => !this.getRole(binding)).map(({ roleRef }) => roleRef),
    };
  }

  /** All the roles that a user is bound to, in the form that policies match on. A Role is `NAMESPACE:NAME`. */
  rolesOf(user: UserInfo): { roles: string[]; clusterRoles: string[] } {
    const bound = [...this.#index().values()].flat().filter((binding) => findSubject(binding, user));
    const roles = new Set<string>();
    const clusterRoles = new Set(user.groups.includes(MASTERS_GROUP) ? ['cluster-admin'] : []);
    for (const { metadata, roleRef } of bound) {
      if (roleRef.kind === 'Role') roles.add(`${metadata?.namespace}:${roleRef.name}`);
      else clusterRoles.add(roleRef.name);
    }
    return { roles: [...roles], clusterRoles: [...clusterRoles] };
  }

  getRole({ metadata, roleRef: { kind, name } }: RoleBinding): Role | undefined {
    const [resource, namespace = ''] = kind === 'Role' ? [ROLES, metadata?.namespace] : [CLUSTER_ROLES];
    return this.#store.get({ resource, namespace, name })?.object;
  }

  #bindingsFor(user: UserInfo, namespace: string): AppliedBinding[] {
    const bindings = [...new Set(['', namespace])].flatMap((scope) => this.#index().get(scope) ?? []);
    return bindings.flatMap((binding) => {
      const subject = findSubject(binding, user);
      return subject ? [{ binding, subject }] : [];
    });
  }

  #index(): Map<string, RoleBinding[]> {
    if (this.#bindings) return this.#bindings;
    const index = new Map<string, RoleBinding[]>();
    for (const { key, object } of [CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS].flatMap((name) => this.#store.list(name))) {
      const bindings = index.get(key.namespace) ?? [];
      bindings.push(object as RoleBinding);
      index.set(key.namespace, bindings);
    }
    return (this.#bindings = index);
  }
}

/** Describes the missing roles, if any, in the format of Kubernetes' aggregate errors. */
export function resolutionError({ missingRoles }: ResolvedRules): string | undefined {
  const messages = missingRoles.map(({ kind, name }) => `${kind.toLowerCase()}.${RBAC_GROUP} "${name}" not found`);
  const errors = [...new Set(messages)];
  return errors.length > 1 ? `[${errors.join(', ')}]` : errors[0];
}

function findSubject({ metadata, subjects = [] }: RoleBinding, user: UserInfo): Subject | undefined {
  return subjects.find(({ kind, name, namespace = metadata?.namespace }) => {
    if (kind === 'User') return name === user.name;
    if (kind === 'Group') return user.groups.includes(name);
    return namespace !== undefined && serviceAccountUser({ namespace, name }).name === user.name;
  });
}

function describeBinding({ binding: { kind, metadata = {}, roleRef }, subject }: AppliedBinding): string {
  const quote = (...parts: (string | undefined)[]): string => JSON.stringify(parts.filter(Boolean).join('/'));
  const subjectNamespace = subject.kind === 'ServiceAccount' ? (subject.namespace ?? metadata.namespace) : undefined;
  const role = `${roleRef.kind} ${quote(roleRef.name)}`;
  return `${kind} ${quote(metadata.name, metadata.namespace)} of ${role} to ${subject.kind} ${quote(subject.name, subjectNamespace)}`;
}

/** Throws a 403 with kube-apiserver's message unless the request is allowed. */
export function assertAuthorized(rbac: RbacAuthorizer, attributes: Attributes): void {
  const { allowed, reason } = rbac.authorize(attributes);
  if (allowed) return;
  const { user, verb, path, group = '', resource, namespace, name = '' } = attributes;
  const cannot = `User ${JSON.stringify(user.name)} cannot ${verb}`;
  const because = reason ? `: ${reason}` : '';
  if (resource === undefined) throw statusError(403, 'Forbidden', `forbidden: ${cannot} path "${path}"${because}`, {});
  const what = `resource "${resourcePath(attributes)}" in API group "${group}"`;
  const where = namespace ? `in the namespace "${namespace}"` : 'at the cluster scope';
  throw forbidden({ group, plural: resource }, name, `${cannot} ${what} ${where}${because}`);
}

export function ruleAllows(rule: PolicyRule, action: Action): boolean {
  const { verb, path = '', group = '', resource, subresource, name } = action;
  const { verbs, apiGroups = [], resources = [], resourceNames = [], nonResourceURLs = [] } = rule;
  if (!includesOrWildcard(verbs, verb)) return false;
  if (resource === undefined) {
    return nonResourceURLs.some((url) => url === path || (url.endsWith('*') && path.startsWith(trimWildcards(url))));
  }
  const isListed = subresource
    ? includesOrWildcard(resources, `${resource}/${subresource}`) || resources.includes(`*/${subresource}`)
    : includesOrWildcard(resources, resource);
  const isNamed = resourceNames.length === 0 || (name !== undefined && resourceNames.includes(name));
  return includesOrWildcard(apiGroups, group) && isListed && isNamed;
}

/** Splits a rule into single permissions. A wildcard isn't expanded, so only another wildcard covers it. */
export function* breakDownRule(rule: PolicyRule): Generator<Action> {
  const { verbs, apiGroups = [], resources = [], resourceNames = [], nonResourceURLs = [] } = rule;
  for (const verb of verbs) {
    for (const path of nonResourceURLs) yield { verb, path };
    for (const group of apiGroups) {
      for (const [, resource, subresource] of resources.map((both) => /^(.*?)(?:\/(.+))?$/s.exec(both) ?? [])) {
        for (const name of resourceNames.length > 0 ? resourceNames : [undefined]) {
          yield { verb, group, resource, subresource, name };
        }
      }
    }
  }
}

/** Returns the resource as a rule names it, such as `pods` or `pods/log`. */
export function resourcePath({ resource = '', subresource }: Action): string {
  return subresource ? `${resource}/${subresource}` : resource;
}

function includesOrWildcard(list: readonly string[], wanted: string): boolean {
  return list.includes('*') || list.includes(wanted);
}

function trimWildcards(url: string): string {
  let end = url.length;
  while (url[end - 1] === '*') end--;
  return url.slice(0, end);
}
