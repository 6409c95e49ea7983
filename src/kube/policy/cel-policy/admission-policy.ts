// Kubernetes' ValidatingAdmissionPolicy and MutatingAdmissionPolicy, which take effect through their bindings.
import type { Field } from '../../machinery/field.ts';
import type { Schema } from '../../machinery/schema/schema.ts';
import { runInVersion } from '../engine/request.ts';
import { readSpec } from '../engine/shape.ts';
import type { AnyObject, Attachment, PolicyContext, PhaseHandler, Policy, RuleResponse } from '../engine/types.ts';
import { Evaluator } from './evaluator.ts';
import { type Outcome, readPolicySpec } from './kyverno-policy.ts';
import { checkParamRef, matchResources, resolveParams } from './match.ts';
import { checkMutations, runMutations } from './mutations.ts';
import { type BindingSpec, type CelPolicySpec, SPECS } from './spec.ts';
import { getValidationAction, checkValidations, catchAsOutcome, UNMATCHED, runValidations } from './validations.ts';

class Binding implements Attachment {
  readonly role = 'attachment';
  readonly source: AnyObject;
  readonly spec: BindingSpec;

  constructor(source: AnyObject, spec: BindingSpec) {
    this.source = source;
    this.spec = spec;
  }
}

export function compileBinding(source: Field<AnyObject>, schema: Schema): Attachment | undefined {
  const spec = readSpec<BindingSpec>(source, schema);
  if (!spec) return undefined;
  spec.when('paramRef', checkParamRef);
  const actions = spec.at('validationActions');
  if (actions.value?.includes('Deny') && actions.value.includes('Warn'))
    actions.invalid('must not contain both Deny and Warn');
  return new Binding(source.value, spec.value);
}

/**
 * Returns a policy's bindings. The API server ignores an unbound policy. The commands give it a default binding, so
 * that it can be tested alone.
 */
function getBindings(
  { kind, metadata: { name = '' } = {} }: AnyObject,
  { attachments, live }: PolicyContext,
): Binding[] {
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
  body: (evaluator: Evaluator) => Outcome,
): PhaseHandler {
  const { matchConstraints = {}, matchConditions, variables, paramKind, failurePolicy } = spec;
  const run = (bindings: readonly Binding[], context: PolicyContext): RuleResponse[] => {
    const results: RuleResponse[] = [];
    let { object } = context.request;
    for (const binding of bindings) {
      const { paramRef, validationActions } = binding.spec;
      const name = binding.source.metadata?.name;
      const report = (outcome: Outcome, actions?: string[]): void => {
        const properties = { ...outcome.properties, ...(name && { binding: name }) };
        results.push({
          ...outcome,
          rule: '',
          action: getValidationAction(actions, outcome, failurePolicy),
          properties,
        });
      };
      const found = catchAsOutcome(() => resolveParams(context, paramKind, paramRef));
      // A binding whose parameters can't be resolved denies the request, whatever its `validationActions`.
      if ('status' in found) report(found);
      for (const params of 'status' in found ? [] : found) {
        const evaluator = new Evaluator(context, { variables, params });
        evaluator.object = object;
        const outcome: Outcome = catchAsOutcome(() =>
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

export function compileValidatingAdmissionPolicy(field: Field<AnyObject>): Policy | undefined {
  const spec = readPolicySpec(field, SPECS.ValidatingAdmissionPolicy);
  if (!spec) return undefined;
  checkValidations(spec.at('validations'));
  if (!spec.value.auditAnnotations?.length)
    spec.at('validations').require('validations or auditAnnotations must contain at least one item');
  const source = field.value;
  return {
    role: 'policy',
    source,
    validate: createBoundPhase(source, spec.value, (evaluator) => runValidations(evaluator, spec.value)),
  };
}

export function compileMutatingAdmissionPolicy(field: Field<AnyObject>): Policy | undefined {
  const spec = readPolicySpec(field, SPECS.MutatingAdmissionPolicy);
  if (!spec) return undefined;
  checkMutations(spec.at('mutations'));
  const source = field.value;
  return {
    role: 'policy',
    source,
    reinvoke: spec.value.reinvocationPolicy === 'IfNeeded',
    mutate: createBoundPhase(source, spec.value, (evaluator) => runMutations(evaluator, { spec: spec.value })),
  };
}
