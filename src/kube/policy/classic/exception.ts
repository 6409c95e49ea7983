import type { Field } from '../../manifest/field.ts';
import { ExpressionError } from '../jmespath/errors.ts';
import { conform } from '../shape.ts';
import type { AnyObject, Attachment } from '../types.ts';
import { matchesAny } from '../wildcard.ts';
import { compileConditions, type Conditions } from './conditions.ts';
import { checkMatch, matches } from './match.ts';
import { checkExclusions } from './pod-security.ts';
import { EXCEPTION } from './schema.ts';
import type { Scope } from './scope.ts';
import type { ExceptionSpec } from './spec.ts';

export class Exception implements Attachment {
  readonly role = 'attachment';
  readonly source: AnyObject;
  readonly spec: ExceptionSpec;
  readonly #conditions: Conditions;

  constructor(source: AnyObject, spec: Field<ExceptionSpec>) {
    this.source = source;
    this.spec = spec.value;
    this.#conditions = compileConditions(spec.at('conditions'));
  }

  /** `policy` is a name, after its namespace and a slash if it has one. */
  covers(scope: Scope, { policy, rule }: { policy: string; rule: string }): boolean {
    const { exceptions, match } = this.spec;
    // Kyverno cuts a derived rule's name short.
    const isNamed = (names: string[]): boolean => matchesAny(names, rule) || names.includes(rule.slice(0, 63));
    if (!exceptions.some(({ policyName, ruleNames }) => policyName === policy && isNamed(ruleNames))) return false;
    try {
      return matches(match, scope.run.evaluation) && this.#conditions(scope).holds;
    } catch (error) {
      if (error instanceof ExpressionError) return false;
      throw error;
    }
  }
}

export function compileException(source: Field<AnyObject>): Exception | undefined {
  const spec = conform<{ spec: ExceptionSpec }>(source, EXCEPTION)?.at('spec');
  if (!spec) return undefined;
  checkMatch(spec.at('match'), { isRequired: true });
  checkExclusions(spec.at('podSecurity'));
  return new Exception(source.value, spec);
}
