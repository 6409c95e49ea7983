import { LxpodError } from '../../../base/errors.ts';
import { metered } from '../../cel/limits.ts';
import type { Field } from '../../manifest/field.ts';
import type { RuleResult, Verdict } from '../types.ts';
import { checkExpression, type Session } from './session.ts';
import type { AuditAnnotation, Validation } from './specs.ts';

export const UNMATCHED: Verdict = { status: 'skip', message: "the match conditions aren't met" };

/** Runs one policy's work on one budget, and makes a verdict of what fails in it. */
export function guarded<T>(work: () => T): T | (Verdict & { status: 'error'; unsupported: boolean }) {
  try {
    return metered(work);
  } catch (error) {
    if (!(error instanceof LxpodError)) throw error;
    return { status: 'error', message: error.message, unsupported: error.code === 'unsupported' };
  }
}

export function actionOf(
  actions: readonly string[] = [],
  { status }: Verdict,
  failurePolicy?: string,
): RuleResult['action'] {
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

/** The audit annotations that have a value. */
export function propertiesOf(
  session: Session,
  annotations: readonly AuditAnnotation[] = [],
): Pick<Verdict, 'properties'> {
  const entries = annotations.flatMap(({ key, valueExpression }) => {
    const value = session.evaluate(valueExpression);
    if (value !== null && typeof value !== 'string')
      throw new LxpodError('invalid', `the audit annotation ${key} must be a string or null`);
    return value ? [[key, value] as const] : [];
  });
  return entries.length > 0 ? { properties: Object.fromEntries(entries) } : {};
}

/** The message of a validation that doesn't hold. A `messageExpression` that fails gives way to `message`. */
function messageFor(session: Session, { expression, message, messageExpression }: Validation): string {
  const made = messageExpression ? guarded(() => session.evaluate(messageExpression)) : undefined;
  return (typeof made === 'string' && made.trim()) || message?.trim() || `failed expression: ${expression.trim()}`;
}

function judge(session: Session, validation: Validation): Verdict | undefined {
  const holds = guarded(() => session.test(validation.expression));
  if (typeof holds === 'boolean')
    return holds ? undefined : { status: 'fail', message: messageFor(session, validation) };
  const expression = validation.expression.replace(/\s+/g, ' ').trim();
  return { ...holds, message: `expression '${expression}' resulted in error: ${holds.message}` };
}

export interface Checks {
  validations?: readonly Validation[] | undefined;
  auditAnnotations?: readonly AuditAnnotation[] | undefined;
  /** With `Ignore`, a validation that fails counts even after one that errs, as it does in Kubernetes. */
  failurePolicy?: string | undefined;
}

/** What the first validation that doesn't hold says. */
export function validate(session: Session, { validations = [], auditAnnotations, failurePolicy }: Checks): Verdict {
  let error: Verdict | undefined;
  for (const validation of validations) {
    const verdict = judge(session, validation);
    if (verdict?.status === 'fail') {
      const annotations = guarded(() => propertiesOf(session, auditAnnotations));
      return 'status' in annotations ? verdict : { ...verdict, ...annotations };
    }
    error ??= verdict;
    if (error && failurePolicy !== 'Ignore') break;
  }
  return error ?? { status: 'pass', message: 'success', ...propertiesOf(session, auditAnnotations) };
}
