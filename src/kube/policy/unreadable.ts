// What stands in for a stored policy that doesn't compile, as one from another version of lxpod may not.
import { matchResources } from './cel-kinds/match.ts';
import type { PolicySpec as CelSpec } from './cel-kinds/specs.ts';
import { actionOf } from './cel-kinds/verdicts.ts';
import { actionOf as actionOfRule } from './classic/action.ts';
import { matches } from './classic/match.ts';
import type { PolicySpec as ClassicSpec } from './classic/spec.ts';
import { policyKindOf } from './kinds.ts';
import type { AnyObject, Evaluation, Policy, RuleResult } from './types.ts';

type Action = RuleResult['action'];

/**
 * Each request that the policy matches gets an error, which refuses it unless the policy only audits or ignores errors.
 * If not even its match can be read, it matches everything. Policies can still be written, so that it can be mended.
 */
export function unreadablePolicy(source: AnyObject, why: string): Policy {
  const error = { rule: '', status: 'error', message: `it must be mended or deleted: ${why}` } as const;
  const actionsOn = (evaluation: Evaluation): Action[] => {
    const { namespace } = source.metadata ?? {};
    const { request } = evaluation;
    if ((namespace && namespace !== request.namespace) || policyKindOf(request.object ?? {})) return [];
    try {
      return actionsOf(source, evaluation, error);
    } catch {
      return ['Enforce'];
    }
  };
  return {
    role: 'policy',
    source,
    validate(evaluation) {
      const actions = actionsOn(evaluation);
      return actions.length === 0 ? [] : [{ ...error, action: actions.includes('Enforce') ? 'Enforce' : 'Warn' }];
    },
  };
}

function actionsOf(source: AnyObject, evaluation: Evaluation, error: Omit<RuleResult, 'action'>): Action[] {
  // An exception or a binding that can't be read refuses nothing by itself.
  if (!source.kind?.endsWith('Policy')) return ['Warn'];
  if (policyKindOf(source)?.group === 'kyverno.io') {
    const spec = source['spec'] as ClassicSpec;
    return spec.rules
      .filter(({ match }) => matches(match, evaluation))
      .map((rule) => actionOfRule({ spec, rule, isError: true }, evaluation));
  }
  const { matchConstraints = {}, validationActions, failurePolicy } = source['spec'] as CelSpec;
  return matchResources(matchConstraints, evaluation) ? [actionOf(validationActions, error, failurePolicy)] : [];
}
