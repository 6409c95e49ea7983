import type { LabelSelector } from '../../manifest/kinds.ts';
import { matchesLabels, requirementsOf } from '../../manifest/selector.ts';
import { namespaceNamed } from '../environment.ts';
import { subjectOf } from '../request.ts';
import type { AnyObject, Evaluation, PolicyRequest } from '../types.ts';
import type { MatchResources, ResourceRule } from './specs.ts';

const WRITES = ['CREATE', 'UPDATE'];

const covers = (patterns: readonly string[] = [], value: string): boolean =>
  patterns.includes('*') || patterns.includes(value);

const isNamespace = ({ resource }: PolicyRequest): boolean => resource.group === '' && resource.plural === 'namespaces';

export function selects(selector: LabelSelector | undefined, object: AnyObject): boolean {
  return !selector || matchesLabels(requirementsOf(selector), object.metadata?.labels);
}

function matchesRule(rule: ResourceRule, request: PolicyRequest, operations = rule.operations): boolean {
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

/** Whether a request is among those that `matchConstraints`, or a binding's `matchResources`, describe. */
export function matchesResources(match: MatchResources, { request, environment }: Evaluation): boolean {
  const { resourceRules = [], excludeResourceRules = [], objectSelector, namespaceSelector } = match;
  // A rule that names no operation would else guard nothing, and say nothing of it.
  const includes = (rule: ResourceRule): boolean => matchesRule(rule, request, rule.operations ?? WRITES);
  if (resourceRules.length > 0 && !resourceRules.some(includes)) return false;
  if (excludeResourceRules.some((rule) => matchesRule(rule, request))) return false;
  if (objectSelector && ![request.object, request.oldObject].some((each) => each && selects(objectSelector, each)))
    return false;
  if (!namespaceSelector) return true;
  if (isNamespace(request)) return selects(namespaceSelector, namespaceNamed(request.name, subjectOf(request)));
  return !request.namespace || selects(namespaceSelector, environment.namespace(request.namespace));
}
