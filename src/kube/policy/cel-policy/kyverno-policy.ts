// What ValidatingPolicy, MutatingPolicy and GeneratingPolicy have in common.
import { isObject } from '../../../base/json.ts';
import { toJson } from '../../cel/types/json.ts';
import type { Field } from '../../machinery/field.ts';
import type { Schema } from '../../machinery/schema/schema.ts';
import { apiVersionOf, createRequest, runInVersion } from '../engine/request.ts';
import { readSpec } from '../engine/shape.ts';
import type { AnyObject, PhaseHandler, Policy, PolicyContext, ResourceType, RuleResponse } from '../engine/types.ts';
import { createAutogen, type Retarget, rewriteExpressions, type Variant } from './autogen.ts';
import { checkExpression, checkNamedExpressions, Evaluator } from './evaluator.ts';
import { evaluateExceptions } from './exception.ts';
import { matchResources } from './match.ts';
import { checkMutations, runMutations } from './mutations.ts';
import { type CelPolicySpec, type MatchResources, SPECS } from './spec.ts';
import {
  catchAsOutcome,
  checkAuditAnnotations,
  checkValidations,
  getValidationAction,
  runValidations,
  UNMATCHED,
} from './validations.ts';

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

/** The paths that autogen rewrites. A Pod template has no namespace, so `metadata.namespace` stays the controller's. */
const VALIDATING_AUTOGEN_PATHS = /\b(object|oldObject)\.(spec|metadata(?!\.namespace\b))/g;

export function compileValidatingPolicy(field: Field<AnyObject>): Policy | undefined {
  const spec = readPolicySpec(field, SPECS.ValidatingPolicy);
  if (!spec) return undefined;
  checkValidations(spec.at('validations'));
  const source = field.value;
  return {
    role: 'policy',
    source,
    validate: createPhase({
      source,
      spec: spec.value,
      retarget: (whole, path) => rewriteExpressions(whole, VALIDATING_AUTOGEN_PATHS, path),
      body: (evaluator, variant) => [runValidations(evaluator, variant.spec)],
    }),
  };
}

const MUTATING_AUTOGEN_PATHS = /\b(object|oldObject)\.(spec|metadata\.(?:labels|annotations))/g;

/** Kyverno's autogen doesn't rewrite `variables` or JSON patches. */
const retarget: Retarget = (spec, path) => ({
  ...spec,
  matchConditions: rewriteExpressions(spec.matchConditions, MUTATING_AUTOGEN_PATHS, path),
  mutations: spec.mutations?.map((mutation) =>
    mutation.patchType === 'JSONPatch' ? mutation : rewriteExpressions(mutation, MUTATING_AUTOGEN_PATHS, path),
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
