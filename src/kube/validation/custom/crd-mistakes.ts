// The mistakes for which Kubernetes refuses a CRD that lxpod could still serve: rules with wrong types or too high a
// cost, and settings that would do nothing. They are apart from crd.ts because a stored or restored CRD may keep them.
import { checkExpression, maxOccurrences } from '../../cel/checker.ts';
import { MAX_COST } from '../../cel/types/cost.ts';
import { Field, type FieldError } from '../../machinery/field.ts';
import { getFieldSchema, type Schema, type ValidationRule } from '../../machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import type { Part } from '../../types/meta.ts';
import { CEL } from './cel-rules.ts';
import { schemasOf } from './crd.ts';

const SELECTABLE_TYPES = ['string', 'boolean', 'integer'];
const MAX_SELECTABLE_FIELDS = 8;
const ADVICE =
  'try simplifying the rule, or adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared';

/** Pass a decoded CRD. */
export function findCrdMistakes(crd: CustomResourceDefinition): FieldError[] {
  const root = new Field(crd);
  for (const schema of schemasOf(root))
    checkSchema(schema.with({ ...schema.value, 'x-kubernetes-embedded-resource': true }), 1);
  for (const version of root.at('spec').list('versions')) {
    if (!version.value.deprecated)
      version.get('deprecationWarning')?.invalid('can only be set for deprecated versions');
    checkSelectableFields(version);
  }
  return root.errors;
}

function checkSelectableFields(version: Field<Part<CustomResourceDefinition['spec'], 'versions'>>): void {
  const root = version.value.schema?.openAPIV3Schema as Schema | undefined;
  const seen = new Set<string>();
  for (const field of version.list('selectableFields')) {
    const path = field.at('jsonPath');
    const keys = path.value.split('.').slice(1);
    const schema = keys.reduce((parent, key) => parent && getFieldSchema(parent, key), root);
    if (keys[0] === 'metadata') path.invalid('must not point to fields in metadata');
    else if (!schema) path.invalid('is an invalid path: does not refer to a valid field');
    else if (!SELECTABLE_TYPES.includes(schema.type ?? ''))
      path.invalid('must point to a field of type string, boolean or integer');
    else path.unique(seen);
  }
  version.at('selectableFields').atMostItems(MAX_SELECTABLE_FIELDS);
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
