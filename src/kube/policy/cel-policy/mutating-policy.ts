import { isObject } from '../../../base/json.ts';
import { toJson } from '../../cel/types/json.ts';
import type { Field } from '../../machinery/field.ts';
import { apiVersionOf, createRequest } from '../engine/request.ts';
import type { AnyObject, PolicyContext, Policy } from '../engine/types.ts';
import { type Retarget, rewriteExpressions, type Variant } from './autogen.ts';
import { checkExpression, checkNamedExpressions, Evaluator } from './evaluator.ts';
import { type Outcome, createPhase, readPolicySpec } from './kyverno-policy.ts';
import { matchResources } from './match.ts';
import { checkMutations, runMutations } from './mutations.ts';
import { type CelPolicySpec, SPECS } from './spec.ts';
import { catchAsOutcome, UNMATCHED } from './validations.ts';

const POD_FIELDS = /\b(object|oldObject)\.(spec|metadata\.(?:labels|annotations))/g;

/** Kyverno's autogen doesn't rewrite `variables` or JSON patches. */
const retarget: Retarget = (spec, path) => ({
  ...spec,
  matchConditions: rewriteExpressions(spec.matchConditions, POD_FIELDS, path),
  mutations: spec.mutations?.map((mutation) =>
    mutation.patchType === 'JSONPatch' ? mutation : rewriteExpressions(mutation, POD_FIELDS, path),
  ),
});

/** Returns the existing objects that the policy mutates when this request triggers it. */
function findTargets(
  evaluator: Evaluator,
  { targetMatchConstraints: match = {} }: CelPolicySpec,
  context: PolicyContext,
): AnyObject[] {
  if (match.expression) {
    const found = toJson(evaluator.evaluate(match.expression));
    return (isObject(found) && Array.isArray(found.items) ? (found.items as unknown[]) : [found]).filter(isObject);
  }
  const { resolver } = context;
  const namespace = evaluator.state.confinedTo ?? '';
  const resourceRules = match.resourceRules?.map((rule) => ({ ...rule, operations: ['*'] })) ?? [];
  const candidates = resourceRules.flatMap(({ apiGroups = [], apiVersions = [], resources = [] }) =>
    apiGroups
      .flatMap((group) => apiVersions.map((version) => apiVersionOf({ group, version })))
      .flatMap((apiVersion) => resources.flatMap((plural) => resolver.list({ apiVersion, plural, namespace }))),
  );
  return [...new Set(candidates)].filter((target) => {
    const request = createRequest(target, resolver.resource(target.apiVersion ?? '', target.kind ?? ''));
    return matchResources({ ...match, resourceRules }, { ...context, request }) !== undefined;
  });
}

function mutateTargets(trigger: Evaluator, { spec }: Variant, context: PolicyContext): Outcome[] {
  return findTargets(trigger, spec, context).map((target) => {
    const evaluator = new Evaluator(context, { variables: spec.variables, confinedTo: trigger.state.confinedTo });
    evaluator.object = target;
    return {
      ...catchAsOutcome(() =>
        evaluator.matches(spec.targetMatchConditions) ? runMutations(evaluator, { spec }) : UNMATCHED,
      ),
      target,
    };
  });
}

export function compileMutatingPolicy(field: Field<AnyObject>): Policy | undefined {
  const read = readPolicySpec(field, SPECS.MutatingPolicy);
  if (!read) return undefined;
  checkMutations(read.at('mutations'));
  checkNamedExpressions(read.at('targetMatchConditions'));
  const [source, spec] = [field.value, read.value];
  const { expression, resourceRules } = spec.targetMatchConstraints ?? {};
  if (expression) checkExpression(read.at('targetMatchConstraints').at('expression'));
  if (expression || resourceRules?.length)
    return { role: 'policy', source, generate: createPhase({ source, spec, body: mutateTargets }) };
  const body = (evaluator: Evaluator, variant: Variant): Outcome[] => [runMutations(evaluator, variant)];
  const reinvoke = spec.reinvocationPolicy === 'IfNeeded';
  return { role: 'policy', source, reinvoke, mutate: createPhase({ source, spec, retarget, body }) };
}
