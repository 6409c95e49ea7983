import type { Fault } from '../fault.ts';
import { Field } from '../field.ts';
import { isObject } from '../json.ts';
import type { Schema } from '../schema/schema.ts';
import { checkCustom } from './check-custom.ts';
import { schemaOfField } from './decode-custom.ts';

/** The nulls in a custom object that its schema has no place for. Decoding drops them, but an apply is refused. */
export function refusedNulls(field: Field, schema: Schema): Fault[] {
  const { value } = field;
  if (value === null && schema.default == null) checkCustom(field, schema);
  const children = isObject(value) || Array.isArray(value) ? Object.entries(value) : [];
  for (const [key, child] of children) {
    const [step, below] = Array.isArray(value) ? [Number(key), schema.items] : [key, schemaOfField(schema, key)];
    if (below) refusedNulls(new Field(child, field, step), below);
  }
  return field.faults;
}
