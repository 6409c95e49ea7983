// Kubernetes' own policies, which act through bindings.
import type { Field } from '../../manifest/field.ts';
import type { Schema } from '../../manifest/schema/schema.ts';
import { inVersion } from '../equivalent.ts';
import { readSpec } from '../shape.ts';
import type { AnyObject, Attachment, Evaluation, Phase, Policy, RuleResult } from '../types.ts';
import { type Outcome, readPolicy } from './kyverno-policy.ts';
import { matchResources } from './match.ts';
import { checkMutations, mutate } from './mutations.ts';
import { checkParamRef, paramsFor } from './params.ts';
import { Session } from './session.ts';
import { type BindingSpec, type PolicySpec, SPECS } from './specs.ts';
import { actionOf, checkValidations, guarded, UNMATCHED, validate } from './verdicts.ts';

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

/** A server ignores a policy that has no binding. Someone who tests one wants to see it act. */
function bindingsOf({ kind, metadata: { name = '' } = {} }: AnyObject, { attachments, live }: Evaluation): Binding[] {
  const bindings = attachments
    .filter((each) => each instanceof Binding)
    .filter(({ source, spec }) => source.kind === `${kind}Binding` && spec.policyName === name);
  return bindings.length > 0 || live ? bindings : [new Binding({}, { policyName: name })];
}

/** So that no policy can lock everyone out of mending it. */
const isExempt = ({ request: { resource } }: Evaluation): boolean =>
  resource.group === 'admissionregistration.k8s.io' && resource.kind.includes('AdmissionPolicy');

function boundPhase(source: AnyObject, spec: PolicySpec, body: (session: Session) => Outcome): Phase {
  const { matchConstraints = {}, matchConditions, variables, paramKind, failurePolicy } = spec;
  const run = (bindings: readonly Binding[], evaluation: Evaluation): RuleResult[] => {
    const results: RuleResult[] = [];
    let { object } = evaluation.request;
    for (const binding of bindings) {
      const { paramRef, validationActions } = binding.spec;
      const name = binding.source.metadata?.name;
      const report = (outcome: Outcome, actions?: string[]): void => {
        const properties = { ...outcome.properties, ...(name && { binding: name }) };
        results.push({ ...outcome, rule: '', action: actionOf(actions, outcome, failurePolicy), properties });
      };
      const found = guarded(() => paramsFor(evaluation, paramKind, paramRef));
      // A binding that can't be set up refuses the request, whatever its actions.
      if ('status' in found) report(found);
      for (const params of 'status' in found ? [] : found) {
        const session = new Session(evaluation, { variables, params });
        session.object = object;
        const outcome: Outcome = guarded(() => (session.matches(matchConditions) ? body(session) : UNMATCHED));
        object = outcome.patched ?? object;
        report(outcome, validationActions);
      }
    }
    return results;
  };
  return (evaluation) => {
    const version = isExempt(evaluation) ? undefined : matchResources(matchConstraints, evaluation);
    if (!version) return [];
    const bindings = bindingsOf(source, evaluation).filter((binding) =>
      matchResources(binding.spec.matchResources ?? {}, evaluation),
    );
    return inVersion(version, evaluation, (converted) => run(bindings, converted));
  };
}

export function compileValidatingAdmissionPolicy(field: Field<AnyObject>): Policy | undefined {
  const spec = readPolicy(field, SPECS.ValidatingAdmissionPolicy);
  if (!spec) return undefined;
  checkValidations(spec.at('validations'));
  if (!spec.value.auditAnnotations?.length)
    spec.at('validations').require('validations or auditAnnotations must contain at least one item');
  const source = field.value;
  return {
    role: 'policy',
    source,
    validate: boundPhase(source, spec.value, (session) => validate(session, spec.value)),
  };
}

export function compileMutatingAdmissionPolicy(field: Field<AnyObject>): Policy | undefined {
  const spec = readPolicy(field, SPECS.MutatingAdmissionPolicy);
  if (!spec) return undefined;
  checkMutations(spec.at('mutations'));
  const source = field.value;
  return {
    role: 'policy',
    source,
    reinvoke: spec.value.reinvocationPolicy === 'IfNeeded',
    mutate: boundPhase(source, spec.value, (session) => mutate(session, { spec: spec.value })),
  };
}
