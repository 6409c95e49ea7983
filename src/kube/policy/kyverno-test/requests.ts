// Builds the requests for a test's objects, and runs its policies on them.
import { type JsonObject, stringifyJson } from '../../../base/json.ts';
import { expandDottedKeys, deepMerge } from '../cluster-policy/scope.ts';
import { runEngine, type PolicyResult } from '../engine/engine.ts';
import { apiVersionOf, createRequest, guessResource } from '../engine/request.ts';
import type { AnyObject, Resolver, Operation, PolicyRequest } from '../engine/types.ts';
import type { Suite } from './load.ts';
import type { Expectation } from './schema.ts';

const OPERATION = 'request.operation';

export type RequestRunner = (object: AnyObject, expectation: Expectation) => readonly PolicyResult[];

/** Each distinct request is evaluated once, however many expected results refer to it. */
export function createRequestRunner(suite: Suite): RequestRunner {
  const { set, resolver } = suite;
  const cache = new Map<AnyObject, Map<string, readonly PolicyResult[]>>();
  return (object, { policy, operation }) => {
    const scope = { policy: policy.split('/').at(-1) ?? '', rule: '', resource: object.metadata?.name ?? '' };
    const given = resolver.values(scope) ?? {};
    const changes = {
      ...(expandDottedKeys(given)['request'] as JsonObject | undefined),
      ...(operation && { operation }),
    };
    // Put the operation in the request and not in the overrides, because `allowExistingViolations` evaluates the rule
    // again as a CREATE.
    const values: Resolver['values'] = (asked) => {
      const { [OPERATION]: own, ...others } = resolver.values(asked) ?? {};
      return own === given[OPERATION] ? others : { ...others, [OPERATION]: own };
    };
    const [known, key] = [cache.get(object) ?? new Map<string, readonly PolicyResult[]>(), stringifyJson(changes)];
    const results =
      known.get(key) ?? runEngine(set, buildRequest(object, changes, suite), { ...resolver, values }).results;
    cache.set(object, known.set(key, results));
    return results;
  };
}

/**
 * `changes` are the test's values for `request`. In an update, the old and new objects are equal unless `changes` sets
 * them.
 */
function buildRequest(object: AnyObject, changes: JsonObject, { values, user, resolver }: Suite): PolicyRequest {
  const operation = (changes['operation'] || 'CREATE') as Operation;
  const versionOf = ({ group = '', version = '' }): string => apiVersionOf({ group, version });
  const part = values.subresources?.find(
    ({ subresource }) => subresource.kind === object.kind && versionOf(subresource) === object.apiVersion,
  );
  const whole = part
    ? { ...object, apiVersion: versionOf(part.parentResource), kind: part.parentResource.kind }
    : object;
  const changed = (name: string): AnyObject => deepMerge(object, changes[name]) as AnyObject;
  return {
    ...createRequest(object, resolver.resource(whole.apiVersion ?? '', whole.kind ?? '') ?? guessResource(whole)),
    operation,
    user,
    subresource: part?.subresource.name?.split('/')[1],
    object: operation === 'DELETE' ? undefined : changed('object'),
    oldObject: operation === 'DELETE' || operation === 'UPDATE' ? changed('oldObject') : undefined,
  };
}
