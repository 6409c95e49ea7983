// Kyverno's ClusterPolicy and Policy, whose rules use patterns and JMESPath. A policy is compiled once, to closures,
// and each request then runs those.
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { Field } from '../../machinery/field.ts';
import type { Phase } from '../engine/engine.ts';
import { findMatchingVersion, runInVersion } from '../engine/request.ts';
import type {
  AnyObject,
  PhaseHandler,
  Policy,
  PolicyContext,
  PolicyRequest,
  RuleOutcome,
  RuleResponse,
} from '../engine/types.ts';
import { matchesAny } from '../engine/wildcard.ts';
import { autogenRule, getAutogenControllers } from './autogen.ts';
import { compilePreconditions } from './context-loader.ts';
import { ClusterPolicyException } from './exception.ts';
import { compileGeneration } from './generate.ts';
import { checkMatch, getFilters, matchesRequest, matchesSelector } from './match.ts';
import { compileMutation } from './mutate.ts';
import { createRootScope, type RuleHandler } from './scope.ts';
import type { ClusterPolicySpec, Rule } from './spec.ts';
import { compileCelRule, compileImageVerification, compilePodSecurity, compileValidation } from './validate.ts';
import { compileTemplate } from './variables.ts';

/** Compiles a ClusterPolicy or a Policy. Autogen rules are compiled when their controller kind is first seen. */
export function compileClusterPolicy(specField: Field<ClusterPolicySpec>, source: AnyObject): Policy {
  const spec = specField.value;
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
        const responses = run(context);
        results.push(...responses);
        const object = phase === 'mutate' && responses[0]?.patched;
        if (object) context = { ...context, request: { ...context.request, object } };
        if (spec.applyRules === 'One' && responses.some(({ status }) => status === 'pass' || status === 'fail')) break;
      }
      return results;
    };
  };
  return {
    source,
    mutate: createPhase('mutate'),
    validate: createPhase('validate'),
    generate: createPhase('generate'),
  };
}

interface CompiledRule {
  readonly phase: Phase;
  readonly run: PhaseHandler;
}

const RULE_TYPES = ['validate', 'mutate', 'generate', 'verifyImages'] as const;
const skip = (message: string): RuleOutcome[] => [{ status: 'skip', message }];

/**
 * Compiles one rule. For each request it checks, in this order, `match`, `exclude`, the preconditions and the
 * exceptions, and then calls the handler for the rule's type.
 */
function compileRule(field: Field<Rule>, policy: { source: AnyObject; spec: ClusterPolicySpec }): CompiledRule {
  const { source, spec } = policy;
  const rule = field.value;
  checkMatch(field.at('match'), { isRequired: true });
  field.when('exclude', (exclude) => checkMatch(exclude, { isRequired: false }));
  if (RULE_TYPES.filter((type) => rule[type]).length !== 1)
    field.invalid(`needs exactly one of ${RULE_TYPES.join(', ')}`);
  if (!rule.validate?.cel) field.get('celPreconditions')?.forbidden('only a rule with validate.cel may have them');

  const phase = rule.generate || rule.mutate?.targets ? 'generate' : rule.mutate ? 'mutate' : 'validate';
  const [preconditions, handler] = [compilePreconditions(field), compileHandler(field)];
  const properties = compileTemplate<Record<string, string> | undefined>(field.at('reportProperties'));
  const { name = '', namespace = 'default' } = source.metadata ?? {};
  const names = { policy: source.kind === 'Policy' ? `${namespace}/${name}` : name, rule: rule.name };
  // Mutate and generate rules run for a deletion only if they list the DELETE operation.
  const ignoresDeletion =
    phase !== 'validate' && !getFilters(rule.match).some((each) => each.resources?.operations?.includes('DELETE'));

  const evaluate = (context: PolicyContext): RuleOutcome[] => {
    if (ignoresDeletion && !context.request.object) return [];
    if (rule.exclude && matchesRequest(rule.exclude, context)) return [];
    try {
      const scope = preconditions(createRootScope(context, { policy: source, rule }));
      if (!scope) return skip("the preconditions don't hold");
      const exceptions = context.attachments
        .filter((each) => each instanceof ClusterPolicyException)
        .filter((each) => each.covers(scope, names));
      const isPartial = rule.validate?.podSecurity && exceptions.every((each) => each.spec.podSecurity?.length);
      if (exceptions.length > 0 && !isPartial) {
        return skip(`the exception ${exceptions.map((each) => each.source.metadata?.name).join(', ')} covers it`);
      }
      const exclusions = exceptions.flatMap((each) => each.spec.podSecurity ?? []);
      const outcomes = handler(scope, exclusions);
      return rule.reportProperties ? outcomes.map((each) => ({ properties: properties(scope), ...each })) : outcomes;
    } catch (error) {
      return [{ status: 'error', message: errorMessage(error) }];
    }
  };

  /**
   * Implements `allowExistingViolations`: an object that already violated the rule can still be updated. That doesn't
   * apply to a rule about the request itself, which matches only a subresource or only certain users.
   */
  const isExistingViolation = ({ request, ...rest }: PolicyContext): boolean => {
    if (request.operation !== 'UPDATE' || rule.validate?.allowExistingViolations === false || rule.validate?.cel)
      return false;
    if (request.subresource === 'ephemeralcontainers' || request.subresource === 'scale') return false;
    const creation = { ...request, operation: 'CREATE', object: request.oldObject, oldObject: undefined } as const;
    const before = { ...rest, request: creation };
    const plain = { ...rest, request: { ...creation, subresource: undefined, user: request.user && {} } };
    return matchesRequest(rule.match, plain, { assumesUser: true }) && evaluate(before)[0]?.status === 'fail';
  };

  const respond: PhaseHandler = (context) =>
    evaluate(context).map((outcome) => {
      const action = getFailureAction({ spec, rule, isError: outcome.status === 'error' }, context);
      const isExisting = outcome.status === 'fail' && action === 'Enforce' && isExistingViolation(context);
      const [override] = isExisting ? skip('the object broke the rule before this change') : [];
      return { ...outcome, ...override, rule: rule.name, action };
    });

  const run: PhaseHandler = (context) => {
    const matches = (request: PolicyRequest): boolean =>
      matchesRequest(rule.match, { ...context, request }, { assumesUser: true });
    const version = findMatchingVersion(context, matches);
    return version ? runInVersion(version, context, respond) : [];
  };
  return { phase, run };
}

function compileHandler(field: Field<Rule>): RuleHandler {
  const [mutate, generate, validate] = [field.get('mutate'), field.get('generate'), field.get('validate')];
  if (mutate) return compileMutation(mutate);
  if (generate) return compileGeneration(generate);
  if (!validate) return compileImageVerification(field.value.verifyImages);

  const { pattern, anyPattern, deny, foreach, manifests, assert, message } = validate.value;
  const [podSecurity, cel] = [validate.get('podSecurity'), validate.get('cel')];
  const others = [podSecurity, cel, manifests, assert].filter(Boolean).length;
  if (others === 0) return compileValidation(validate);
  if (others > 1 || (pattern ?? anyPattern ?? deny ?? foreach)) {
    validate.invalid('needs exactly one of pattern, anyPattern, deny, foreach, podSecurity, cel');
  }
  if (podSecurity) return compilePodSecurity(podSecurity);
  if (cel) {
    const check = compileCelRule(cel, { preconditions: field.get('celPreconditions'), message });
    return ({ run }) => [check(run.context)];
  }
  return () => {
    throw new LxpodError('unsupported', `lxpod can't evaluate validate.${manifests ? 'manifests' : 'assert'}`);
  };
}

/** Returns what a failure or an error of the rule does to the request. */
export function getFailureAction(
  { spec, rule, isError }: { spec: ClusterPolicySpec; rule: Rule; isError: boolean },
  { request, resolver }: PolicyContext,
): RuleResponse['action'] {
  const nonBlocking = spec.emitWarning ? 'Warn' : 'Audit';
  if (spec.admission === false) return 'Audit';
  if (isError && (spec.webhookConfiguration?.failurePolicy ?? spec.failurePolicy) === 'Ignore') return nonBlocking;
  if (rule.generate || rule.mutate?.targets) return 'Warn';
  if (rule.mutate) return 'Enforce';

  const overrides = rule.validate?.failureActionOverrides ?? spec.validationFailureActionOverrides;
  const override = overrides?.find(
    ({ namespaces, namespaceSelector }) =>
      (namespaces ?? namespaceSelector) &&
      (!namespaces || matchesAny(namespaces, request.namespace)) &&
      (!namespaceSelector ||
        matchesSelector(namespaceSelector, resolver.namespace(request.namespace).metadata?.labels)),
  );
  const own = rule.validate?.failureAction ?? rule.verifyImages?.find((each) => each.failureAction)?.failureAction;
  const action = override?.action ?? own ?? spec.validationFailureAction;
  return action?.toLowerCase() === 'enforce' ? 'Enforce' : nonBlocking;
}
