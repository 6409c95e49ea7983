import type { Evaluation, RuleResult } from '../types.ts';
import { matchesAny } from '../wildcard.ts';
import { matchesSelector } from './match.ts';
import type { PolicySpec, Rule } from './spec.ts';

/** What a rule's result does to the request. */
export function actionOf(
  { spec, rule, isError }: { spec: PolicySpec; rule: Rule; isError: boolean },
  { request, environment }: Evaluation,
): RuleResult['action'] {
  const lenient = spec.emitWarning ? 'Warn' : 'Audit';
  if (spec.admission === false) return 'Audit';
  if (isError && (spec.webhookConfiguration?.failurePolicy ?? spec.failurePolicy) === 'Ignore') return lenient;
  if (rule.generate || rule.mutate?.targets) return 'Warn';
  if (rule.mutate) return 'Enforce';

  const overrides = rule.validate?.failureActionOverrides ?? spec.validationFailureActionOverrides;
  const override = overrides?.find(
    ({ namespaces, namespaceSelector }) =>
      (namespaces ?? namespaceSelector) &&
      (!namespaces || matchesAny(namespaces, request.namespace)) &&
      (!namespaceSelector ||
        matchesSelector(namespaceSelector, environment.namespace(request.namespace).metadata?.labels)),
  );
  const own = rule.validate?.failureAction ?? rule.verifyImages?.find((each) => each.failureAction)?.failureAction;
  return (override?.action ?? own ?? spec.validationFailureAction)?.toLowerCase() === 'enforce' ? 'Enforce' : lenient;
}
