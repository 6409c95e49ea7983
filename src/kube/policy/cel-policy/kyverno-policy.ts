// Kyverno's ValidatingPolicy and MutatingPolicy, and the parts that the other CEL kinds share with them.
import { isObject } from '../../../base/json.ts';
import { toJson } from '../../cel/types/json.ts';
import type { Field } from '../../machinery/field.ts';
import { apiVersionOf } from '../../types/group-version.ts';
import { createRequest, runInVersion } from '../engine/request.ts';
import type {
  AnyObject,
  PhaseHandler,
  Policy,
  PolicyContext,
  ResourceType,
  RuleOutcome,
  RuleResponse,
} from '../engine/types.ts';
import { createAutogen, type Retarget, rewriteExpressions, type Variant } from './autogen.ts';
import { checkExpression, checkNamedExpressions, Evaluator } from './evaluator.ts';
import { evaluateExceptions } from './exception.ts';
import { itemsOrSelf } from './lookup-library.ts';
import { matchResources } from './match.ts';
import { checkMutations, runMutations } from './mutations.ts';
import type { CelPolicySpec, MatchResources } from './spec.ts';
import {
  catchAsOutcome,
  checkAuditAnnotations,
  checkValidations,
  getValidationAction,
  runValidations,
  UNMATCHED,
} from './validations.ts';

/** Reports the expressions that don't compile and the other errors that a schema can't express, and returns the spec. */
export function checkPolicySpec(spec: Field<CelPolicySpec>): CelPolicySpec {
  checkNamedExpressions(spec.at('matchConditions'));
  checkNamedExpressions(spec.at('variables'));
  checkAuditAnnotations(spec.at('auditAnnotations'));
  if (spec.value.evaluation?.mode !== 'JSON')
    spec.at('matchConstraints').at('resourceRules').require('a policy must say which objects it is for');
  checkValidations(spec.at('validations'));
  checkMutations(spec.at('mutations'));
  checkNamedExpressions(spec.at('targetMatchConditions'));
  return spec.value;
}

/** Ephemeral containers are added through a subresource, but a policy for Pods applies to them too. */
function matchedVersion(constraints: MatchResources, context: PolicyContext): ResourceType | undefined {
  const version = matchResources(constraints, context);
  if (version || context.request.subresource !== 'ephemeralcontainers') return version;
  return matchResources(constraints, { ...context, request: { ...context.request, subresource: undefined } });
}

interface PhaseOptions {
  source: AnyObject;
  spec: CelPolicySpec;
  /** If undefined, there is no autogen for controllers. */
  retarget?: Retarget;
  /** Runs for a request that matches, has no exception and meets the conditions. */
  body: (evaluator: Evaluator, variant: Variant, context: PolicyContext) => RuleOutcome[];
}

export function createPhase({ source, spec: written, retarget, body }: PhaseOptions): PhaseHandler {
  const variantFor = createAutogen(written, retarget);
  const { failurePolicy, validationActions, evaluation: { mode, admission } = {} } = written;
  // A policy for JSON payloads, or for background scans only, takes no part in admission.
  const offlineOnly = mode === 'JSON' || admission?.enabled === false;
  const run = (variant: Variant, context: PolicyContext): RuleResponse[] => {
    const { matchConditions, variables } = variant.spec;
    const outcomes = catchAsOutcome((): RuleOutcome[] => {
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
      action:
        offlineOnly && mode !== 'JSON'
          ? 'Audit'
          : getValidationAction(validationActions, outcome.status, failurePolicy),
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

export function compileValidatingPolicy(field: Field<CelPolicySpec>, source: AnyObject): Policy {
  const validate = createPhase({
    source,
    spec: checkPolicySpec(field),
    retarget: (spec, path) => rewriteExpressions(spec, VALIDATING_AUTOGEN_PATHS, path),
    body: (evaluator, { spec }) => [runValidations(evaluator, spec)],
  });
  return { source, validate };
}

const MUTATING_AUTOGEN_PATHS = /\b(object|oldObject)\.(spec|metadata\.(?:labels|annotations))/g;

/** Kyverno's autogen doesn't rewrite `variables` or JSON patches. */
const retargetMutations: Retarget = (spec, path) => ({
  ...spec,
  matchConditions: rewriteExpressions(spec.matchConditions, MUTATING_AUTOGEN_PATHS, path),
  mutations: spec.mutations?.map((mutation) =>
    mutation.patchType === 'JSONPatch' ? mutation : rewriteExpressions(mutation, MUTATING_AUTOGEN_PATHS, path),
  ),
});

/** Returns the existing objects that the policy mutates when this request triggers it. */
function findTargets(evaluator: Evaluator, spec: CelPolicySpec, context: PolicyContext): AnyObject[] {
  const match = spec.targetMatchConstraints ?? {};
  if (match.expression) return itemsOrSelf(toJson(evaluator.evaluate(match.expression))).filter(isObject);
  const { resolver } = context;
  const namespace = context.confinedTo ?? '';
  const resourceRules = match.resourceRules?.map((rule) => ({ ...rule, operations: ['*' as const] })) ?? [];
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

function mutateTargets(trigger: Evaluator, { spec }: Variant, context: PolicyContext): RuleOutcome[] {
  return findTargets(trigger, spec, context).map((target) => {
    const evaluator = new Evaluator(context, {
      variables: spec.variables,
      object: target,
      confinedTo: context.confinedTo,
    });
    const mutate = (): RuleOutcome =>
      evaluator.matches(spec.targetMatchConditions) ? runMutations(evaluator, { spec }) : UNMATCHED;
    return { ...catchAsOutcome(mutate), target };
  });
}

export function compileMutatingPolicy(field: Field<CelPolicySpec>, source: AnyObject): Policy {
  const spec = checkPolicySpec(field);
  const { expression, resourceRules } = spec.targetMatchConstraints ?? {};
  if (expression) checkExpression(field.at('targetMatchConstraints').at('expression'));
  if (expression || resourceRules?.length)
    return { source, generate: createPhase({ source, spec, body: mutateTargets }) };
  const body: PhaseOptions['body'] = (evaluator, variant) => [runMutations(evaluator, variant)];
  const mutate = createPhase({ source, spec, retarget: retargetMutations, body });
  return { source, mutate, reinvoke: spec.reinvocationPolicy === 'IfNeeded' };
}
