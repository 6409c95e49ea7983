import { LxpodError } from '../../../base/errors.ts';
import type { Field } from '../../machinery/field.ts';
import { type AnyObject, Attachment, type PolicyContext, type RuleOutcome } from '../engine/types.ts';
import { checkNamedExpressions, Evaluator, type EvaluatorOptions } from './evaluator.ts';
import type { ExceptionSpec } from './spec.ts';

/** A PolicyException of `policies.kyverno.io`. */
class CelPolicyException extends Attachment<ExceptionSpec> {}

export function compileCelPolicyException(spec: Field<ExceptionSpec>, source: AnyObject): Attachment {
  checkNamedExpressions(spec.at('matchConditions'));
  return new CelPolicyException(source, spec.value);
}

interface ExceptionResult {
  /** Set if an exception exempts the request from the whole policy. */
  outcome?: RuleOutcome;
  /** The images and values that partial exceptions allow. The policy's expressions read them as `exceptions`. */
  exceptions?: NonNullable<EvaluatorOptions['exceptions']>;
}

function restrictLookups({ confinedTo }: Attachment, context: PolicyContext): PolicyContext {
  if (!confinedTo) return context;
  const refuse = (): never => {
    throw new LxpodError('invalid', 'an exception for one namespace may not look objects up');
  };
  return { ...context, resolver: { ...context.resolver, get: refuse, list: refuse } };
}

export function evaluateExceptions(policy: AnyObject, context: PolicyContext): ExceptionResult {
  const matching = context.attachments
    .filter((each) => each instanceof CelPolicyException)
    .filter(({ spec }) =>
      spec.policyRefs.some(({ kind, name }) => kind === policy.kind && name === policy.metadata?.name),
    )
    .filter(({ spec }) => !spec.expiresAt || Date.parse(spec.expiresAt) > context.resolver.now())
    .filter((each) => new Evaluator(restrictLookups(each, context), {}).matches(each.spec.matchConditions));
  if (matching.length === 0) return {};
  const whole = matching.filter(({ spec }) => !spec.images?.length && !spec.allowedValues?.length);
  if (whole.length === 0) {
    const allowedImages = matching.flatMap(({ spec }) => spec.images ?? []);
    return { exceptions: { allowedImages, allowedValues: matching.flatMap(({ spec }) => spec.allowedValues ?? []) } };
  }
  const priority = ({ source }: CelPolicyException): number =>
    Number(source.metadata?.labels?.['polex.kyverno.io/priority']) || 0;
  const status = whole.toSorted((a, b) => priority(b) - priority(a))[0]?.spec.reportResult ?? 'skip';
  const names = whole
    .map(({ source: { metadata } }) => [metadata?.namespace, metadata?.name].filter(Boolean).join('/'))
    .join(', ');
  const message = `rule is ${status === 'pass' ? 'passed' : 'skipped'} due to policy exception: ${names}`;
  return { outcome: { status, message, properties: { exceptions: names } } };
}
