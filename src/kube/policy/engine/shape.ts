// Shorthands for the schemas of policies and test files, and validation against those schemas.
import { isObject, type JsonObject, setOwn } from '../../../base/json.ts';
import { reportUnknownField } from '../../machinery/decode/unknown-field.ts';
import { Field } from '../../machinery/field.ts';
import { getFieldSchema, type Schema } from '../../machinery/schema/schema.ts';
import { validateAgainstSchema } from '../../validation/custom/schema.ts';

export const ANY: Schema = { nullable: true };
export const STRING: Schema = { type: 'string' };
export const BOOLEAN: Schema = { type: 'boolean' };
export const INTEGER: Schema = { type: 'integer' };
export const MAP: Schema = { type: 'object' };

export const listOf = (items: Schema): Schema => ({ type: 'array', items });
export const mapOf = (values: Schema): Schema => ({ type: 'object', additionalProperties: values });
export const oneOf = (...values: string[]): Schema => ({ type: 'string', enum: values });
export const record = (properties: Record<string, Schema>, ...required: string[]): Schema => ({
  type: 'object',
  properties,
  required,
});

export const STRINGS = listOf(STRING);
export const STRING_MAP = mapOf(STRING);
export const OBJECT_HEADER = { apiVersion: STRING, kind: STRING, metadata: MAP };

/** Reports unknown fields and wrong types. If there are none, returns the value without its null fields. */
export function validateShape<T>(field: Field, schema: Schema): Field<T> | undefined {
  const before = field.errors.length;
  const pruned = field.with(prune(field, schema, { root: schema, depth: field.path.length }));
  validateAgainstSchema(pruned, schema);
  return field.errors.length === before ? (pruned as Field<T>) : undefined;
}

/** Validates a whole object against the schema of its `spec`, and returns the `spec` if it is valid. */
export function readSpec<T>(source: Field, spec: Schema): Field<T> | undefined {
  return validateShape<{ spec: T }>(source, record({ ...OBJECT_HEADER, spec, status: ANY }, 'spec'))?.at('spec');
}

function prune(field: Field, schema: Schema, top: { root: Schema; depth: number }): unknown {
  const { value } = field;
  const { items } = schema;
  if (Array.isArray(value) && items) return (field as Field<unknown[]>).items().map((item) => prune(item, items, top));
  if (!isObject(value) || !(schema.properties ?? schema.additionalProperties)) return value;
  const pruned: JsonObject = {};
  for (const [key, each] of Object.entries(value)) {
    const [child, declared] = [new Field(each, field, key), getFieldSchema(schema, key)];
    if (!declared) reportUnknownField(child, below(field.path.slice(0, top.depth), top.root));
    else if (each !== null || declared.nullable) setOwn(pruned, key, prune(child, declared, top));
  }
  return pruned;
}

/** Returns a schema for the whole object that has `schema` at `path`. */
function below(path: readonly (string | number)[], schema: Schema): Schema {
  return path.reduceRight(
    (inner, step) => (typeof step === 'number' ? listOf(inner) : record({ [step]: inner })),
    schema,
  );
}
