// The policy fuzzer behind `lxpod policy fuzz`. For each kind that the policies match, an `Explorer` edits seed
// objects, the `Harness` runs the policies on them, and `Findings` collects the defects that show.
import { stringifyJson } from '../../../base/json.ts';
import type { AddonKind } from '../../machinery/schema/catalog.ts';
import { objectName, type PolicySet } from '../engine/engine.ts';
import { createResolver, staticLookups } from '../engine/resolver.ts';
import type { AnyObject, Policy } from '../engine/types.ts';
import type { Standard } from '../pod-security/standard.ts';
import { validateObject } from './apply-edit.ts';
import { RuleCoverage } from './coverage.ts';
import { defaultDictionary } from './dictionary.ts';
import { Explorer, type Search } from './explorer.ts';
import { type Finding, Findings } from './findings.ts';
import { Harness } from './harness.ts';
import { buildCatalog, getMatchedTypes, getRules } from './matched-types.ts';
import { Random } from './random.ts';
import { createSeeds } from './seeds.ts';
import { Vocabulary } from './vocabulary.ts';

export interface FuzzOptions {
  readonly addonKinds?: readonly AddonKind[];
  seed: number;
  /** The approximate number of objects to evaluate. */
  runs: number;
  against?: Standard | undefined;
  dictionary?: readonly string[] | undefined;
  /** Objects to start from. */
  samples?: readonly AnyObject[];
  /** Objects for rules to look up. CRDs here or among the samples describe custom kinds. */
  others?: readonly AnyObject[];
}

export interface FuzzResult {
  findings: Finding[];
  /** What was left unexplored, and why. */
  notes: string[];
  runs: number;
}

const MIN_RUNS_PER_TYPE = 500;

export function fuzz(set: PolicySet, options: FuzzOptions): FuzzResult {
  const { against, samples = [], others = [], dictionary = defaultDictionary() } = options;
  const catalog = buildCatalog(others, samples, options.addonKinds);
  const now = Date.now();
  const resolver = createResolver({ ...staticLookups(others, catalog.all()), now: () => now });
  const harness = new Harness(set, resolver, catalog);
  const findings = new Findings(harness, against);
  const coverage = new RuleCoverage(set.policies, catalog.all());
  const random = new Random(options.seed);
  const vocabularies = new Map(
    set.policies.map((policy) => [policy, new Vocabulary(policy.source, getRelatedObjects(policy, set, others))]),
  );
  const constants = [...vocabularies.values()].flatMap((vocabulary) => vocabulary.constants);
  const standards = against !== undefined || [...vocabularies.values()].some((each) => each.mentions('podSecurity'));
  const notes: string[] = [];

  const typesByPolicy = new Map(
    set.policies.map((policy) => [
      policy,
      getRules(policy.source).flatMap((rule) => getMatchedTypes(rule, catalog.all())),
    ]),
  );
  const pod = against && catalog.find('v1', 'Pod');
  const types = new Set([...(pod ? [pod] : []), ...[...typesByPolicy.values()].flat()]);
  for (const sample of samples.filter(({ kind }) => kind !== 'CustomResourceDefinition')) {
    const type = catalog.find(sample.apiVersion ?? '', sample.kind ?? '');
    const [error] = type ? validateObject(sample, type) : [];
    const reason = type && types.has(type) ? error && `${error.field}: ${error.message}` : 'no policy is for its kind';
    if (reason) notes.push(`the sample ${objectName(sample)} was not used: ${reason}`);
  }
  for (const type of types) {
    const relevant = set.policies.filter((policy) => typesByPolicy.get(policy)?.includes(type));
    const namespaces = new Set([undefined, ...relevant.map(({ source }) => source.metadata?.namespace)]);
    const seeds = [
      ...[...namespaces].flatMap((namespace) => createSeeds(type, namespace)),
      ...samples.filter(({ apiVersion, kind }) => apiVersion === type.apiVersion && kind === type.kind),
    ];
    const search: Search = {
      harness,
      findings,
      random,
      standards,
      vocabularies: new Map([...vocabularies].filter(([policy]) => relevant.includes(policy))),
      tokens: [...dictionary, ...constants],
      onResult: (result, object) => coverage.record(result, object),
    };
    const start = seeds.find((seed) => harness.run(seed));
    if (start) coverage.beginType(type, start);
    const runs = Math.max(options.runs / types.size, Math.min(options.runs, MIN_RUNS_PER_TYPE));
    const { admitted, finished } = new Explorer(search, type).run(seeds, runs);
    if (!finished) coverage.markUnfinished(type);
    if (!admitted)
      notes.push(`no ${type.kind} was found that the policies admit, so holes can't show: give one with --sample`);
  }
  const unfired = coverage.report();
  return { findings: [...findings.all, ...unfired.findings], notes: [...notes, ...unfired.notes], runs: harness.runs };
}

/**
 * Returns the objects whose constants a policy may compare against: its exceptions, its bindings, and any parameters.
 */
function getRelatedObjects({ source }: Policy, { attachments }: PolicySet, others: readonly AnyObject[]): AnyObject[] {
  const name = stringifyJson(source.metadata?.name);
  const own = attachments.map((each) => each.source).filter(({ spec }) => stringifyJson(spec).includes(name));
  return [...own, ...others.filter(({ kind }) => kind !== 'CustomResourceDefinition')];
}
