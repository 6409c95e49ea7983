import { Field } from '../../manifest/field.ts';
import type { PhaseName } from '../admit.ts';
import { compileCelRule } from '../cel-kinds/classic-rule.ts';
import { conform } from '../shape.ts';
import type { AnyObject, Evaluation, Phase, Policy, RuleResult } from '../types.ts';
import { controllersOf, deriveRule } from './controllers.ts';
import { type CompiledRule, compileRule } from './rule.ts';
import { POLICY } from './schema.ts';
import type { PolicySpec } from './spec.ts';

/** Compiles a ClusterPolicy or a Policy. */
export function compilePolicy(field: Field<AnyObject>): Policy | undefined {
  const specField = conform<{ spec: PolicySpec }>(field, POLICY)?.at('spec');
  if (!specField) return undefined;
  const [source, spec] = [field.value, specField.value];
  const names = new Set<string>();
  const written = specField.list('rules').map((rule) => {
    rule.at('name').unique(names);
    return compileRule(rule, { source, spec });
  });

  const controllers = controllersOf(spec.rules, source.metadata?.annotations);
  const byKind = new Map<string, CompiledRule[]>();
  const rulesFor = (kind: string): CompiledRule[] => {
    if (!controllers.includes(kind)) return written;
    const derive = (): CompiledRule[] =>
      spec.rules
        .flatMap((rule) => deriveRule(rule, kind) ?? [])
        .map((rule) => compileRule(new Field(rule), { source, spec }));
    const rules = byKind.get(kind) ?? [...written, ...derive()];
    byKind.set(kind, rules);
    return rules;
  };

  const preconditions = specField.get('webhookConfiguration')?.get('matchConditions');
  const gate =
    preconditions && compileCelRule(preconditions.with({ expressions: [{ expression: 'true' }] }), { preconditions });
  const isOutside = (evaluation: Evaluation): boolean =>
    (spec.admission === false && evaluation.live === true) || gate?.(evaluation).status === 'skip';

  const phaseOf = (name: PhaseName): Phase | undefined => {
    if (!written.some(({ phase }) => phase === name)) return undefined;
    return (first) => {
      const results: RuleResult[] = [];
      let evaluation = first;
      for (const { phase, run } of isOutside(first) ? [] : rulesFor(first.request.resource.kind)) {
        if (phase !== name) continue;
        const given = run(evaluation);
        results.push(...given);
        const object = phase === 'mutate' && given[0]?.patched;
        if (object) evaluation = { ...evaluation, request: { ...evaluation.request, object } };
        if (spec.applyRules === 'One' && given.some(({ status }) => status === 'pass' || status === 'fail')) break;
      }
      return results;
    };
  };
  return {
    role: 'policy',
    source,
    mutate: phaseOf('mutate'),
    validate: phaseOf('validate'),
    generate: phaseOf('generate'),
  };
}
