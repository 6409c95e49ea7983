// What ValidatingPolicy, MutatingPolicy and GeneratingPolicy have in common.
import type { Field } from '../../machinery/field.ts';
import type { Schema } from '../../machinery/schema/schema.ts';
import { runInVersion } from '../engine/equivalent.ts';
import { readSpec } from '../engine/shape.ts';
import type { AnyObject, PolicyContext, PhaseHandler, ResourceType, RuleResponse } from '../engine/types.ts';
import { type Retarget, type Variant, createAutogen } from './autogen.ts';
import { checkNamedExpressions, Evaluator } from './evaluator.ts';
import { evaluateExceptions } from './exception.ts';
import { matchResources } from './match.ts';
import type { MatchResources, CelPolicySpec } from './spec.ts';
import { getValidationAction, checkAuditAnnotations, catchAsOutcome, UNMATCHED } from './validations.ts';

export type Outcome = Omit<RuleResponse, 'rule' | 'action'>;

/** Validates a policy's spec, and compiles the expressions that all kinds have. */
export function readPolicySpec(source: Field<AnyObject>, schema: Schema): Field<CelPolicySpec> | undefined {
  const spec = readSpec<CelPolicySpec>(source, schema);
  if (!spec) return undefined;
  checkNamedExpressions(spec.at('matchConditions'));
  checkNamedExpressions(spec.at('variables'));
  checkAuditAnnotations(spec.at('auditAnnotations'));
  if (spec.value.evaluation?.mode !== 'JSON')
    spec.at('matchConstraints').at('resourceRules').require('a policy must say which objects it is for');
  return spec;
}

/** Ephemeral containers are added through a subresource, but a policy for Pods applies to them too. */
function matchedVersion(constraints: MatchResources, context: PolicyContext): ResourceType | undefined {
  const version = matchResources(constraints, context);
  if (version || context.request.subresource !== 'ephemeralcontainers') return version;
  return matchResources(constraints, { ...context, request: { ...context.request, subresource: undefined } });
}

export interface PhaseOptions {
  source: AnyObject;
  spec: CelPolicySpec;
  /** If undefined, there is no autogen for controllers. */
  retarget?: Retarget;
  /** Runs for a request that matches, has no exception and meets the conditions. */
  body: (evaluator: Evaluator, variant: Variant, context: PolicyContext) => Outcome[];
}

export function createPhase({ source, spec: written, retarget, body }: PhaseOptions): PhaseHandler {
  const variantFor = createAutogen(written, retarget);
  const { failurePolicy, validationActions, evaluation: { mode, admission } = {} } = written;
  // A policy for JSON payloads, or for background scans only, takes no part in admission.
  const offlineOnly = mode === 'JSON' || admission?.enabled === false;
  const run = (variant: Variant, context: PolicyContext): RuleResponse[] => {
    const { matchConditions, variables } = variant.spec;
    const outcomes = catchAsOutcome((): Outcome[] => {
      const { outcome, exceptions } = evaluateExceptions(source, context);
      if (outcome) return [outcome];
      const evaluator = new Evaluator(context, { variables, exceptions, confinedTo: context.confinedTo });
      const matched = catchAsOutcome(() => evaluator.matches(matchConditions));
      if (matched === true) return body(evaluator, variant, context);
      return [matched === false || failurePolicy === 'Ignore' ? UNMATCHED : matched];
    });
    return [outcomes].flat().map((outcome) => ({
      ...outcome,
      rule: '',
      action: offlineOnly && mode !== 'JSON' ? 'Audit' : getValidationAction(validationActions, outcome, failurePolicy),
    }));
  };
  return (context) => {
    if (context.live && offlineOnly) return [];
    const { resource } = context.request;
    const variant = variantFor(resource);
    const version = mode === 'JSON' ? resource : matchedVersion(variant.spec.matchConstraints ?? {}, context);
    return version ? runInVersion(version, context, (converted) => run(variant, converted)) : [];
  };
}
