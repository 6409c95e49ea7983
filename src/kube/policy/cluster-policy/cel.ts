// `validate.cel` and `celPreconditions` in a rule of a ClusterPolicy or Policy.
import type { Field } from '../../machinery/field.ts';
import { checkNamedExpressions, Evaluator } from '../cel-policy/evaluator.ts';
import { checkParamRef, resolveParams } from '../cel-policy/params.ts';
import { CEL_RULE, type CelRuleSpec, NAMED_EXPRESSIONS, type NamedExpression } from '../cel-policy/spec.ts';
import { checkAuditAnnotations, checkValidations, catchAsOutcome, runValidations } from '../cel-policy/validations.ts';
import { validateShape } from '../engine/shape.ts';
import type { PolicyContext, RuleOutcome } from '../engine/types.ts';

const UNMET: RuleOutcome = { status: 'skip', message: 'cel preconditions not met' };

/** The report property that marks a `fail` which was caused by an expression's error. */
export const CEL_ERROR = 'cel.error';

/**
 * Kyverno reports an expression's error in `validate.cel` as a failure. A feature that lxpod doesn't support stays an
 * error.
 */
function errorToFailure(outcome: RuleOutcome): RuleOutcome {
  const unsupported = 'unsupported' in outcome && outcome.unsupported === true;
  if (outcome.status !== 'error' || unsupported) return outcome;
  return { status: 'fail', message: outcome.message, properties: { [CEL_ERROR]: 'true' } };
}

export function compileCelRule(
  cel: Field,
  options: { preconditions?: Field | undefined; message?: string | undefined },
): (context: PolicyContext) => RuleOutcome {
  const rule = validateShape<CelRuleSpec>(cel, CEL_RULE);
  const conditions = options.preconditions?.value
    ? validateShape<NamedExpression[]>(options.preconditions, NAMED_EXPRESSIONS)
    : undefined;
  if (conditions) checkNamedExpressions(conditions);
  if (rule) {
    checkValidations(rule.at('expressions'));
    checkNamedExpressions(rule.at('variables'));
    checkAuditAnnotations(rule.at('auditAnnotations'));
    rule.when('paramRef', checkParamRef);
  }
  const { expressions = [], variables, auditAnnotations, paramKind, paramRef } = rule?.value ?? {};
  const validations = expressions.map((each) => ({ ...each, message: each.message || options.message }));
  return (context) => {
    const found = catchAsOutcome(() => resolveParams(context, paramKind, paramRef));
    if ('status' in found) return found;
    let outcome: RuleOutcome = { status: 'pass', message: 'success' };
    for (const params of found) {
      const evaluator = new Evaluator(context, { variables, params });
      outcome = catchAsOutcome(() =>
        evaluator.matches(conditions?.value) ? runValidations(evaluator, { validations, auditAnnotations }) : UNMET,
      );
      if (outcome.status !== 'pass') break;
    }
    return errorToFailure(outcome);
  };
}
