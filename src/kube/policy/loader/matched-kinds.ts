// Finds typos in the kinds that a policy matches. A rule for `kinds: [pod]` or `resources: [Pods]` is well formed but
// matches nothing, so every object would pass it.
import { formatValue } from '../../../base/json.ts';
import { isBuiltInGroup, isUnservedKind } from '../../machinery/decode/identify.ts';
import { Field, type FieldError } from '../../machinery/field.ts';
import { BUILT_IN_RESOURCES } from '../../machinery/schema/catalog.ts';
import { findClosest } from '../../machinery/suggest.ts';
import type { MatchResources, ResourceRule } from '../cel-policy/spec.ts';
import { parseKind } from '../cluster-policy/match.ts';
import type { MatchBlock } from '../cluster-policy/spec.ts';
import type { AnyObject } from '../engine/types.ts';

interface Matcher {
  match?: MatchBlock;
  exclude?: MatchBlock;
}

/** The fields that select objects, in any kind of policy, binding or exception. */
interface Spec extends Matcher {
  rules?: Matcher[];
  matchConstraints?: MatchResources;
  matchResources?: MatchResources;
  targetMatchConstraints?: MatchResources;
}

/** Reports mistyped names of built-in kinds. The policy must already have compiled. */
export function checkMatchedKinds(policy: AnyObject): FieldError[] {
  const spec = new Field(policy as { spec?: Spec }).at('spec');
  const matches = [spec, ...spec.list('rules')].flatMap((each: Field<Matcher | undefined>) => [
    each.at('match'),
    each.at('exclude'),
  ]);
  for (const filter of matches.flatMap((match) => [match, ...match.list('any'), ...match.list('all')])) {
    for (const kind of (filter as Field<MatchBlock | undefined>).at('resources').list('kinds')) checkKindName(kind);
  }
  for (const key of ['matchConstraints', 'matchResources', 'targetMatchConstraints'] as const) {
    const match = spec.at(key);
    for (const rule of [...match.list('resourceRules'), ...match.list('excludeResourceRules')]) checkResources(rule);
  }
  return spec.errors;
}

function checkKindName(field: Field<string>): void {
  const { group, kind } = parseKind(field.value);
  const kinds = BUILT_IN_RESOURCES.map((each) => each.kind);
  if (/[*?{]/.test(kind) || kinds.includes(kind) || isUnservedKind(kind)) return;
  // Without a group, this may be a CRD's kind. Report only a different case or the plural of a built-in kind.
  const word = kind.toLowerCase();
  const respelled = BUILT_IN_RESOURCES.find(({ kind: right, plural }) => [right.toLowerCase(), plural].includes(word));
  if (group === '*') report(field, respelled?.kind);
  else if (isBuiltInGroup(group)) report(field, respelled?.kind ?? findClosest(kind, kinds));
}

function checkResources(rule: Field<ResourceRule>): void {
  if (!rule.value.apiGroups?.every(isBuiltInGroup)) return;
  const plurals = BUILT_IN_RESOURCES.map((each) => each.plural);
  for (const field of rule.list('resources')) {
    const [plural = ''] = field.value.split('/');
    if (!plurals.includes(plural)) report(field, findClosest(plural, plurals));
  }
}

function report(field: Field<string>, suggestion: string | undefined): void {
  if (suggestion) field.invalid(`matches no kind; did you mean ${formatValue(suggestion)}?`);
}
