import { Field } from '../field.ts';
import { isObject } from '../json.ts';
import type { Schema } from '../schema/schema.ts';
import { type Shape, getShape } from '../schema/shape.ts';

/** OpenAPI calls these required, but the server takes an object without them. */
const OPTIONAL = new Set([
  'discovery.EndpointSlice.endpoints',
  'storage.CSINodeSpec.drivers',
  'storage.TokenRequest.audience',
]);

/** Required fields and enumerations, for the kinds whose own rules are not written here. */
export function validateBySchema(object: Field, schema: Schema): void {
  walk(object, getShape(schema));
}

function walk(field: Field, shape: Shape): void {
  const { value } = field;
  if (shape.item) {
    const items = Array.isArray(value)
      ? (field as Field<unknown[]>).items()
      : (field as Field<Record<string, unknown>>).entries();
    for (const item of items) walk(item, shape.item);
  }
  if (shape.type !== 'struct' || !isObject(value) || shape.name === 'meta.ObjectMeta') return;
  for (const member of shape.fields.values()) {
    const { key, schema, required } = member;
    // A new object's status is thrown away.
    if (key === 'status' && schema.$ref) continue;
    const child = new Field(value[key], field, key);
    if (required && !OPTIONAL.has(`${shape.name}.${key}`) && !child.require()) continue;
    if (child.value === undefined || child.value === '') continue;
    if (schema.enum) child.oneOf(schema.enum);
    walk(child, member.shape);
  }
}
