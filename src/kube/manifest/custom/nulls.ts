import type { FieldError } from '../fault.ts';
import { Field } from '../field.ts';
import { isObject } from '../json.ts';
import type { Schema } from '../schema/schema.ts';
import { validateAgainstSchema } from './check-custom.ts';
import { getFieldSchema } from './decode-custom.ts';

/** The nulls in a custom object that its schema has no place for. Decoding drops them, but an apply is refused. */
export function validateNulls(field: Field, schema: Schema): FieldError[] {
  const { value } = field;
  if (value === null && schema.default == null) validateAgainstSchema(field, schema);
  const children = isObject(value) || Array.isArray(value) ? Object.entries(value) : [];
  for (const [key, child] of children) {
    const [step, below] = Array.isArray(value) ? [Number(key), schema.items] : [key, getFieldSchema(schema, key)];
    if (below) validateNulls(new Field(child, field, step), below);
  }
  return field.errors;
}
