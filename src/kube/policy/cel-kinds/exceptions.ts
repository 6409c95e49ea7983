import { LxpodError } from '../../../base/errors.ts';
import type { Field } from '../../manifest/field.ts';
import { readSpec } from '../shape.ts';
import type { AnyObject, Attachment, Evaluation, Verdict } from '../types.ts';
import { checkNamed, Session, type SessionOptions } from './session.ts';
import { type ExceptionSpec, SPECS } from './specs.ts';

/** A PolicyException of `policies.kyverno.io`. */
class Exception implements Attachment {
  readonly role = 'attachment';
  readonly source: AnyObject;
  readonly spec: ExceptionSpec;

  constructor(source: AnyObject, spec: ExceptionSpec) {
    this.source = source;
    this.spec = spec;
  }
}

export function compileException(source: Field<AnyObject>): Attachment | undefined {
  const spec = readSpec<ExceptionSpec>(source, SPECS.PolicyException);
  if (!spec) return undefined;
  checkNamed(spec.at('matchConditions'));
  return new Exception(source.value, spec.value);
}

export interface Exemption {
  /** If an exception lifts the whole policy. */
  verdict?: Verdict;
  /** What the others allow, for the policy's own expressions to consult. */
  exceptions?: NonNullable<SessionOptions['exceptions']>;
}

function seenBy({ confinedTo }: Attachment, evaluation: Evaluation): Evaluation {
  if (!confinedTo) return evaluation;
  const refuse = (): never => {
    throw new LxpodError('invalid', 'an exception for one namespace may not look objects up');
  };
  return { ...evaluation, environment: { ...evaluation.environment, get: refuse, list: refuse } };
}

export function exemptionFrom(policy: AnyObject, evaluation: Evaluation): Exemption {
  const applying = evaluation.attachments
    .filter((each) => each instanceof Exception)
    .filter(({ spec }) =>
      spec.policyRefs.some(({ kind, name }) => kind === policy.kind && name === policy.metadata?.name),
    )
    .filter(({ spec }) => !spec.expiresAt || Date.parse(spec.expiresAt) > evaluation.environment.now())
    .filter((each) => new Session(seenBy(each, evaluation), {}).matches(each.spec.matchConditions));
  if (applying.length === 0) return {};
  const whole = applying.filter(({ spec }) => !spec.images?.length && !spec.allowedValues?.length);
  if (whole.length === 0) {
    const allowedImages = applying.flatMap(({ spec }) => spec.images ?? []);
    return { exceptions: { allowedImages, allowedValues: applying.flatMap(({ spec }) => spec.allowedValues ?? []) } };
  }
  const priority = ({ source }: Exception): number =>
    Number(source.metadata?.labels?.['polex.kyverno.io/priority']) || 0;
  const status = whole.toSorted((a, b) => priority(b) - priority(a))[0]?.spec.reportResult ?? 'skip';
  const names = whole
    .map(({ source: { metadata } }) => [metadata?.namespace, metadata?.name].filter(Boolean).join('/'))
    .join(', ');
  const message = `rule is ${status === 'pass' ? 'passed' : 'skipped'} due to policy exception: ${names}`;
  return { verdict: { status, message, properties: { exceptions: names } } };
}
