// Matches requests against RBAC rules.
import type { PolicyRule } from '../../kube/types/auth.ts';
import type { UserInfo } from '../authn/user.ts';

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
