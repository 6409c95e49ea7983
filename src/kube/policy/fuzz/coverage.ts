// Finds the resource types that the policies match, and the rules that never fire.
import { isObject, stringifyJson } from '../../../base/json.ts';
import { type AddonKind, Catalog } from '../../machinery/schema/catalog.ts';
import type { Resource, Schema } from '../../machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import { addCrds } from '../../validation/create.ts';
import { getFilters, parseKind } from '../cluster-policy/match.ts';
import type { MatchBlock } from '../cluster-policy/spec.ts';
import { isViolation, type PolicyResult, ruleName } from '../engine/engine.ts';
import { listAt, valueAt } from '../engine/paths.ts';
import { guessResource } from '../engine/request.ts';
import type { AnyObject, Policy } from '../engine/types.ts';
import { matchesAny } from '../engine/wildcard.ts';
import type { Finding } from './findings.ts';
import { originalRuleName } from './harness.ts';

/** Matches the inputs that the fuzzer doesn't vary. It only creates objects, with no user or Namespace labels. */
const BEYOND_THE_OBJECT =
  /oldObject|object\.apiVersion|userInfo|"(?:subjects|roles|clusterRoles|targets|targetMatchConstraints|apiCall|imageRegistry|configMap)"|namespaceSelector|namespaceObject|serviceAccountName *\}|[rR]esource\.(?:[Gg]et|[Ll]ist)|request\.(?:roles|clusterRoles)|time_|time\.now/;
const OTHER_OPERATION = /\b(?:UPDATE|DELETE|CONNECT)\b/;

interface TrackedRule {
  policy: Policy;
  rule: string;
  text: string;
  types: readonly Resource[];
  /** An object of a kind that the rule matches, to show in the finding. */
  example?: AnyObject;
  reached?: 'matched' | 'fired';
}

/** Tracks which rules fire, to report those that never deny, mutate or generate anything. */
export class RuleCoverage {
  readonly #rules = new Map<Policy, TrackedRule[]>();
  readonly #unfinished = new Set<Resource>();

  constructor(policies: readonly Policy[], known: readonly Resource[]) {
    for (const policy of policies) {
      const tracked = getRules(policy.source).map((rule): TrackedRule => {
        const { name = '' } = rule as { name?: string };
        return { policy, rule: name, text: stringifyJson(rule), types: getMatchedTypes(rule, known) };
      });
      this.#rules.set(policy, tracked);
    }
  }

  /** Records that the search of a type has begun. */
  beginType(type: Resource, example: AnyObject): void {
    for (const tracked of [...this.#rules.values()].flat())
      if (tracked.types.includes(type)) tracked.example ??= example;
  }

  /** Records that the search of a type ran out of runs, so that its unfired rules are not findings. */
  markUnfinished(type: Resource): void {
    this.#unfinished.add(type);
  }

  record(result: PolicyResult, object: AnyObject): void {
    const tracked = this.#rules
      .get(result.policy)
      ?.find(({ rule }) => rule === result.rule || rule === originalRuleName(result));
    if (!tracked) return;
    if (!tracked.reached) [tracked.reached, tracked.example] = ['matched', object];
    if (result.patched || result.generated?.length || isViolation(result)) tracked.reached = 'fired';
  }

  report(): { findings: Finding[]; notes: string[] } {
    const findings: Finding[] = [];
    const notes: string[] = [];
    for (const { policy, rule, text, types, example, reached } of [...this.#rules.values()].flat()) {
      if (reached === 'fired') continue;
      const name = ruleName({ policy, rule });
      const otherRequests = OTHER_OPERATION.test(text) && !text.includes('CREATE') && !/NotEquals|NotIn|!=/.test(text);
      if (!example) notes.push(`${name} was not tried: its kinds are unknown, or need a --sample or their CRD`);
      else if (types.some((type) => this.#unfinished.has(type)))
        notes.push(`${name} had not fired when the runs were used up: raise --runs`);
      else if (otherRequests || BEYOND_THE_OBJECT.test(text))
        notes.push(`${name} never fired, but it depends on more than a new object`);
      else {
        const message = `${name} never fires: ${reached ? 'it refused and changed none of the objects' : 'it matched none of the objects'}`;
        findings.push({ type: 'never-fires', message, object: example, culprit: { policy, rule } });
      }
    }
    return { findings, notes };
  }
}

/** Returns a catalog of the built-in types, the CRDs' types, and a type inferred from each sample that has no CRD. */
export function buildCatalog(
  others: readonly AnyObject[],
  samples: readonly AnyObject[],
  addonKinds?: readonly AddonKind[],
): Catalog {
  const catalog = addCrds(new Catalog(addonKinds), [...others, ...samples]);
  for (const sample of samples) {
    const { apiVersion, kind } = sample;
    if (typeof apiVersion !== 'string' || typeof kind !== 'string' || catalog.find(apiVersion, kind)) continue;
    const { group, version, plural, namespaced } = guessResource(sample);
    const schema = { openAPIV3Schema: inferSchema({ ...sample, metadata: { name: '', labels: {}, annotations: {} } }) };
    const versions = [{ name: version, served: true, storage: true, schema }];
    const spec = { group, names: { kind, plural }, scope: namespaced ? 'Namespaced' : 'Cluster', versions };
    catalog.add({ spec } as CustomResourceDefinition);
  }
  return catalog;
}

function inferSchema(value: unknown): Schema {
  const open = { 'x-kubernetes-preserve-unknown-fields': true };
  if (Array.isArray(value)) return { type: 'array', items: inferSchema(value[0]) };
  if (!isObject(value)) return value == null ? open : { type: typeof value };
  const entries = Object.entries(value).map(([key, child]) => [key, inferSchema(child)] as const);
  if (entries.length === 0) return { type: 'object', additionalProperties: { type: 'string' } };
  return { ...open, type: 'object', properties: Object.fromEntries(entries) };
}

/** Returns a policy's rules. A policy of a CEL kind counts as one rule. */
export function getRules(policy: AnyObject): unknown[] {
  const rules = listAt(policy, ['spec', 'rules']);
  return rules.length > 0 ? rules : [policy.spec];
}

/** A kind or a plural, in these groups and versions. */
interface TypePattern {
  name: string;
  groups: string[];
  versions: string[];
}

/**
 * Returns the known types that a rule matches. A wildcard that covers Pods is represented by Pod. `pod` and `Pods` also
 * count as Pod, so that a rule with such a typo is tried and reported as never firing.
 */
export function getMatchedTypes(rule: unknown, known: readonly Resource[]): Resource[] {
  const texts = (parent: unknown, key: string): string[] => listAt(parent, [key]).map(String);
  const byKind = getFilters((valueAt(rule, ['match']) ?? {}) as MatchBlock)
    .flatMap(({ resources }) => resources?.kinds ?? [])
    .map(parseKind)
    .flatMap(({ group, version, kind, subresource }): TypePattern[] =>
      subresource ? [] : [{ name: kind, groups: [group], versions: [version] }],
    );
  const byPlural = listAt(rule, ['matchConstraints', 'resourceRules']).flatMap((each) =>
    texts(each, 'resources').map((name): TypePattern => ({
      name: name.replace('/*', ''),
      groups: texts(each, 'apiGroups'),
      versions: texts(each, 'apiVersions'),
    })),
  );
  return [...byKind, ...byPlural].flatMap(({ name, groups, versions }) => {
    const isNamed = (each: string): boolean => matchesAny([name.toLowerCase()], each.toLowerCase());
    const types = known
      .filter(({ group, version }) => matchesAny(groups, group) && matchesAny(versions, version))
      .filter(({ verbs, kind, plural }) => verbs.includes('create') && [kind, plural].some(isNamed));
    return types.find(({ kind }) => kind === 'Pod') ?? types.slice(0, 1);
  });
}
