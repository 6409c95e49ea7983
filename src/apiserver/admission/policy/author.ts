// A namespaced policy acts with the rights of whoever wrote it, so the right to write policies gives no other right.
import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import { isObject } from '../../../base/json.ts';
import type { AnyObject, Attachment, Policy, ResourceType } from '../../../kube/policy/engine/types.ts';
import { restrict, wrapPhases } from '../../../kube/policy/loader/restrict.ts';
import { RBAC_GROUP } from '../../../kube/types/auth.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { isPrivileged, type UserInfo } from '../../authn/user.ts';
import type { RbacAuthorizer } from '../../authz/rbac.ts';
import { resourceName } from '../../errors.ts';
import type { AdmissionPlugin } from '../../registry/admission-plugin.ts';
import { POLICY_RESOURCES } from './kinds.ts';

/** Holds the author's name and groups, as JSON. Only root can write a policy without it. */
const AUTHOR_ANNOTATION = 'lxpod.io/author';

const READ = ['get', 'list'];

/** The user whose rights limit a policy or an exception. One that root wrote has none. */
export function getAuthor({ metadata }: KubeObject): UserInfo | undefined {
  const text = metadata?.namespace && metadata.annotations?.[AUTHOR_ANNOTATION];
  if (!text) return undefined;
  try {
    const { name, groups } = JSON.parse(text) as { name?: unknown; groups?: unknown };
    if (typeof name === 'string' && Array.isArray(groups)) return { name, groups: groups.map(String) };
  } catch {
    // Root has mistyped it. The policy then has no rights, rather than all.
  }
  return { name: text, groups: [] };
}

/** Makes whoever changes what a namespaced policy or an exception does its author. */
export function recordPolicyAuthors(rbac: RbacAuthorizer): AdmissionPlugin {
  const contentOf = (policy: KubeObject & { spec?: unknown }): unknown => [policy.spec, policy.metadata?.annotations];
  return {
    mutate({ kind, user, object, old }) {
      if (!kind.namespaced || !POLICY_RESOURCES.includes(kind.name) || !isObject(object) || isPrivileged(user)) return;
      if (old && isDeepStrictEqual(contentOf(object), contentOf(old))) return;
      // Someone who may put an exception into any namespace gains nothing from one that reaches them all.
      const everywhere = { user, verb: 'create', group: kind.group, resource: kind.plural };
      if (kind.kind === 'PolicyException' && rbac.authorize(everywhere).allowed) return;
      const { metadata }: KubeObject = object;
      const author = JSON.stringify({ name: user.name, groups: user.groups });
      return {
        ...object,
        metadata: { ...metadata, annotations: { ...metadata?.annotations, [AUTHOR_ANNOTATION]: author } },
      };
    },
  };
}

/** Limits what a policy reads and mutates to what its author may now. What it writes, `Effects` sends as the author. */
export function withAuthorsRights(part: Policy | Attachment, rbac: RbacAuthorizer): Policy | Attachment {
  const user = getAuthor(part.source);
  const namespace = part.source.metadata?.namespace;
  if (!user) return part;
  if (part.role === 'attachment') return Object.assign(part, { confinedTo: namespace });

  const isAllowed = (verbs: string[], type: ResourceType, { name, subresource }: Target): boolean => {
    const action = { user, group: type.group, resource: type.plural, subresource, namespace, name };
    return verbs.some((verb) => rbac.authorize({ ...action, verb }).allowed);
  };
  const assertAllowed = (verbs: string[], type: ResourceType, { name, subresource }: Target): void => {
    if (isAllowed(verbs, type, { name, subresource })) return;
    const resource = [resourceName(type), subresource].filter(Boolean).join('/');
    throw new LxpodError('invalid', `its author, ${user.name}, may not ${verbs[0]} ${resource}`);
  };
  const restricted = restrict(part, {
    checkLookup({ apiVersion, plural, name }, { resolver }) {
      const type = resolver.resource(apiVersion, plural);
      if (type) assertAllowed(name ? READ : ['list'], type, { name });
    },
    checkResult({ patched, target }, { request: { operation, resource, subresource, name } }) {
      const stored = resourceName(resource);
      if (stored === 'secrets') assertAllowed(READ, resource, { name });
      if (!patched || target) return;
      // These are checked against the rights of the request's sender, which the author would thus borrow.
      if (resource.group === RBAC_GROUP || POLICY_RESOURCES.includes(stored))
        throw new LxpodError('invalid', `only a policy that root wrote may mutate ${stored}`);
      if (operation === 'UPDATE') assertAllowed(['update', 'patch'], resource, { name, subresource });
      else assertAllowed(['create'], resource, { name: subresource && name, subresource });
    },
  });
  return wrapPhases(restricted, (run) => (context) => {
    const { request } = context;
    const { operation, resource, name, object, oldObject } = request;
    // The author must not be able to keep their own rights from being withdrawn.
    if (operation === 'DELETE' && resource.group === RBAC_GROUP) return [];
    if (resourceName(resource) !== 'secrets' || isAllowed(READ, resource, { name })) return run(context);
    // Any result is an error now, but even whether there is one could tell of the Secret's data.
    return run({
      ...context,
      request: { ...request, object: redactSecret(object), oldObject: redactSecret(oldObject) },
    });
  });
}

/** Annotations go too, as `apply` keeps a copy of the object in one. */
function redactSecret(secret: AnyObject | undefined): AnyObject | undefined {
  if (!secret) return undefined;
  const { apiVersion, kind, metadata: { name, namespace, labels } = {} } = secret;
  return { apiVersion, kind, metadata: { name, namespace, ...(labels && { labels }) } };
}

interface Target {
  readonly name?: string | undefined;
  readonly subresource?: string | undefined;
}
