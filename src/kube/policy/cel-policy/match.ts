// Decides whether a CEL policy or a binding applies to a request, and finds its parameters.
import { LxpodError } from '../../../base/errors.ts';
import type { Field } from '../../machinery/field.ts';
import { matchesLabels, toRequirements } from '../../machinery/selector.ts';
import type { LabelSelector } from '../../types/meta.ts';
import { findMatchingVersion, getRequestObject, guessPlural, isNamespaceRequest } from '../engine/request.ts';
import { withNameLabel } from '../engine/resolver.ts';
import type { AnyObject, PolicyContext, PolicyRequest, ResourceType } from '../engine/types.ts';
import type { MatchResources, ParamKind, ParamRef, ResourceRule } from './spec.ts';

const WRITES = ['CREATE', 'UPDATE'];

const matchesOrWildcard = (patterns: readonly string[] = [], value: string): boolean =>
  patterns.includes('*') || patterns.includes(value);

function isSelected(selector: LabelSelector | undefined, object: AnyObject): boolean {
  return !selector || matchesLabels(toRequirements(selector), object.metadata?.labels);
}

function matchesRule(rule: ResourceRule, request: PolicyRequest, operations?: string[]): boolean {
  const { resource, subresource = '' } = request;
  const named = (pattern: string): boolean => {
    const [plural = '', sub = ''] = pattern.split('/');
    return matchesOrWildcard([plural], resource.plural) && matchesOrWildcard([sub], subresource);
  };
  return (
    (rule.resources ?? []).some(named) &&
    matchesOrWildcard(operations, request.operation) &&
    matchesOrWildcard(rule.apiGroups, resource.group) &&
    matchesOrWildcard(rule.apiVersions, resource.version) &&
    matchesOrWildcard([rule.scope ?? '*'], resource.namespaced ? 'Namespaced' : 'Cluster') &&
    (!rule.resourceNames?.length || rule.resourceNames.includes(request.name))
  );
}

/**
 * Matches a request against `matchConstraints`, or a binding's `matchResources`. Returns the version in which the
 * policy should see the request, or `undefined` if it doesn't match.
 */
export function matchResources(match: MatchResources, context: PolicyContext): ResourceType | undefined {
  const { resourceRules = [], excludeResourceRules = [], matchPolicy } = match;
  const { request } = context;
  const versionIn = (rules: readonly ResourceRule[], defaultOperations?: string[]): ResourceType | undefined => {
    const matches = (sent: PolicyRequest): boolean =>
      rules.some((rule) => matchesRule(rule, sent, rule.operations ?? defaultOperations));
    if (matchPolicy === 'Exact') return matches(request) ? request.resource : undefined;
    return findMatchingVersion(context, matches);
  };
  // A rule without `operations` applies to CREATE and UPDATE. Otherwise it would silently match nothing.
  const version = resourceRules.length > 0 ? versionIn(resourceRules, WRITES) : request.resource;
  if (!version || (excludeResourceRules.length > 0 && versionIn(excludeResourceRules))) return undefined;
  return matchesSelectors(match, context) ? version : undefined;
}

function matchesSelectors(match: MatchResources, { request, resolver }: PolicyContext): boolean {
  const { objectSelector, namespaceSelector } = match;
  // The options of an exec can't have labels, so not even `DoesNotExist` selects them.
  const objects = request.operation === 'CONNECT' ? [] : [request.object, request.oldObject];
  const selectsAll = toRequirements(objectSelector ?? {}).length === 0;
  if (!selectsAll && !objects.some((each) => each && isSelected(objectSelector, each))) return false;
  if (!namespaceSelector) return true;
  if (isNamespaceRequest(request))
    return isSelected(namespaceSelector, withNameLabel(request.name, getRequestObject(request)));
  return !request.namespace || isSelected(namespaceSelector, resolver.namespace(request.namespace));
}

export function checkParamRef(ref: Field<ParamRef>): void {
  if (Boolean(ref.value.name) === Boolean(ref.value.selector)) ref.invalid('must have either a name or a selector');
}

/** Returns the parameter objects. The policy is evaluated once for each, or once without `params` if it takes none. */
export function resolveParams(
  { request, resolver }: PolicyContext,
  kind: ParamKind | undefined,
  ref: ParamRef | undefined,
): readonly (AnyObject | undefined)[] {
  if (!kind || !ref) return [undefined];
  const { plural = guessPlural(kind.kind), namespaced } = resolver.resource(kind.apiVersion, kind.kind) ?? {};
  if (namespaced === false && ref.namespace)
    throw new LxpodError('invalid', 'paramRef.namespace must not be provided for a cluster-scoped paramKind');
  const namespace = namespaced === false ? '' : ref.namespace || request.namespace;
  if (namespaced && !namespace)
    throw new LxpodError(
      'invalid',
      'cannot use namespaced paramRef in policy binding that matches cluster-scoped resources',
    );
  const query = { apiVersion: kind.apiVersion, plural, namespace };
  const found = ref.name
    ? [resolver.get({ ...query, name: ref.name })].filter((each) => each !== undefined)
    : resolver.list(query).filter((each) => isSelected(ref.selector, each));
  if (found.length === 0 && ref.parameterNotFoundAction !== 'Allow')
    throw new LxpodError('not-found', 'no params found for policy binding with `Deny` parameterNotFoundAction');
  return found;
}
