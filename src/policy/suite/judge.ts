// Holds a test's expected results against what its policies do.
import { show } from '../../manifest/json.ts';
import { admit, type Result } from '../admit.ts';
import type { PolicySpec } from '../classic/spec.ts';
import { apiVersionOf, creationOf, guessResource } from '../request.ts';
import { objectName } from '../review.ts';
import type { AnyObject, Operation, Policy, PolicyRequest, Status } from '../types.ts';
import { differenceFrom, withoutTracking } from './compare.ts';
import type { Expectation } from './files.ts';
import { normalize, type Suite } from './load.ts';

export interface Case {
  readonly policy: string;
  readonly rule: string;
  readonly resource: string;
  readonly expected: Status;
  /** Why the case fails, if it does. */
  readonly failure?: string;
  /** Which of the test's `results` it comes from. */
  readonly index: number;
}

/** One case for each resource of each expected result. One that only repeats another is left out. */
export function judgeSuite(suite: Suite): Case[] {
  const judge = new Judge(suite);
  const seen = new Set<string>();
  return suite.test.results.flatMap((expectation, index) => {
    const { policy, rule = '', result: expected, resources, resourceSpecs, ...rest } = expectation;
    const named = [
      ...(resources ?? []).map((resource) => ({ resource, kind: rest.kind })),
      ...(resourceSpecs ?? []).map(({ kind, namespace, name }) => ({
        resource: [namespace, name].filter(Boolean).join('/'),
        kind,
      })),
    ];
    const all = [...suite.subjects, ...suite.targets].filter(({ kind }) => !rest.kind || kind === rest.kind);
    const wanted =
      named.length > 0 ? named : all.map(({ kind, metadata }) => ({ resource: metadata?.name ?? '', kind }));
    if (wanted.length === 0)
      return [{ policy, rule, resource: '', expected, failure: 'there is no resource to test', index }];
    return wanted.flatMap(({ resource, kind }) => {
      const key = JSON.stringify([policy, rule, expected, resource, { ...rest, kind }]);
      if (seen.has(key)) return [];
      seen.add(key);
      const failure = judge.failureOf({ ...expectation, kind }, resource);
      return [{ policy, rule, resource: kind ? `${kind}/${resource}` : resource, expected, failure, index }];
    });
  });
}

function rulesOf({ source }: Policy): string[] | undefined {
  return source.apiVersion?.startsWith('kyverno.io/')
    ? (source['spec'] as PolicySpec).rules.map(({ name }) => name)
    : undefined;
}

const isFormOf = (rule: string, name: string): boolean =>
  ['', 'autogen-', 'autogen-cronjob-'].some(
    (prefix) => name === prefix + rule || name === (prefix + rule).slice(0, 63),
  );

class Judge {
  readonly #suite: Suite;
  readonly #results = new Map<AnyObject, Map<string, readonly Result[]>>();

  constructor(suite: Suite) {
    this.#suite = suite;
  }

  failureOf(expectation: Expectation, resource: string): string | undefined {
    const { set, subjects, targets } = this.#suite;
    const { rule, kind } = expectation;
    const policies = set.policies.filter(
      ({ source }) => source.metadata?.name === expectation.policy.split('/').at(-1),
    );
    if (policies.length === 0) return `there is no policy ${show(expectation.policy)}`;
    if (rule && policies.every((policy) => rulesOf(policy)?.some((each) => isFormOf(each, rule)) === false)) {
      return `the policy has no rule ${show(rule)}`;
    }
    const [name, namespace] = resource.split('/').reverse();
    const namesakes = [...subjects, ...targets].filter(
      ({ metadata }) =>
        (metadata?.name ?? metadata?.generateName) === name && (!namespace || metadata?.namespace === namespace),
    );
    // Kyverno goes by the name alone, so tests may have the wrong kind.
    const ofKind = namesakes.filter((each) => each.kind === kind?.split('/').at(-1));
    const objects = ofKind.length > 0 ? ofKind : namesakes;
    if (objects.length === 0) return `there is no resource ${show(resource)}`;
    // Of two objects with one name, it takes the first.
    const distinct = objects.filter(
      (object, at) => objects.findIndex((each) => objectName(each) === objectName(object)) === at,
    );
    return distinct.map((object) => this.#failureOn(object, expectation, policies)).find(Boolean);
  }

  #failureOn(object: AnyObject, expectation: Expectation, policies: readonly Policy[]): string | undefined {
    const { rule, result: expected, patchedResources } = expectation;
    const isTarget = this.#suite.targets.includes(object);
    const all = (isTarget ? this.#suite.subjects : [object])
      .flatMap((subject) => this.#resultsOn(subject, expectation))
      .filter(({ target }) => !isTarget || (target && objectName(target) === objectName(object)));
    const results = all.filter(
      (each) => policies.includes(each.policy) && (!rule || !rulesOf(each.policy) || isFormOf(rule, each.rule)),
    );
    if (results.length === 0)
      return expected === 'skip' ? undefined : `expected ${expected}, but no rule applies to it`;
    const other = results.find(({ status }) => status !== expected);
    if (other) return `expected ${expected}, got ${other.status}: ${other.message}`;

    // The expected object has been through the whole policy, and those before it.
    const end = all.findLastIndex(({ policy, phase }) => policies.includes(policy) && (isTarget || phase === 'mutate'));
    const patched = all.slice(0, end + 1).findLast((each) => each.patched)?.patched ?? object;
    const targets = results.flatMap((each) => (!isTarget && each.target ? (each.patched ? [each.patched] : []) : []));
    const changes = patchedResources
      ? (targets.length > 0 ? targets : [patched]).map((each) => this.#compare(each, [patchedResources]))
      : [];
    return changes.find(Boolean) ?? this.#failureOfGenerated(results, expectation);
  }

  #failureOfGenerated(
    results: readonly Result[],
    { result, generatedResource, generatedResources }: Expectation,
  ): string | undefined {
    const files = generatedResources ?? (generatedResource ? [generatedResource] : []);
    const generated = results.flatMap((each) => each.generated ?? []);
    if (files.length === 0) return undefined;
    if (generated.length === 0) return result === 'pass' ? 'nothing was generated' : undefined;
    return generated.map((each) => this.#compare(each, files, withoutTracking)).find(Boolean);
  }

  #compare(actual: AnyObject, files: readonly string[], prepare = (object: AnyObject) => object): string | undefined {
    const expected = files.flatMap((file) => this.#suite.expected.get(file) ?? []);
    return differenceFrom(prepare(normalize(actual)), expected.map(prepare), files.join(', '));
  }

  #resultsOn(object: AnyObject, { policy, operation }: Expectation): readonly Result[] {
    const { set, environment } = this.#suite;
    const given = environment.values({ policy, rule: '', resource: object.metadata?.name ?? '' })?.[
      'request.operation'
    ];
    const wanted = operation ?? (given as Operation | undefined) ?? 'CREATE';
    const known = this.#results.get(object) ?? new Map<string, readonly Result[]>();
    // The request carries the operation, and a rule may ask what held before it.
    const values: typeof environment.values = (scope) => {
      const { 'request.operation': own, ...others } = environment.values(scope) ?? {};
      return own === given ? others : { ...others, 'request.operation': own };
    };
    const results =
      known.get(wanted) ??
      admit(set, this.#requestFor(object, wanted), { environment: { ...environment, values }, exhaustive: true })
        .results;
    this.#results.set(object, known.set(wanted, results));
    return results;
  }

  #requestFor(object: AnyObject, operation: Operation): PolicyRequest {
    const { values, user, environment } = this.#suite;
    const versionOf = ({ group = '', version = '' }): string => apiVersionOf({ group, version });
    const part = values.subresources?.find(
      ({ subresource }) => subresource.kind === object.kind && versionOf(subresource) === object.apiVersion,
    );
    const whole = part
      ? { ...object, apiVersion: versionOf(part.parentResource), kind: part.parentResource.kind }
      : object;
    return {
      ...creationOf(object, environment.resource(whole.apiVersion ?? '', whole.kind ?? '') ?? guessResource(whole)),
      operation,
      user,
      subresource: part?.subresource.name?.split('/')[1],
      object: operation === 'DELETE' ? undefined : object,
      oldObject: operation === 'DELETE' || operation === 'UPDATE' ? object : undefined,
    };
  }
}
