import { matchesLabels, toRequirements } from '../../machinery/selector.ts';
import type { LabelSelector } from '../../types/meta.ts';
import { findMatchingVersion } from '../engine/equivalent.ts';
import { getRequestObject, isNamespaceRequest } from '../engine/request.ts';
import { withNameLabel } from '../engine/resolver.ts';
import type { AnyObject, PolicyContext, PolicyRequest, ResourceType } from '../engine/types.ts';
import type { MatchResources, ResourceRule } from './spec.ts';

const WRITES = ['CREATE', 'UPDATE'];

const matchesOrWildcard = (patterns: readonly string[] = [], value: string): boolean =>
  patterns.includes('*') || patterns.includes(value);

export function matchesLabelSelector(selector: LabelSelector | undefined, object: AnyObject): boolean {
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
  if (
    objectSelector &&
    ![request.object, request.oldObject].some((each) => each && matchesLabelSelector(objectSelector, each))
  )
    return false;
  if (!namespaceSelector) return true;
  if (isNamespaceRequest(request))
    return matchesLabelSelector(namespaceSelector, withNameLabel(request.name, getRequestObject(request)));
  return !request.namespace || matchesLabelSelector(namespaceSelector, resolver.namespace(request.namespace));
}
