// What an RBAC rule allows.
import type { PolicyRule } from '../../kube/types/auth.ts';
import type { Attributes } from '../authn/user.ts';

export type Action = Omit<Attributes, 'user' | 'namespace'>;

export function ruleAllows(
  rule: PolicyRule,
  { verb, path = '', group = '', resource, subresource, name }: Action,
): boolean {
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

/** Each single thing that a rule grants. A wildcard stays one, so only a wildcard allows it. */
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

/** Such as `pods` or `pods/log`. */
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
