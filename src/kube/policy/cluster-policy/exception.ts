import type { Field } from '../../machinery/field.ts';
import { type AnyObject, Attachment } from '../engine/types.ts';
import { matchesAny } from '../engine/wildcard.ts';
import { ExpressionError } from '../jmespath/search.ts';
import { compileConditions, type Conditions } from './conditions.ts';
import { checkMatch, matchesRequest } from './match.ts';
import type { Scope } from './scope.ts';
import type { ExceptionSpec } from './spec.ts';
import { checkExclusions } from './validate.ts';

/** A PolicyException of `kyverno.io`, which exempts requests from the rules of a ClusterPolicy or Policy. */
export class ClusterPolicyException extends Attachment<ExceptionSpec> {
  readonly #conditions: Conditions;

  constructor(source: AnyObject, spec: Field<ExceptionSpec>) {
    super(source, spec.value);
    this.#conditions = compileConditions(spec.at('conditions'));
  }

  /** Whether the exception applies to this rule and request. `policy` is `name`, or `namespace/name` for a Policy. */
  covers(scope: Scope, { policy, rule }: { policy: string; rule: string }): boolean {
    const { exceptions, match } = this.spec;
    // Kyverno truncates an autogen rule's name to 63 characters.
    const isNamed = (names: string[]): boolean => matchesAny(names, rule) || names.includes(rule.slice(0, 63));
    if (!exceptions.some(({ policyName, ruleNames }) => policyName === policy && isNamed(ruleNames))) return false;
    try {
      return matchesRequest(match, scope.run.context) && this.#conditions(scope).holds;
    } catch (error) {
      if (error instanceof ExpressionError) return false;
      throw error;
    }
  }
}

export function compileClusterPolicyException(spec: Field<ExceptionSpec>, source: AnyObject): Attachment {
  checkMatch(spec.at('match'), { isRequired: true });
  checkExclusions(spec.at('podSecurity'));
  return new ClusterPolicyException(source, spec);
}
