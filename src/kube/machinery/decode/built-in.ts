import { fromDecimal, isObject, type JsonObject, setOwn, stringifyJson } from '../../../base/json.ts';
import { Field } from '../field.ts';
import type { Schema } from '../schema/schema.ts';
import { decodeScalar, reportWrongType } from './scalar.ts';
import { getShape, type Shape, type ShapeType } from './shape.ts';
import { reportUnknownField } from './unknown-field.ts';

const ZEROS: Partial<Record<ShapeType, unknown>> = {
  boolean: false,
  int32: 0,
  int64: 0,
  number: 0,
  'int-or-string': 0,
  quantity: '0',
  amount: '0',
  any: null,
};

/**
 * Copies a value of a built-in type as the API server's decoder would: it checks types, omits empty values and applies
 * defaults. A value of the wrong type is reported and then replaced or omitted, so the result always fits the schema
 * and validation can go on. `root` is the schema of the whole object, for hints about misplaced fields.
 */
export function decodeBuiltIn(field: Field, schema: Schema, root: Schema): unknown {
  return decodeOrZero(field, getShape(schema), root);
}

function decodeOrZero(field: Field, shape: Shape, root: Schema): unknown {
  return decodeValue(field, shape, root) ?? zeroValue(field, shape, root);
}

function zeroValue(field: Field, shape: Shape, root: Schema): unknown {
  if (shape.type === 'struct') return decodeStruct(field.with({}), shape, root);
  if (shape.type === 'list') return [];
  return shape.type === 'map' ? {} : shape.type in ZEROS ? ZEROS[shape.type] : '';
}

function decodeValue(field: Field, shape: Shape, root: Schema): unknown {
  const { value } = field;
  const { type, item } = shape;
  if (value == null) return undefined;
  if (type === 'any') return item && isObject(value) ? decodeValue(field, item, root) : structuredClone(value);
  if (type === 'struct' && isObject(value)) return decodeStruct(field as Field<JsonObject>, shape, root);
  if (type === 'list' && item && Array.isArray(value)) {
    return (field as Field<unknown[]>).items().map((each) => decodeOrZero(each, item, root));
  }
  if (type === 'map' && item && isObject(value)) {
    const map: JsonObject = {};
    for (const key of Object.keys(value)) setOwn(map, key, decodeOrZero(new Field(value[key], field, key), item, root));
    return map;
  }
  const scalar = decodeScalar(value, type);
  if (scalar !== undefined) return scalar;
  reportWrongType(field, type);
  // The usual mistake is missing or extra quotes. Keeping the intended value avoids false errors from validation.
  if (type === 'string') return typeof value === 'object' ? undefined : stringifyJson(value);
  return typeof value === 'string' && /^\d+$/.test(value) ? decodeScalar(fromDecimal(value), type) : undefined;
}

function decodeStruct(field: Field<JsonObject>, shape: Shape, root: Schema): JsonObject {
  const struct: JsonObject = {};
  for (const key of Object.keys(field.value)) {
    const written = field.value[key];
    const member = shape.fields.get(key);
    if (!member) {
      if (written !== undefined) reportUnknownField(new Field(written, field, key), root);
      continue;
    }
    const { type } = member.shape;
    const plain = type === 'string' && typeof written === 'string';
    const value = plain ? written : decodeValue(new Field(written, field, key), member.shape, root);
    if (value === undefined || (!value && member.dropsZero)) continue;
    if (!member.required && (type === 'list' || type === 'map') && isEmpty(value as object)) continue;
    struct[key] = value;
  }
  for (const member of shape.defaulted) {
    const { key, schema } = member;
    if (struct[key] !== undefined) continue;
    const scalar = typeof schema.default === 'object' ? undefined : schema.default;
    struct[key] = scalar ?? zeroValue(new Field(undefined, field, key), member.shape, root);
  }
  shape.applyDefaults?.(struct as never);
  return struct;
}

function isEmpty(collection: object): boolean {
  return (Array.isArray(collection) ? collection : Object.keys(collection)).length === 0;
}
