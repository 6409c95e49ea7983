import { parseFieldSelector } from '../../kube/manifest/selector.ts';
import type { Action } from '../authz/rules.ts';
import type { Parameters } from './parameters.ts';
import type { Route } from './route.ts';

/** A request for a resource in the terms of RBAC's rules. */
export function actionOf(route: Route, verb: string, parameters: Parameters): Action & { namespace?: string } {
  const { group, plural: resource, subresource } = route;
  // So a rule with `resourceNames` lets a client watch its own objects, one by one.
  const name = route.name ?? (verb === 'list' || verb === 'watch' ? selectedName(parameters) : undefined);
  // A Namespace counts as being in itself, so that a RoleBinding there can give rights to it.
  const namespace = route.namespace ?? (group === '' && resource === 'namespaces' ? route.name : undefined);
  return { verb, group, resource, subresource, namespace, name };
}

function selectedName(parameters: Parameters): string | undefined {
  try {
    const requirements = parseFieldSelector(parameters.text('fieldSelector') ?? '');
    return requirements.find(({ field, equal }) => field === 'metadata.name' && equal)?.value;
  } catch {
    // The handler refuses it.
    return undefined;
  }
}
