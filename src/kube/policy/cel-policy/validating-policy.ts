import type { Field } from '../../machinery/field.ts';
import type { AnyObject, Policy } from '../engine/types.ts';
import { rewriteExpressions } from './autogen.ts';
import { createPhase, readPolicySpec } from './kyverno-policy.ts';
import { SPECS } from './spec.ts';
import { checkValidations, runValidations } from './validations.ts';

/** The paths that autogen rewrites. A Pod template has no namespace, so `metadata.namespace` stays the controller's. */
const POD_FIELDS = /\b(object|oldObject)\.(spec|metadata(?!\.namespace\b))/g;

export function compileValidatingPolicy(field: Field<AnyObject>): Policy | undefined {
  const spec = readPolicySpec(field, SPECS.ValidatingPolicy);
  if (!spec) return undefined;
  checkValidations(spec.at('validations'));
  const source = field.value;
  return {
    role: 'policy',
    source,
    validate: createPhase({
      source,
      spec: spec.value,
      retarget: (whole, path) => rewriteExpressions(whole, POD_FIELDS, path),
      body: (evaluator, variant) => [runValidations(evaluator, variant.spec)],
    }),
  };
}
