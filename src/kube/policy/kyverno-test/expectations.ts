// Compares a test's expected results with what its policies did.
import { formatValue, getOwn, isObject, type JsonObject, stringifyJson } from '../../../base/json.ts';
import { apiVersionOf } from '../../types/group-version.ts';
import { deepMerge, expandDottedKeys } from '../cluster-policy/scope.ts';
import type { ClusterPolicySpec } from '../cluster-policy/spec.ts';
import { isSameRule } from '../engine/autogen.ts';
import { objectName, type PolicyResult, runEngine } from '../engine/engine.ts';
import { createRequest, guessResource } from '../engine/request.ts';
import type { AnyObject, Operation, Policy, PolicyRequest, Resolver, RuleStatus } from '../engine/types.ts';
import { normalize, type Suite } from './load.ts';
import type { Expectation } from './schema.ts';

export interface TestCase {
  readonly policy: string;
  readonly rule: string;
  readonly resource: string;
  readonly expected: RuleStatus;
  /** Why the case fails, if it does. */
  readonly failure?: string;
  /** The index of the case's entry in the test's `results`. */
  readonly index: number;
}

/** Returns a case for each resource of each expected result. Duplicates count as one, which fails if any does. */
export function checkExpectations(suite: Suite): TestCase[] {
  const runRequest = createRequestRunner(suite);
  const cases = new Map<string, TestCase>();
  for (const [index, expectation] of suite.test.results.entries()) {
    const { policy, rule = '', result: expected, operation } = expectation;
    for (const { name, kind } of getNamedResources(expectation, suite)) {
      const resource = kind ? `${kind}/${name}` : name;
      const key = JSON.stringify([policy, rule, resource, expected, operation]);
      if (cases.get(key)?.failure) continue;
      const failure = findFailure({ ...expectation, kind }, { name, suite, runRequest });
      cases.set(key, { policy, rule, resource, expected, failure, index });
    }
  }
  return [...cases.values()];
}

/** An expected result that names no resource applies to all resources of its kind. */
function getNamedResources(
  { kind, resources = [], resourceSpecs = [] }: Expectation,
  suite: Suite,
): { name: string; kind?: string }[] {
  const named = [
    ...resources.map((name) => ({ name, kind })),
    ...resourceSpecs.map((spec) => ({ name: [spec.namespace, spec.name].filter(Boolean).join('/'), kind: spec.kind })),
  ];
  const all = [
    ...[...suite.subjects, ...suite.targets].flatMap((each) =>
      !kind || each.kind === kind ? { name: nameOf(each), kind: each.kind } : [],
    ),
    ...[...suite.payloads.keys()].map((name) => ({ name })),
  ];
  return [named, all].find((list) => list.length > 0) ?? [{ name: '', kind }];
}

const nameOf = ({ metadata }: AnyObject): string => metadata?.name ?? metadata?.generateName ?? '';

function findObjects(
  written: string,
  kind: string | undefined,
  { subjects, targets, payloads }: Suite,
): readonly AnyObject[] {
  const [name, namespace] = written.split('/').reverse();
  const sameName = [...subjects, ...targets].filter(
    (each) => nameOf(each) === name && (!namespace || each.metadata?.namespace === namespace),
  );
  // Kyverno matches by name alone, so existing tests may state the wrong kind. Of two objects with the same identity,
  // it takes the first.
  const ofKind = sameName.filter((each) => each.kind === kind?.split('/').at(-1));
  const objects = ofKind.length > 0 ? ofKind : sameName;
  return (
    payloads.get(written) ??
    objects.filter((object) => objects.find((each) => objectName(each) === objectName(object)) === object)
  );
}

/** Returns `undefined` for the CEL kinds, whose rules have no names. */
function getRuleNames({ source }: Policy): string[] | undefined {
  return source.apiVersion?.startsWith('kyverno.io/')
    ? (source['spec'] as ClusterPolicySpec).rules.map(({ name }) => name)
    : undefined;
}

function findFailure(
  expectation: Expectation,
  { name, suite, runRequest }: { name: string; suite: Suite; runRequest: RequestRunner },
): string | undefined {
  const { policy, rule, kind, result: expected } = expectation;
  const policies = suite.set.policies.filter(({ source }) => source.metadata?.name === policy.split('/').at(-1));
  if (policies.length === 0) return `there is no policy ${formatValue(policy)}`;
  if (rule && policies.every((each) => getRuleNames(each)?.some((written) => isSameRule(written, rule)) === false)) {
    return `the policy has no rule ${formatValue(rule)}`;
  }
  const objects = findObjects(name, kind, suite);
  if (objects.length === 0) return `there is no resource ${formatValue(name)}`;

  const evaluated = objects.flatMap((object) => {
    const isTarget = suite.targets.includes(object);
    const all = (isTarget ? suite.subjects : [object])
      .flatMap((subject) => runRequest(subject, expectation))
      .filter(({ target }) => !isTarget || (target && objectName(target) === objectName(object)));
    const results = all.filter(
      (each) => policies.includes(each.policy) && (!rule || !getRuleNames(each.policy) || isSameRule(rule, each.rule)),
    );
    // `patchedResources` shows the object after this whole policy and the policies before it.
    const end = all.findLastIndex((each) => policies.includes(each.policy) && (isTarget || each.phase === 'mutate'));
    const patched = all.slice(0, end + 1).findLast((each) => each.patched)?.patched ?? object;
    const targets = isTarget ? [] : results.flatMap((each) => (each.target && each.patched ? [each.patched] : []));
    return results.length > 0 ? { results, patched: targets.length > 0 ? targets : [patched] } : [];
  });
  if (evaluated.length === 0)
    return expected === 'skip' ? undefined : `expected ${expected}, but no rule applies to it`;
  return evaluated.map((each) => findMismatch(each, expectation, suite)).find(Boolean);
}

function findMismatch(
  { results, patched }: { results: readonly PolicyResult[]; patched: readonly AnyObject[] },
  { result, patchedResources, generatedResource: single, generatedResources = single ? [single] : [] }: Expectation,
  suite: Suite,
): string | undefined {
  const other = results.find(({ status }) => status !== result);
  if (other) return `expected ${result}, got ${other.status}: ${other.message}`;
  const generated = results.flatMap((each) => each.generated ?? []);
  if (generatedResources.length > 0 && generated.length === 0 && result === 'pass') return 'nothing was generated';

  const compare = (
    objects: readonly AnyObject[],
    files: string[],
    prepare: typeof withoutKyvernoLabels,
  ): string | undefined => {
    if (files.length === 0) return undefined;
    const expected = files.flatMap((file) => suite.expected.get(file) ?? []).map(prepare);
    return objects
      .map((object) => describeDifference(prepare(normalize(object, suite.types)), expected, files.join(', ')))
      .find(Boolean);
  };
  return (
    compare(patched, patchedResources ? [patchedResources] : [], (object) => object) ??
    compare(generated, generatedResources, withoutKyvernoLabels)
  );
}

const KYVERNO_LABEL = /^(?:generate\.kyverno\.io\/|app\.kubernetes\.io\/managed-by$)/;

/** Describes how an object differs from its namesake in `expected`. Nulls, empty maps and empty lists are ignored. */
function describeDifference(actual: AnyObject, expected: readonly AnyObject[], file: string): string | undefined {
  const counterpart = expected.find(
    (each) => each.apiVersion === actual.apiVersion && objectName(each) === objectName(actual),
  );
  if (!counterpart) return `${objectName(actual)} is not in ${file}`;
  const difference = firstDifference(dropEmpty(actual), dropEmpty(counterpart), '');
  return difference && `${objectName(actual)} differs from ${file} at ${difference}`;
}

/** Removes the labels with which Kyverno tracks generated objects. */
function withoutKyvernoLabels(object: AnyObject): AnyObject {
  const labels = Object.entries(object.metadata?.labels ?? {}).filter(([key]) => !KYVERNO_LABEL.test(key));
  return { ...object, metadata: { ...object.metadata, labels: Object.fromEntries(labels) } };
}

function dropEmpty(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value ?? undefined;
  const entries = Object.entries(value)
    .map(([key, each]) => [key, dropEmpty(each)] as const)
    .filter(([, each]) => each !== undefined);
  if (entries.length === 0) return undefined;
  return Array.isArray(value) ? entries.map(([, each]) => each) : Object.fromEntries(entries);
}

function firstDifference(actual: unknown, expected: unknown, path: string): string | undefined {
  const areLists = Array.isArray(actual) && Array.isArray(expected);
  if (!areLists && !(isObject(actual) && isObject(expected))) {
    const shown = (value: unknown): string => (value === undefined ? 'nothing' : formatValue(value));
    return actual === expected ? undefined : `${path.slice(1)}: expected ${shown(expected)}, got ${shown(actual)}`;
  }
  const [a, b] = [actual as JsonObject, expected as JsonObject];
  for (const key of new Set([...Object.keys(a), ...Object.keys(b)])) {
    const difference = firstDifference(getOwn(a, key), getOwn(b, key), areLists ? `${path}[${key}]` : `${path}.${key}`);
    if (difference) return difference;
  }
  return undefined;
}

const OPERATION = 'request.operation';

type RequestRunner = (object: AnyObject, expectation: Expectation) => readonly PolicyResult[];

/** Each distinct request is evaluated once, however many expected results refer to it. */
function createRequestRunner(suite: Suite): RequestRunner {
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
  const part = values.subresources?.find(
    ({ subresource }) => subresource.kind === object.kind && apiVersionOf(subresource) === object.apiVersion,
  );
  const whole = part
    ? { ...object, apiVersion: apiVersionOf(part.parentResource), kind: part.parentResource.kind }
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
