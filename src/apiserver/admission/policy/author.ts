// A namespaced policy acts with its author's permissions, so permission to write policies grants no other permission.
import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import { isObject, tryParseJson } from '../../../base/json.ts';
import { type AnyObject, Attachment, type Policy, type ResourceType } from '../../../kube/policy/engine/types.ts';
import { restrict, wrapPhases } from '../../../kube/policy/loader/restrict.ts';
import { RBAC_GROUP } from '../../../kube/types/auth.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { isPrivileged, type UserInfo } from '../../authn/user.ts';
import type { RbacAuthorizer } from '../../authz/rbac.ts';
import { resourceName } from '../../errors.ts';
import type { AdmissionPlugin } from '../../registry/admission.ts';
import { POLICY_RESOURCES } from './kinds.ts';

/** Holds the author's name and groups, as JSON. Only root can write a policy without it. */
const AUTHOR_ANNOTATION = 'lxpod.io/author';

type Target = { name?: string; subresource?: string };

const READ = ['get', 'list'];

/** Returns the user whose permissions limit a policy or an exception, or `undefined` if root wrote it. */
export function getAuthor({ metadata }: KubeObject): UserInfo | undefined {
  const text = metadata?.namespace && metadata.annotations?.[AUTHOR_ANNOTATION];
  if (!text) return undefined;
  const { name, groups } = (tryParseJson(text) ?? {}) as { name?: unknown; groups?: unknown };
  if (typeof name === 'string' && Array.isArray(groups)) return { name, groups: groups.map(String) };
  // Root edited the annotation and broke it. Fail closed: the policy gets no permissions.
  return { name: text, groups: [] };
}

/** Records the user who changes the spec or annotations of a namespaced policy or an exception as its author. */
export function recordPolicyAuthors(rbac: RbacAuthorizer): AdmissionPlugin {
  const contentOf = (policy: KubeObject & { spec?: unknown }): unknown => [policy.spec, policy.metadata?.annotations];
  return {
    mutate({ kind, user, object, old }) {
      if (!kind.namespaced || !POLICY_RESOURCES.includes(kind.name) || !isObject(object) || isPrivileged(user)) return;
      if (old && isDeepStrictEqual(contentOf(object), contentOf(old))) return;
      // A user who may create exceptions in every namespace gains nothing from one that applies to all of them.
      const everywhere = { user, verb: 'create', group: kind.group, resource: kind.plural };
      if (kind.kind === 'PolicyException' && rbac.authorize(everywhere).allowed) return;
      const { metadata }: KubeObject = object;
      const author = JSON.stringify({ name: user.name, groups: user.groups });
      const annotations = { ...metadata?.annotations, [AUTHOR_ANNOTATION]: author };
      return { ...object, metadata: { ...metadata, annotations } };
    },
  };
}

/**
 * Limits what a policy reads and mutates to its author's current permissions. The background controller sends the
 * policy's writes as the author.
 */
export function withAuthorsRights(part: Policy | Attachment, rbac: RbacAuthorizer): Policy | Attachment {
  const user = getAuthor(part.source);
  const namespace = part.source.metadata?.namespace;
  if (!user) return part;
  if (part instanceof Attachment) return Object.assign(part, { confinedTo: namespace });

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
      // Escalation checks on these use the requester's permissions, which the author could borrow through a mutation.
      if (resource.group === RBAC_GROUP || POLICY_RESOURCES.includes(stored))
        throw new LxpodError('invalid', `only a policy that root wrote may mutate ${stored}`);
      if (operation === 'UPDATE') assertAllowed(['update', 'patch'], resource, { name, subresource });
      else assertAllowed(['create'], resource, { name: subresource && name, subresource });
    },
  });
  return wrapPhases(restricted, (run) => (context) => {
    const { request } = context;
    const { operation, resource, name, object, oldObject } = request;
    // The author must not be able to block the removal of their own permissions.
    if (operation === 'DELETE' && resource.group === RBAC_GROUP) return [];
    if (resourceName(resource) !== 'secrets' || isAllowed(READ, resource, { name })) return run(context);
    // Every response is an error now, but whether a rule responds at all could still leak the Secret's data.
    const redacted = { ...request, object: redactSecret(object), oldObject: redactSecret(oldObject) };
    return run({ ...context, request: redacted });
  });
}

/** Removes the data and also the annotations, because `apply` keeps a copy of the object in an annotation. */
function redactSecret(secret: AnyObject | undefined): AnyObject | undefined {
  if (!secret) return undefined;
  const { apiVersion, kind, metadata: { name, namespace, labels } = {} } = secret;
  return { apiVersion, kind, metadata: { name, namespace, ...(labels && { labels }) } };
}
