// The replacement for a stored policy that doesn't compile, for example one that another version of lxpod accepted.
import { matchResources } from '../cel-policy/match.ts';
import type { CelPolicySpec as CelSpec } from '../cel-policy/spec.ts';
import { getValidationAction } from '../cel-policy/validations.ts';
import { matchesRequest } from '../cluster-policy/match.ts';
import { getFailureAction as actionOfRule } from '../cluster-policy/rule.ts';
import type { ClusterPolicySpec as ClassicSpec } from '../cluster-policy/spec.ts';
import type { AnyObject, PolicyContext, Policy, RuleResponse } from '../engine/types.ts';
import { findPolicyKind } from './kinds.ts';

type Action = RuleResponse['action'];

/**
 * Returns a policy that fails closed. Each matching request gets an error, which denies it unless the policy only
 * audits or ignores errors. If the match itself is unreadable, every request matches. Writes of policies are exempt, so
 * that the broken policy can be fixed.
 */
export function fallbackPolicy(source: AnyObject, why: string): Policy {
  const error = { rule: '', status: 'error', message: `it must be mended or deleted: ${why}` } as const;
  const actionsOn = (context: PolicyContext): Action[] => {
    const { namespace } = source.metadata ?? {};
    const { request } = context;
    if ((namespace && namespace !== request.namespace) || findPolicyKind(request.object ?? {})) return [];
    try {
      return actionsOf(source, context, error);
    } catch {
      return ['Enforce'];
    }
  };
  return {
    role: 'policy',
    source,
    validate(context) {
      const actions = actionsOn(context);
      return actions.length === 0 ? [] : [{ ...error, action: actions.includes('Enforce') ? 'Enforce' : 'Warn' }];
    },
  };
}

function actionsOf(source: AnyObject, context: PolicyContext, error: Omit<RuleResponse, 'action'>): Action[] {
  // A broken exception or binding denies nothing.
  if (!source.kind?.endsWith('Policy')) return ['Warn'];
  if (findPolicyKind(source)?.group === 'kyverno.io') {
    const spec = source['spec'] as ClassicSpec;
    return spec.rules
      .filter(({ match }) => matchesRequest(match, context))
      .map((rule) => actionOfRule({ spec, rule, isError: true }, context));
  }
  const { matchConstraints = {}, validationActions, failurePolicy } = source['spec'] as CelSpec;
  return matchResources(matchConstraints, context)
    ? [getValidationAction(validationActions, error, failurePolicy)]
    : [];
}
