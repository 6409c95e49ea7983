// What ValidatingPolicy, MutatingPolicy and GeneratingPolicy have in common.
import type { Field } from '../../manifest/field.ts';
import type { Schema } from '../../manifest/schema/schema.ts';
import { inVersion } from '../equivalent.ts';
import { readSpec } from '../shape.ts';
import type { AnyObject, Evaluation, Phase, ResourceType, RuleResult } from '../types.ts';
import { type Retarget, type Variant, variantsOf } from './controllers.ts';
import { exemptionFrom } from './exceptions.ts';
import { matchResources } from './match.ts';
import { checkNamed, Session } from './session.ts';
import type { MatchResources, PolicySpec } from './specs.ts';
import { actionOf, checkAuditAnnotations, guarded, UNMATCHED } from './verdicts.ts';

export type Outcome = Omit<RuleResult, 'rule' | 'action'>;

/** A policy's spec, with the expressions that every kind has checked. */
export function readPolicy(source: Field<AnyObject>, schema: Schema): Field<PolicySpec> | undefined {
  const spec = readSpec<PolicySpec>(source, schema);
  if (!spec) return undefined;
  checkNamed(spec.at('matchConditions'));
  checkNamed(spec.at('variables'));
  checkAuditAnnotations(spec.at('auditAnnotations'));
  if (spec.value.evaluation?.mode !== 'JSON')
    spec.at('matchConstraints').at('resourceRules').require('a policy must say which objects it is for');
  return spec;
}

/** An ephemeral container is added through a subresource, but a policy for Pods is meant for it too. */
function matchedVersion(constraints: MatchResources, evaluation: Evaluation): ResourceType | undefined {
  const version = matchResources(constraints, evaluation);
  if (version || evaluation.request.subresource !== 'ephemeralcontainers') return version;
  return matchResources(constraints, { ...evaluation, request: { ...evaluation.request, subresource: undefined } });
}

export interface PhaseOptions {
  source: AnyObject;
  spec: PolicySpec;
  /** Without it, no rules are derived for controllers. */
  retarget?: Retarget;
  /** Runs for a request that matches, has no exception and meets the conditions. */
  body: (session: Session, variant: Variant, evaluation: Evaluation) => Outcome[];
}

export function phaseOf({ source, spec: written, retarget, body }: PhaseOptions): Phase {
  const variantFor = variantsOf(written, retarget);
  const { failurePolicy, validationActions, evaluation: { mode, admission } = {} } = written;
  // A policy for JSON payloads, or one for scans alone, has no say in what a server admits.
  const offlineOnly = mode === 'JSON' || admission?.enabled === false;
  const run = (variant: Variant, evaluation: Evaluation): RuleResult[] => {
    const { matchConditions, variables } = variant.spec;
    const outcomes = guarded((): Outcome[] => {
      const { verdict, exceptions } = exemptionFrom(source, evaluation);
      if (verdict) return [verdict];
      const session = new Session(evaluation, { variables, exceptions, confinedTo: evaluation.confinedTo });
      const matched = guarded(() => session.matches(matchConditions));
      if (matched === true) return body(session, variant, evaluation);
      return [matched === false || failurePolicy === 'Ignore' ? UNMATCHED : matched];
    });
    return [outcomes].flat().map((outcome) => ({
      ...outcome,
      rule: '',
      action: offlineOnly && mode !== 'JSON' ? 'Audit' : actionOf(validationActions, outcome, failurePolicy),
    }));
  };
  return (evaluation) => {
    if (evaluation.live && offlineOnly) return [];
    const { resource } = evaluation.request;
    const variant = variantFor(resource);
    const version = mode === 'JSON' ? resource : matchedVersion(variant.spec.matchConstraints ?? {}, evaluation);
    return version ? inVersion(version, evaluation, (converted) => run(variant, converted)) : [];
  };
}
