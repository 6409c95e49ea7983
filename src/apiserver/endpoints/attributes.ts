import { parseFieldSelector } from '../../kube/manifest/selector.ts';
import type { Action } from '../authz/rules.ts';
import type { QueryParameters } from './parameters.ts';
import type { RequestInfo } from './route.ts';

/** A request for a resource in the terms of RBAC's rules. */
export function toAttributes(
  info: RequestInfo,
  verb: string,
  parameters: QueryParameters,
): Action & { namespace?: string } {
  const { group, plural: resource, subresource } = info;
  // So a rule with `resourceNames` lets a client watch its own objects, one by one.
  const name = info.name ?? (verb === 'list' || verb === 'watch' ? selectedName(parameters) : undefined);
  // A Namespace counts as being in itself, so that a RoleBinding there can give rights to it.
  const namespace = info.namespace ?? (group === '' && resource === 'namespaces' ? info.name : undefined);
  return { verb, group, resource, subresource, namespace, name };
}

function selectedName(parameters: QueryParameters): string | undefined {
  try {
    const requirements = parseFieldSelector(parameters.text('fieldSelector') ?? '');
    return requirements.find(({ field, equal }) => field === 'metadata.name' && equal)?.value;
  } catch {
    // The handler refuses it.
    return undefined;
  }
}
