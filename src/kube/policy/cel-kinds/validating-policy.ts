import type { Field } from '../../manifest/field.ts';
import type { AnyObject, Policy } from '../types.ts';
import { rewritten } from './controllers.ts';
import { phaseOf, readPolicy } from './kyverno-policy.ts';
import { SPECS } from './specs.ts';
import { checkValidations, validate } from './verdicts.ts';

/** A template has no namespace, so that stays the controller's. */
const POD_FIELDS = /\b(object|oldObject)\.(spec|metadata(?!\.namespace\b))/g;

export function compileValidatingPolicy(field: Field<AnyObject>): Policy | undefined {
  const spec = readPolicy(field, SPECS.ValidatingPolicy);
  if (!spec) return undefined;
  checkValidations(spec.at('validations'));
  const source = field.value;
  return {
    role: 'policy',
    source,
    validate: phaseOf({
      source,
      spec: spec.value,
      retarget: (whole, path) => rewritten(whole, POD_FIELDS, path),
      body: (session, variant) => [validate(session, variant.spec)],
    }),
  };
}
