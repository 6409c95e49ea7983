import type { PolicyContext, RuleResponse } from '../types.ts';
import { matchesAny } from '../wildcard.ts';
import { matchesSelector } from './match.ts';
import type { ClusterPolicySpec, Rule } from './spec.ts';

/** What a rule's result does to the request. */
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
  return (override?.action ?? own ?? spec.validationFailureAction)?.toLowerCase() === 'enforce'
    ? 'Enforce'
    : nonBlocking;
}
