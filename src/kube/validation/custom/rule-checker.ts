// Checks a CRD's CEL rules against its schema: their types, and their estimated cost.
import { checkExpression, maxOccurrences } from '../../cel/checker.ts';
import { MAX_COST } from '../../cel/types/cost.ts';
import { Field, type FieldError } from '../../machinery/field.ts';
import type { Schema, ValidationRule } from '../../machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import { CEL } from './cel-rules.ts';
import { schemasOf } from './crd.ts';

const ADVICE =
  'try simplifying the rule, or adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared';

/** Pass a decoded CRD. */
export function checkRules(crd: CustomResourceDefinition): FieldError[] {
  const root = new Field(crd);
  for (const schema of schemasOf(root))
    checkSchema(schema.with({ ...schema.value, 'x-kubernetes-embedded-resource': true }), 1);
  return root.errors;
}

/** `count` is how often the schema's value can occur in one object, or `undefined` if the schema sets no limit. */
function checkSchema(field: Field<Schema>, count: number | undefined): void {
  const schema = field.value;
  for (const rule of field.list('x-kubernetes-validations')) checkRule(rule, schema, count ?? maxOccurrences(schema));
  for (const child of field.at('properties').entries()) checkSchema(child, count);
  const member = field.get('items') ?? field.get('additionalProperties');
  const limit = schema.maxItems ?? schema.maxProperties;
  if (typeof member?.value === 'object') checkSchema(member as Field<Schema>, count && limit && count * Number(limit));
}

function checkRule(rule: Field<ValidationRule>, self: Schema, count: number): void {
  for (const source of [rule.at('rule'), rule.at('messageExpression')]) {
    // What doesn't compile is reported by `validateRuleDefinition`.
    if (!source.value || CEL.check(source.value)) continue;
    const { errors, cost } = checkExpression(source.value, { self, oldSelf: rule.value.optionalOldSelf ? {} : self });
    if (errors.length > 0) source.invalid(`compilation failed: ${errors.join(', ')}`);
    const factor = (cost * (source.key === 'rule' ? count : 1)) / MAX_COST;
    if (factor <= 1) continue;
    const shown = Math.min(Math.floor(factor), 100);
    source.forbidden(`estimated ${source.key} cost exceeds budget by factor of more than ${shown}x (${ADVICE})`);
  }
}
