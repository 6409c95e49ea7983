import { LxpodError } from '../../../base/errors.ts';
import { withCostLimit } from '../../cel/types/cost.ts';
import type { Field } from '../../machinery/field.ts';
import type { RuleOutcome, RuleResponse, RuleStatus } from '../engine/types.ts';
import { checkExpression, type Evaluator } from './evaluator.ts';
import type { AuditAnnotation, CelPolicySpec, Validation } from './spec.ts';

export const UNMATCHED: RuleOutcome = { status: 'skip', message: "the match conditions aren't met" };

/** Runs `work` under the cost limit, and returns an `error` outcome if it throws an `LxpodError`. */
export function catchAsOutcome<T>(work: () => T): T | (RuleOutcome & { status: 'error'; unsupported: boolean }) {
  try {
    return withCostLimit(work);
  } catch (error) {
    if (!(error instanceof LxpodError)) throw error;
    return { status: 'error', message: error.message, unsupported: error.code === 'unsupported' };
  }
}

export function getValidationAction(
  actions: readonly string[] = [],
  status: RuleStatus,
  failurePolicy?: string,
): RuleResponse['action'] {
  if (status === 'error' && failurePolicy === 'Ignore') return 'Audit';
  return actions.length === 0 || actions.includes('Deny') ? 'Enforce' : actions.includes('Warn') ? 'Warn' : 'Audit';
}

export function checkValidations(validations: Field<Validation[] | undefined>): void {
  for (const validation of validations.items()) {
    checkExpression(validation.at('expression'));
    if (validation.value.messageExpression) checkExpression(validation.at('messageExpression'));
  }
}

export function checkAuditAnnotations(annotations: Field<AuditAnnotation[] | undefined>): void {
  for (const annotation of annotations.items()) checkExpression(annotation.at('valueExpression'));
}

/** Returns the outcome `pass`, with the non-empty audit annotations as its report properties. */
export function success(evaluator: Evaluator, annotations: readonly AuditAnnotation[] = []): RuleOutcome {
  const entries = annotations.flatMap(({ key, valueExpression }) => {
    const value = evaluator.evaluate(valueExpression);
    if (value !== null && typeof value !== 'string')
      throw new LxpodError('invalid', `the audit annotation ${key} must be a string or null`);
    return value ? [[key, value] as const] : [];
  });
  return { status: 'pass', message: 'success', ...(entries.length > 0 && { properties: Object.fromEntries(entries) }) };
}

/** Returns the message for a failed validation. If `messageExpression` fails, `message` is used. */
function getFailureMessage(evaluator: Evaluator, { expression, message, messageExpression }: Validation): string {
  const made = messageExpression ? catchAsOutcome(() => evaluator.evaluate(messageExpression)) : undefined;
  return (typeof made === 'string' && made.trim()) || message?.trim() || `failed expression: ${expression.trim()}`;
}

function evaluateValidation(evaluator: Evaluator, validation: Validation): RuleOutcome | undefined {
  const holds = catchAsOutcome(() => evaluator.test(validation.expression));
  if (holds === true) return undefined;
  const { reason } = validation;
  if (holds === false)
    return { status: 'fail', message: getFailureMessage(evaluator, validation), ...(reason && { reason }) };
  const expression = validation.expression.replace(/\s+/g, ' ').trim();
  return { ...holds, message: `expression '${expression}' resulted in error: ${holds.message}` };
}

/**
 * Returns the outcome of the first validation that doesn't hold, or `pass`. With `failurePolicy: Ignore`, evaluation
 * continues after an error, and a later failure still counts, as in Kubernetes.
 */
export function runValidations(evaluator: Evaluator, spec: CelPolicySpec): RuleOutcome {
  const { validations = [], auditAnnotations, failurePolicy } = spec;
  let error: RuleOutcome | undefined;
  for (const validation of validations) {
    const outcome = evaluateValidation(evaluator, validation);
    if (outcome?.status === 'fail') {
      const { properties } = catchAsOutcome(() => success(evaluator, auditAnnotations));
      return { ...outcome, ...(properties && { properties }) };
    }
    error ??= outcome;
    if (error && failurePolicy !== 'Ignore') break;
  }
  return error ?? success(evaluator, auditAnnotations);
}
