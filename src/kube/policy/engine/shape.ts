// Builders for the schemas of policies and test files. Each schema also carries the TypeScript type of its values, so a
// format is declared once.
import { isObject, type JsonObject, setOwn } from '../../../base/json.ts';
import { reportUnknownField } from '../../machinery/decode/unknown-field.ts';
import { Field } from '../../machinery/field.ts';
import { getFieldSchema, type Schema } from '../../machinery/schema/schema.ts';
import { validateAgainstSchema } from '../../validation/custom/schema.ts';

declare const VALUE: unique symbol;

/** An OpenAPI schema whose valid values have the type `T`. */
export type Shape<T = unknown> = Schema & { readonly [VALUE]?: T };
export type Infer<S> = S extends Shape<infer T> ? T : never;
/** The type of an object with these properties, all of them optional. */
export type Fields<Properties> = { [Key in keyof Properties]?: Infer<Properties[Key]> };

export const ANY: Shape = { nullable: true };
export const STRING: Shape<string> = { type: 'string' };
export const BOOLEAN: Shape<boolean> = { type: 'boolean' };
export const INTEGER: Shape<number> = { type: 'integer' };
export const MAP: Shape<JsonObject> = { type: 'object' };

export const listOf = <T>(items: Shape<T>): Shape<T[]> => ({ type: 'array', items });
export const mapOf = <T>(values: Shape<T>): Shape<Record<string, T>> => ({
  type: 'object',
  additionalProperties: values,
});
export const oneOf = <const T extends string>(...values: T[]): Shape<T> => ({ type: 'string', enum: values });

export function record<Properties extends Record<string, Shape>, Key extends keyof Properties & string = never>(
  properties: Properties,
  ...required: Key[]
): Shape<Fields<Properties> & { [Each in NoInfer<Key>]: Infer<Properties[Each]> }> {
  return { type: 'object', properties, required };
}

export const STRINGS = listOf(STRING);
export const STRING_MAP = mapOf(STRING);
export const OBJECT_HEADER = { apiVersion: STRING, kind: STRING, metadata: MAP };

const REQUIREMENT = { key: STRING, operator: oneOf('In', 'NotIn', 'Exists', 'DoesNotExist'), values: STRINGS };
export const LABEL_SELECTOR = record({
  matchLabels: STRING_MAP,
  matchExpressions: listOf(record(REQUIREMENT, 'key', 'operator')),
});

/** Reports unknown fields and wrong types. If there are none, returns the value without its null fields. */
export function validateShape<T>(field: Field, schema: Shape<T>): Field<T> | undefined {
  const before = field.errors.length;
  const pruned = field.with(prune(field, schema, { root: schema, depth: field.path.length }));
  validateAgainstSchema(pruned, schema);
  return field.errors.length === before ? (pruned as Field<T>) : undefined;
}

/** Validates a whole object against the schema of its `spec`, and returns the `spec` if it is valid. */
export function readSpec<T>(source: Field, spec: Shape<T>): Field<T> | undefined {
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
  return path.reduceRight<Schema>(
    (inner, step) => (typeof step === 'number' ? listOf(inner) : record({ [step]: inner })),
    schema,
  );
}
