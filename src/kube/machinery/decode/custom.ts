import { getOwn, isObject, type JsonObject, setOwn } from '../../../base/json.ts';
import { Field } from '../field.ts';
import { ENVELOPE, getFieldSchema, type Schema } from '../schema/schema.ts';
import { decodeBuiltIn } from './built-in.ts';
import { reportWrongType } from './scalar.ts';
import { reportUnknownField } from './unknown-field.ts';

/** Copies a custom resource, prunes unknown fields and applies defaults. Types are checked later, by validation. */
export function decodeCustom(field: Field, schema: Schema): JsonObject {
  if (!isObject(field.value)) reportWrongType(field, 'struct');
  const root = { ...schema, properties: { ...schema.properties, ...ENVELOPE }, 'x-kubernetes-embedded-resource': true };
  const object = copyObject(field.with(isObject(field.value) ? field.value : {}), root, root);
  object['metadata'] ??= {};
  return object;
}

function copy(field: Field, schema: Schema, root: Schema): unknown {
  const { value } = field;
  if (value === null && !schema.nullable && schema.default != null)
    return copy(field.with(schema.default), schema, root);
  // Validation reports a value of the wrong type. Errors about its fields would only add noise.
  if (isObject(value) && (schema.type ?? 'object') === 'object' && !schema['x-kubernetes-int-or-string']) {
    return copyObject(field as Field<JsonObject>, schema, root);
  }
  if (!Array.isArray(value) || !schema.items) return typeof value === 'object' ? structuredClone(value) : value;
  const preservesUnknown = schema['x-kubernetes-preserve-unknown-fields'];
  const items = preservesUnknown ? { ...schema.items, 'x-kubernetes-preserve-unknown-fields': true } : schema.items;
  return (field as Field<unknown[]>).items().map((item) => copy(item, items, root));
}

function copyObject(field: Field<JsonObject>, schema: Schema, root: Schema): JsonObject {
  const object: JsonObject = {};
  for (const [key, value] of Object.entries(field.value)) {
    if (value === undefined) continue;
    const child = new Field(value, field, key);
    const envelope = schema['x-kubernetes-embedded-resource'] ? getOwn(ENVELOPE, key) : undefined;
    const declared = getFieldSchema(schema, key);
    if (envelope) setOwn(object, key, decodeBuiltIn(child, envelope, root));
    else if (declared) {
      if (value !== null || declared.nullable || declared.default != null)
        setOwn(object, key, copy(child, declared, root));
    } else if (schema['x-kubernetes-preserve-unknown-fields']) setOwn<unknown>(object, key, structuredClone(value));
    else reportUnknownField(child, root);
  }
  for (const [key, declared] of Object.entries(schema.properties ?? {})) {
    if (declared.default == null || Object.hasOwn(object, key)) continue;
    setOwn(object, key, copy(new Field(declared.default, field, key), declared, root));
  }
  return object;
}
