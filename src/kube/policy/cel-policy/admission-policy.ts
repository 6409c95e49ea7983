// Kubernetes' ValidatingAdmissionPolicy and MutatingAdmissionPolicy, which take effect through their bindings.
import type { Field } from '../../machinery/field.ts';
import { runInVersion } from '../engine/request.ts';
import {
  type AnyObject,
  Attachment,
  type PhaseHandler,
  type Policy,
  type PolicyContext,
  type RuleOutcome,
  type RuleResponse,
} from '../engine/types.ts';
import { Evaluator } from './evaluator.ts';
import { checkPolicySpec } from './kyverno-policy.ts';
import { checkParamRef, matchResources, resolveParams } from './match.ts';
import { runMutations } from './mutations.ts';
import type { BindingSpec, CelPolicySpec } from './spec.ts';
import { catchAsOutcome, getValidationAction, runValidations, UNMATCHED } from './validations.ts';

class Binding extends Attachment<BindingSpec> {}

export function compileBinding(spec: Field<BindingSpec>, source: AnyObject): Attachment {
  spec.when('paramRef', checkParamRef);
  const actions = spec.at('validationActions');
  if (actions.value?.includes('Deny') && actions.value.includes('Warn'))
    actions.invalid('must not contain both Deny and Warn');
  return new Binding(source, spec.value);
}

/**
 * Returns a policy's bindings. The API server ignores an unbound policy. The commands give it a default binding, so
 * that it can be tested alone.
 */
function getBindings({ kind, metadata }: AnyObject, { attachments, live }: PolicyContext): Binding[] {
  const name = metadata?.name ?? '';
  const bindings = attachments
    .filter((each) => each instanceof Binding)
    .filter(({ source, spec }) => source.kind === `${kind}Binding` && spec.policyName === name);
  return bindings.length > 0 || live ? bindings : [new Binding({}, { policyName: name })];
}

/** As in Kubernetes, admission policies and their bindings are exempt, so that a broken one can always be fixed. */
const isExempt = ({ request: { resource } }: PolicyContext): boolean =>
  resource.group === 'admissionregistration.k8s.io' && resource.kind.includes('AdmissionPolicy');

function createBoundPhase(
  source: AnyObject,
  spec: CelPolicySpec,
  body: (evaluator: Evaluator) => RuleOutcome,
): PhaseHandler {
  const { matchConstraints = {}, matchConditions, variables, paramKind, failurePolicy } = spec;
  const run = (bindings: readonly Binding[], context: PolicyContext): RuleResponse[] => {
    const results: RuleResponse[] = [];
    let { object } = context.request;
    for (const binding of bindings) {
      const { paramRef, validationActions } = binding.spec;
      const name = binding.source.metadata?.name;
      const report = (outcome: RuleOutcome, actions?: string[]): void => {
        const properties = { ...outcome.properties, ...(name && { binding: name }) };
        const action = getValidationAction(actions, outcome.status, failurePolicy);
        results.push({ ...outcome, rule: '', action, properties });
      };
      const found = catchAsOutcome(() => resolveParams(context, paramKind, paramRef));
      // A binding whose parameters can't be resolved denies the request, whatever its `validationActions`.
      if ('status' in found) report(found);
      for (const params of 'status' in found ? [] : found) {
        const evaluator = new Evaluator(context, { variables, params, object, authorize: context.request.authorize });
        const outcome: RuleOutcome = catchAsOutcome(() =>
          evaluator.matches(matchConditions) ? body(evaluator) : UNMATCHED,
        );
        object = outcome.patched ?? object;
        report(outcome, validationActions);
      }
    }
    return results;
  };
  return (context) => {
    const version = isExempt(context) ? undefined : matchResources(matchConstraints, context);
    if (!version) return [];
    const bindings = getBindings(source, context).filter((binding) =>
      matchResources(binding.spec.matchResources ?? {}, context),
    );
    return runInVersion(version, context, (converted) => run(bindings, converted));
  };
}

export function compileValidatingAdmissionPolicy(field: Field<CelPolicySpec>, source: AnyObject): Policy {
  const spec = checkPolicySpec(field);
  if (!spec.auditAnnotations?.length)
    field.at('validations').require('validations or auditAnnotations must contain at least one item');
  return { source, validate: createBoundPhase(source, spec, (evaluator) => runValidations(evaluator, spec)) };
}

export function compileMutatingAdmissionPolicy(field: Field<CelPolicySpec>, source: AnyObject): Policy {
  const spec = checkPolicySpec(field);
  const mutate = createBoundPhase(source, spec, (evaluator) => runMutations(evaluator, { spec }));
  return { source, mutate, reinvoke: spec.reinvocationPolicy === 'IfNeeded' };
}
