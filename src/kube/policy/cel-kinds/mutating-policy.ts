import { toJson } from '../../cel/json.ts';
import type { Field } from '../../manifest/field.ts';
import { isObject } from '../../manifest/json.ts';
import { apiVersionOf, creationOf } from '../request.ts';
import type { AnyObject, Evaluation, Policy } from '../types.ts';
import { type Retarget, rewritten, type Variant } from './controllers.ts';
import { type Outcome, phaseOf, readPolicy } from './kyverno-policy.ts';
import { matchResources } from './match.ts';
import { checkMutations, mutate } from './mutations.ts';
import { checkExpression, checkNamed, Session } from './session.ts';
import { type PolicySpec, SPECS } from './specs.ts';
import { guarded, UNMATCHED } from './verdicts.ts';

const POD_FIELDS = /\b(object|oldObject)\.(spec|metadata\.(?:labels|annotations))/g;

/** Kyverno leaves variables and JSON patches as they are. */
const retarget: Retarget = (spec, path) => ({
  ...spec,
  matchConditions: rewritten(spec.matchConditions, POD_FIELDS, path),
  mutations: spec.mutations?.map((mutation) =>
    mutation.patchType === 'JSONPatch' ? mutation : rewritten(mutation, POD_FIELDS, path),
  ),
});

/** The existing objects that a request sets the policy on. */
function targetsOf(
  session: Session,
  { targetMatchConstraints: match = {} }: PolicySpec,
  evaluation: Evaluation,
): AnyObject[] {
  if (match.expression) {
    const found = toJson(session.evaluate(match.expression));
    return (isObject(found) && Array.isArray(found.items) ? (found.items as unknown[]) : [found]).filter(isObject);
  }
  const { environment } = evaluation;
  const namespace = session.host.confinedTo ?? '';
  const resourceRules = match.resourceRules?.map((rule) => ({ ...rule, operations: ['*'] })) ?? [];
  const candidates = resourceRules.flatMap(({ apiGroups = [], apiVersions = [], resources = [] }) =>
    apiGroups
      .flatMap((group) => apiVersions.map((version) => apiVersionOf({ group, version })))
      .flatMap((apiVersion) => resources.flatMap((plural) => environment.list({ apiVersion, plural, namespace }))),
  );
  return [...new Set(candidates)].filter((target) => {
    const request = creationOf(target, environment.resource(target.apiVersion ?? '', target.kind ?? ''));
    return matchResources({ ...match, resourceRules }, { ...evaluation, request }) !== undefined;
  });
}

function mutateTargets(trigger: Session, { spec }: Variant, evaluation: Evaluation): Outcome[] {
  return targetsOf(trigger, spec, evaluation).map((target) => {
    const session = new Session(evaluation, { variables: spec.variables, confinedTo: trigger.host.confinedTo });
    session.object = target;
    return {
      ...guarded(() => (session.matches(spec.targetMatchConditions) ? mutate(session, { spec }) : UNMATCHED)),
      target,
    };
  });
}

export function compileMutatingPolicy(field: Field<AnyObject>): Policy | undefined {
  const read = readPolicy(field, SPECS.MutatingPolicy);
  if (!read) return undefined;
  checkMutations(read.at('mutations'));
  checkNamed(read.at('targetMatchConditions'));
  const [source, spec] = [field.value, read.value];
  const { expression, resourceRules } = spec.targetMatchConstraints ?? {};
  if (expression) checkExpression(read.at('targetMatchConstraints').at('expression'));
  if (expression || resourceRules?.length)
    return { role: 'policy', source, generate: phaseOf({ source, spec, body: mutateTargets }) };
  const body = (session: Session, variant: Variant): Outcome[] => [mutate(session, variant)];
  const reinvoke = spec.reinvocationPolicy === 'IfNeeded';
  return { role: 'policy', source, reinvoke, mutate: phaseOf({ source, spec, retarget, body }) };
}
