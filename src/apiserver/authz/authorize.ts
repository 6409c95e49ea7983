import type { Attributes } from '../guards.ts';
import { forbidden, statusError } from '../refusals.ts';
import type { RbacAuthorizer } from './rbac.ts';
import { resourcePath } from './rules.ts';

/** Throws, in kube-apiserver's words, unless the roles allow this. */
export function assertAuthorized(rbac: RbacAuthorizer, attributes: Attributes): void {
  const { allowed, reason } = rbac.authorize(attributes);
  if (allowed) return;
  const { user, verb, path, group = '', resource, namespace, name = '' } = attributes;
  const cannot = `User ${JSON.stringify(user.name)} cannot ${verb}`;
  const because = reason ? `: ${reason}` : '';
  if (resource === undefined) throw statusError(403, 'Forbidden', `forbidden: ${cannot} path "${path}"${because}`, {});
  const what = `resource "${resourcePath(attributes)}" in API group "${group}"`;
  const where = namespace ? `in the namespace "${namespace}"` : 'at the cluster scope';
  throw forbidden({ group, plural: resource }, name, `${cannot} ${what} ${where}${because}`);
}
