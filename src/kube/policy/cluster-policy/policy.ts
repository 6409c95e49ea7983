// Kyverno's ClusterPolicy and Policy, whose rules use patterns and JMESPath. A policy is compiled once, to closures,
// and each request then runs those.
import { Field } from '../../machinery/field.ts';
import type { Phase } from '../engine/engine.ts';
import { validateShape } from '../engine/shape.ts';
import type { AnyObject, PolicyContext, PhaseHandler, Policy, RuleResponse } from '../engine/types.ts';
import { getAutogenControllers, autogenRule } from './autogen.ts';
import { compileCelRule } from './cel.ts';
import { type CompiledRule, compileRule } from './rule.ts';
import { POLICY } from './schema.ts';
import type { ClusterPolicySpec } from './spec.ts';

/**
 * Compiles a ClusterPolicy or a Policy. The autogen rules for a controller kind are compiled when that kind is first
 * seen.
 */
export function compileClusterPolicy(field: Field<AnyObject>): Policy | undefined {
  const specField = validateShape<{ spec: ClusterPolicySpec }>(field, POLICY)?.at('spec');
  if (!specField) return undefined;
  const [source, spec] = [field.value, specField.value];
  const names = new Set<string>();
  const written = specField.list('rules').map((rule) => {
    rule.at('name').unique(names);
    return compileRule(rule, { source, spec });
  });

  const controllers = getAutogenControllers(spec.rules, source.metadata?.annotations);
  const byKind = new Map<string, CompiledRule[]>();
  const rulesFor = (kind: string): CompiledRule[] => {
    if (!controllers.includes(kind)) return written;
    const derive = (): CompiledRule[] =>
      spec.rules
        .flatMap((rule) => autogenRule(rule, kind) ?? [])
        .map((rule) => compileRule(new Field(rule), { source, spec }));
    const rules = byKind.get(kind) ?? [...written, ...derive()];
    byKind.set(kind, rules);
    return rules;
  };

  const preconditions = specField.get('webhookConfiguration')?.get('matchConditions');
  const matchConditions =
    preconditions && compileCelRule(preconditions.with({ expressions: [{ expression: 'true' }] }), { preconditions });
  const isSkipped = (context: PolicyContext): boolean =>
    (spec.admission === false && context.live === true) || matchConditions?.(context).status === 'skip';

  const createPhase = (name: Phase): PhaseHandler | undefined => {
    if (!written.some(({ phase }) => phase === name)) return undefined;
    return (first) => {
      const results: RuleResponse[] = [];
      let context = first;
      for (const { phase, run } of isSkipped(first) ? [] : rulesFor(first.request.resource.kind)) {
        if (phase !== name) continue;
        const given = run(context);
        results.push(...given);
        const object = phase === 'mutate' && given[0]?.patched;
        if (object) context = { ...context, request: { ...context.request, object } };
        if (spec.applyRules === 'One' && given.some(({ status }) => status === 'pass' || status === 'fail')) break;
      }
      return results;
    };
  };
  return {
    role: 'policy',
    source,
    mutate: createPhase('mutate'),
    validate: createPhase('validate'),
    generate: createPhase('generate'),
  };
}
