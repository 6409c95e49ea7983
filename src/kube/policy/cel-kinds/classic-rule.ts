// `validate.cel` and `celPreconditions` in a rule of a ClusterPolicy or Policy.
import type { Field } from '../../manifest/field.ts';
import { conform } from '../shape.ts';
import type { Evaluation, Verdict } from '../types.ts';
import { checkParamRef, paramsFor } from './params.ts';
import { checkNamed, Session } from './session.ts';
import { CEL_RULE, type CelRuleSpec, NAMED_EXPRESSIONS, type NamedExpression } from './specs.ts';
import { checkAuditAnnotations, checkValidations, guarded, validate } from './verdicts.ts';

const UNMET: Verdict = { status: 'skip', message: 'cel preconditions not met' };

/** The property that marks a `fail` which is really an expression's error. */
export const CEL_ERROR = 'cel.error';

/** Kyverno counts an expression's error as a failure here. What lxpod can't evaluate stays an error. */
function asKyverno(verdict: Verdict): Verdict {
  const unsupported = 'unsupported' in verdict && verdict.unsupported === true;
  if (verdict.status !== 'error' || unsupported) return verdict;
  return { status: 'fail', message: verdict.message, properties: { [CEL_ERROR]: 'true' } };
}

export function compileCelRule(
  cel: Field,
  options: { preconditions?: Field | undefined; message?: string | undefined },
): (evaluation: Evaluation) => Verdict {
  const rule = conform<CelRuleSpec>(cel, CEL_RULE);
  const conditions = options.preconditions?.value
    ? conform<NamedExpression[]>(options.preconditions, NAMED_EXPRESSIONS)
    : undefined;
  if (conditions) checkNamed(conditions);
  if (rule) {
    checkValidations(rule.at('expressions'));
    checkNamed(rule.at('variables'));
    checkAuditAnnotations(rule.at('auditAnnotations'));
    rule.when('paramRef', checkParamRef);
  }
  const { expressions = [], variables, auditAnnotations, paramKind, paramRef } = rule?.value ?? {};
  const validations = expressions.map((each) => ({ ...each, message: each.message || options.message }));
  return (evaluation) => {
    const found = guarded(() => paramsFor(evaluation, paramKind, paramRef));
    if ('status' in found) return found;
    let verdict: Verdict = { status: 'pass', message: 'success' };
    for (const params of found) {
      const session = new Session(evaluation, { variables, params });
      verdict = guarded(() =>
        session.matches(conditions?.value) ? validate(session, { validations, auditAnnotations }) : UNMET,
      );
      if (verdict.status !== 'pass') break;
    }
    return asKyverno(verdict);
  };
}
