// A rule's `match` and `exclude` blocks.
import type { Field } from '../../machinery/field.ts';
import { matchesLabels } from '../../machinery/selector.ts';
import type { Labels, LabelSelector, ObjectMeta } from '../../types/meta.ts';
import { memoize } from '../engine/limits.ts';
import { getRequestObject } from '../engine/request.ts';
import type { PolicyContext, PolicyRequest, RequestUser } from '../engine/types.ts';
import { matchesAny, matchesWildcard } from '../engine/wildcard.ts';
import type { MatchBlock, ResourceFilter } from './spec.ts';

const EVENT_GROUPS = ['', 'events.k8s.io'];
const VERSION = /^(?:v\d+(?:(?:alpha|beta)\d+)?|\*)$/;

/** Parses `[[group/]version/]Kind[/subresource]`. Any part may have wildcards. */
export const parseKind = memoize((text: string) => {
  const parts = text.split('/');
  parts.push(...(parts.pop() ?? '').split('.'));
  const [first = '', second = ''] = parts;
  const startsAtKind =
    parts.length === 1 || (parts.length === 2 && (!VERSION.test(first) || (first === '*' && !/[A-Z]/.test(second))));
  const leftOut = startsAtKind ? ['*', '*'] : parts.length < 4 && VERSION.test(first) ? ['*'] : [];
  const [group = '', version = '', kind = '', subresource = ''] = [...leftOut, ...parts];
  return { group, version, kind, subresource };
});

function matchesKind(text: string, { resource, subresource = '', object }: PolicyRequest): boolean {
  const wanted = parseKind(text);
  // A subresource with its own kind, such as `PodExecOptions` or `Eviction`, can be matched by that kind.
  if (subresource && !wanted.subresource && wanted.kind !== resource.kind && wanted.kind === object?.kind) return true;
  // Kyverno's default resource filters exclude Events, so a rule for every kind is not meant for them.
  if (wanted.kind === '*' && resource.kind === 'Event' && EVENT_GROUPS.includes(resource.group)) return false;
  return (
    matchesWildcard(wanted.kind, resource.kind) &&
    matchesWildcard(wanted.group, resource.group) &&
    matchesWildcard(wanted.version, resource.version) &&
    // A rule for Pods also applies to ephemeral containers that are added later.
    (matchesWildcard(wanted.subresource, subresource) || (subresource === 'ephemeralcontainers' && !wanted.subresource))
  );
}

function matchesEntries(wanted: Labels, found: Labels = {}): boolean {
  const entries = Object.entries(found);
  return Object.entries(wanted).every(([key, value]) =>
    entries.some((entry) => matchesWildcard(key, entry[0]) && matchesWildcard(value, `${entry[1] as string | null}`)),
  );
}

/** Matches a label selector as Kubernetes does, except that `matchLabels` may have wildcards. */
export function matchesSelector(
  { matchLabels = {}, matchExpressions = [] }: LabelSelector,
  labels: Labels | undefined,
): boolean {
  return matchesEntries(matchLabels, labels ?? {}) && matchesLabels(matchExpressions, labels ?? {});
}

function matchesResource(wanted: ResourceFilter['resources'] = {}, { request, resolver }: PolicyContext): boolean {
  const { kinds, name, names, namespaces, annotations, selector, namespaceSelector, operations } = wanted;
  if (kinds?.length && !kinds.some((kind) => matchesKind(kind, request))) return false;
  if (operations?.length && !operations.includes(request.operation)) return false;
  const metadata = getRequestObject(request).metadata ?? {};
  const ownName = metadata.name || request.name || (metadata.generateName ?? '');
  const isNamespace = request.resource.kind === 'Namespace';
  const namespaceLabels = (): ObjectMeta['labels'] =>
    request.namespace ? resolver.namespace(request.namespace).metadata?.labels : {};
  return (
    (!name || matchesWildcard(name, ownName)) &&
    (!names?.length || matchesAny(names, ownName)) &&
    (!namespaces?.length || matchesAny(namespaces, isNamespace ? ownName : request.namespace)) &&
    (!annotations || matchesEntries(annotations, metadata.annotations ?? {})) &&
    (!selector || matchesSelector(selector, metadata.labels)) &&
    (!namespaceSelector || (!isNamespace && matchesSelector(namespaceSelector, namespaceLabels())))
  );
}

function matchesUser({ subjects, roles, clusterRoles }: ResourceFilter, user: RequestUser): boolean {
  const { username = '', groups = [] } = user;
  const isSubject = ({ kind, name, namespace }: { kind: string; name: string; namespace?: string }): boolean => {
    if (kind === 'Group') return groups.some((group) => matchesWildcard(name, group));
    return matchesWildcard(kind === 'User' ? name : `system:serviceaccount:${namespace}:${name}`, username);
  };
  return (
    (!roles?.length || roles.some((role) => user.roles?.includes(role))) &&
    (!clusterRoles?.length || clusterRoles.some((role) => user.clusterRoles?.includes(role))) &&
    (!subjects?.length || subjects.some(isSubject))
  );
}

function isEmpty({ resources = {}, subjects, roles, clusterRoles }: ResourceFilter): boolean {
  const parts: unknown[] = [subjects, roles, clusterRoles, ...Object.values(resources as Labels)];
  return parts.every((part) => !part || (Array.isArray(part) && part.length === 0));
}

export function getFilters(match: MatchBlock): ResourceFilter[] {
  return match.any?.length ? match.any : match.all?.length ? match.all : [match];
}

/**
 * Whether a request matches a block. An object from a file has no user; `assumesUser` then decides whether filters on
 * users match.
 */
export function matchesRequest(match: MatchBlock, context: PolicyContext, { assumesUser = false } = {}): boolean {
  const { user } = context.request;
  const holds = (filter: ResourceFilter): boolean =>
    matchesResource(filter.resources, context) &&
    ((!user && assumesUser && filter.resources !== undefined) || matchesUser(filter, user ?? {})) &&
    !isEmpty(filter);
  return match.any?.length ? match.any.some(holds) : getFilters(match).every(holds);
}

/** Rejects a block that mixes `any`, `all` and a direct filter, because only one of them would be used. */
export function checkMatch(field: Field<MatchBlock>, { isRequired }: { isRequired: boolean }): void {
  const { any, all } = field.value;
  const forms = [any?.length, all?.length, !isEmpty(field.value)].filter(Boolean).length;
  if (forms > 1) field.invalid('needs just one of any, all, or resources and subjects of its own');
  if (isRequired && getFilters(field.value).every(isEmpty)) field.required('it must name some resources');
}
