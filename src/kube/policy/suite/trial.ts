// Sends a test's objects through its policies.
import { stringifyJson } from '../../manifest/json-text.ts';
import type { JsonObject } from '../../manifest/json.ts';
import { admit, type Result } from '../admit.ts';
import { apiVersionOf, creationOf, guessResource } from '../request.ts';
import type { AnyObject, Environment, Operation, PolicyRequest } from '../types.ts';
import { nest, overlay } from '../values.ts';
import type { Expectation } from './files.ts';
import type { Suite } from './load.ts';

const OPERATION = 'request.operation';

export type Trial = (object: AnyObject, expectation: Expectation) => readonly Result[];

/** Each request is made once, however many expected results are about it. */
export function trialOf(suite: Suite): Trial {
  const { set, environment } = suite;
  const made = new Map<AnyObject, Map<string, readonly Result[]>>();
  return (object, { policy, operation }) => {
    const scope = { policy: policy.split('/').at(-1) ?? '', rule: '', resource: object.metadata?.name ?? '' };
    const given = environment.values(scope) ?? {};
    const changes = { ...(nest(given)['request'] as JsonObject | undefined), ...(operation && { operation }) };
    // The request carries the operation, as a rule may ask what held before it.
    const values: Environment['values'] = (asked) => {
      const { [OPERATION]: own, ...others } = environment.values(asked) ?? {};
      return own === given[OPERATION] ? others : { ...others, [OPERATION]: own };
    };
    const options = { environment: { ...environment, values }, exhaustive: true };
    const [known, key] = [made.get(object) ?? new Map<string, readonly Result[]>(), stringifyJson(changes)];
    const results = known.get(key) ?? admit(set, requestFor(object, changes, suite), options).results;
    made.set(object, known.set(key, results));
    return results;
  };
}

/** `changes` are the test's values for `request`. An update is from the object to itself, unless they say otherwise. */
function requestFor(object: AnyObject, changes: JsonObject, { values, user, environment }: Suite): PolicyRequest {
  const operation = (changes['operation'] || 'CREATE') as Operation;
  const versionOf = ({ group = '', version = '' }): string => apiVersionOf({ group, version });
  const part = values.subresources?.find(
    ({ subresource }) => subresource.kind === object.kind && versionOf(subresource) === object.apiVersion,
  );
  const whole = part
    ? { ...object, apiVersion: versionOf(part.parentResource), kind: part.parentResource.kind }
    : object;
  const changed = (name: string): AnyObject => overlay(object, changes[name]) as AnyObject;
  return {
    ...creationOf(object, environment.resource(whole.apiVersion ?? '', whole.kind ?? '') ?? guessResource(whole)),
    operation,
    user,
    subresource: part?.subresource.name?.split('/')[1],
    object: operation === 'DELETE' ? undefined : changed('object'),
    oldObject: operation === 'DELETE' || operation === 'UPDATE' ? changed('oldObject') : undefined,
  };
}
