import type { LabelSelector } from '../../manifest/kinds.ts';
import { matchesLabels, requirementsOf } from '../../manifest/selector.ts';
import { namespaceNamed } from '../environment.ts';
import { matchingVersion } from '../equivalent.ts';
import { isNamespace, subjectOf } from '../request.ts';
import type { AnyObject, Evaluation, PolicyRequest, ResourceType } from '../types.ts';
import type { MatchResources, ResourceRule } from './specs.ts';

const WRITES = ['CREATE', 'UPDATE'];

const covers = (patterns: readonly string[] = [], value: string): boolean =>
  patterns.includes('*') || patterns.includes(value);

export function selects(selector: LabelSelector | undefined, object: AnyObject): boolean {
  return !selector || matchesLabels(requirementsOf(selector), object.metadata?.labels);
}

function matchesRule(rule: ResourceRule, request: PolicyRequest, operations?: string[]): boolean {
  const { resource, subresource = '' } = request;
  const named = (pattern: string): boolean => {
    const [plural = '', sub = ''] = pattern.split('/');
    return covers([plural], resource.plural) && covers([sub], subresource);
  };
  return (
    (rule.resources ?? []).some(named) &&
    covers(operations, request.operation) &&
    covers(rule.apiGroups, resource.group) &&
    covers(rule.apiVersions, resource.version) &&
    covers([rule.scope ?? '*'], resource.namespaced ? 'Namespaced' : 'Cluster') &&
    (!rule.resourceNames?.length || rule.resourceNames.includes(request.name))
  );
}

/**
 * Whether a request is among those that `matchConstraints`, or a binding's `matchResources`, describe. If it is, returns
 * the version of its kind in which the policy is to see it.
 */
export function matchResources(match: MatchResources, evaluation: Evaluation): ResourceType | undefined {
  const { resourceRules = [], excludeResourceRules = [], matchPolicy } = match;
  const { request } = evaluation;
  const versionIn = (rules: readonly ResourceRule[], usual?: string[]): ResourceType | undefined => {
    const matches = (sent: PolicyRequest): boolean =>
      rules.some((rule) => matchesRule(rule, sent, rule.operations ?? usual));
    if (matchPolicy === 'Exact') return matches(request) ? request.resource : undefined;
    return matchingVersion(evaluation, matches);
  };
  // A rule that names no operation would else guard nothing, and say nothing of it.
  const version = resourceRules.length > 0 ? versionIn(resourceRules, WRITES) : request.resource;
  if (!version || (excludeResourceRules.length > 0 && versionIn(excludeResourceRules))) return undefined;
  return matchesSelectors(match, evaluation) ? version : undefined;
}

function matchesSelectors(match: MatchResources, { request, environment }: Evaluation): boolean {
  const { objectSelector, namespaceSelector } = match;
  if (objectSelector && ![request.object, request.oldObject].some((each) => each && selects(objectSelector, each)))
    return false;
  if (!namespaceSelector) return true;
  if (isNamespace(request)) return selects(namespaceSelector, namespaceNamed(request.name, subjectOf(request)));
  return !request.namespace || selects(namespaceSelector, environment.namespace(request.namespace));
}
