// Finds the resource types that the policies match.
import { isObject } from '../../../base/json.ts';
import { type AddonKind, Catalog } from '../../machinery/schema/catalog.ts';
import type { Resource, Schema } from '../../machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import { addCrds } from '../../validation/create.ts';
import { getFilters, parseKind } from '../cluster-policy/match.ts';
import type { MatchBlock } from '../cluster-policy/spec.ts';
import { listAt, valueAt } from '../engine/paths.ts';
import { guessResource } from '../engine/request.ts';
import type { AnyObject } from '../engine/types.ts';
import { matchesAny } from '../engine/wildcard.ts';

/** Returns a catalog of the built-in types, the CRDs' types, and a type inferred from each sample that has no CRD. */
export function buildCatalog(
  others: readonly AnyObject[],
  samples: readonly AnyObject[],
  addonKinds?: readonly AddonKind[],
): Catalog {
  const catalog = addCrds(new Catalog(addonKinds), [...others, ...samples]);
  for (const sample of samples) {
    if (
      typeof sample.apiVersion !== 'string' ||
      typeof sample.kind !== 'string' ||
      catalog.find(sample.apiVersion, sample.kind)
    )
      continue;
    const { group, version, kind, plural, namespaced } = guessResource(sample);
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
    const types = known
      .filter(
        ({ verbs, group, version }) =>
          verbs.includes('create') && matchesAny(groups, group) && matchesAny(versions, version),
      )
      .filter(({ kind, plural }) =>
        [kind.toLowerCase(), plural].some((each) => matchesAny([name.toLowerCase()], each)),
      );
    return types.find(({ kind }) => kind === 'Pod') ?? types.slice(0, 1);
  });
}
