import { LxpodError } from '../../../base/errors.ts';
import type { Field } from '../../machinery/field.ts';
import { guessPlural } from '../engine/request.ts';
import type { AnyObject, PolicyContext } from '../engine/types.ts';
import { matchesLabelSelector } from './match.ts';
import type { ParamKind, ParamRef } from './spec.ts';

export function checkParamRef(ref: Field<ParamRef>): void {
  if (Boolean(ref.value.name) === Boolean(ref.value.selector)) ref.invalid('must have either a name or a selector');
}

/**
 * Returns the parameter objects. The policy is evaluated once for each, or once with no `params` if it has no
 * parameters.
 */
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
    : resolver.list(query).filter((each) => matchesLabelSelector(ref.selector, each));
  if (found.length === 0 && ref.parameterNotFoundAction !== 'Allow')
    throw new LxpodError('not-found', 'no params found for policy binding with `Deny` parameterNotFoundAction');
  return found;
}
