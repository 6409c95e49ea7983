// Validates a custom resource against its CRD's OpenAPI schema. cel-rules.ts evaluates the schema's CEL rules.
import { isDeepStrictEqual } from 'node:util';
import {
  canonicalJson,
  formatValue,
  getOwn,
  isInt64,
  isNumber,
  isObject,
  type JsonNumber,
  type JsonObject,
} from '../../../base/json.ts';
import { Field, type FieldError } from '../../machinery/field.ts';
import { dns1035Label, pathSegmentName } from '../../machinery/formats.ts';
import { compilePattern } from '../../machinery/re2.ts';
import { getFieldSchema, type Schema } from '../../machinery/schema/schema.ts';
import { STRING_FORMATS } from '../../machinery/schema/string-formats.ts';
import type { KubeObject } from '../../types/meta.ts';
import { validateAnnotations, validateLabels } from '../built-in/metadata.ts';

function findFormat({ format = '' }: Schema): ((text: string) => boolean) | undefined {
  return getOwn(STRING_FORMATS, format.replaceAll('-', ''));
}

function typeOf(value: unknown): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  return isInt64(value) ? 'integer' : typeof value;
}

export function validateAgainstSchema(field: Field, schema: Schema): void {
  const { value } = field;
  if (value === null && schema.nullable) return;
  // The API server accepts a list in place of a string that has a format.
  if (Array.isArray(value) && schema.type === 'string' && findFormat(schema)) return;
  const found = typeOf(value);
  const expected = schema['x-kubernetes-int-or-string'] ? ['integer', 'string'] : schema.type ? [schema.type] : [found];
  if (!expected.includes(found) && !(found === 'integer' && schema.type === 'number')) {
    const quotable = schema.type === 'string' && typeof value !== 'object';
    const message = `Invalid value: "${found}": must be of type ${expected.join(' or ')}`;
    return field.report('TypeInvalid', message, quotable ? 'Put it in quotes.' : undefined);
  }
  if (schema.enum && !schema.enum.some((each) => isDeepStrictEqual(each, value))) field.oneOf(schema.enum);
  if (typeof value === 'string') validateString(field as Field<string>, schema);
  else if (isNumber(value)) validateNumber(field as Field<JsonNumber>, schema);
  else if (Array.isArray(value)) validateList(field as Field<unknown[]>, schema);
  else if (isObject(value)) validateObject(field as Field<JsonObject>, schema);
  validateAlternatives(field, schema);
}

function validateString(field: Field<string>, { minLength = 0, maxLength, pattern, format = '' }: Schema): void {
  const { value } = field;
  const length = value.length - (value.match(/[\udc00-\udfff]/g)?.length ?? 0);
  if (maxLength !== undefined && length > maxLength)
    field.report('TooLong', `Too long: may not be more than ${maxLength} characters`);
  if (length < minLength) field.invalid(`should be at least ${minLength} characters long`);
  if (pattern && compilePattern(pattern)?.matcher(value).find() === false) field.invalid(`should match '${pattern}'`);
  if (findFormat({ format })?.(value) === false) {
    field.report('TypeInvalid', `Invalid value: ${formatValue(value)}: must be of type ${format}`);
  }
}

function validateNumber(field: Field<JsonNumber>, schema: Schema): void {
  const { value } = field;
  const { minimum, maximum, multipleOf } = schema;
  if (schema.exclusiveMinimum && value === minimum) field.invalid(`must be greater than ${minimum}`);
  if (schema.exclusiveMaximum && value === maximum) field.invalid(`must be less than ${maximum}`);
  field.atLeast(minimum ?? -Infinity);
  field.atMost(maximum ?? Infinity);
  if (multipleOf && !isMultiple(value, multipleOf)) field.invalid(`should be a multiple of ${multipleOf}`);
  if (schema.type === 'integer' && schema.format === 'int32') field.between(-(2 ** 31), 2 ** 31 - 1);
}

function isMultiple(value: JsonNumber, factor: JsonNumber): boolean {
  if (isInt64(value) && isInt64(factor)) return BigInt(value) % BigInt(factor) === 0n;
  const times = Number(value) / Number(factor);
  // Allow for rounding: in binary floating point, 0.3 is not exactly three times 0.1.
  return Math.abs(times - Math.round(times)) <= 1e-9;
}

function validateList(list: Field<unknown[]>, schema: Schema): void {
  const { minItems = 0, maxItems = Infinity, 'x-kubernetes-list-map-keys': keys = [] } = schema;
  if (list.value.length < minItems) list.invalid(`should have at least ${minItems} items`);
  list.atMostItems(maxItems);
  const type = schema['x-kubernetes-list-type'];
  const seen = new Set<string>();
  for (const item of list.items()) {
    const { value } = item;
    if (schema.items) validateAgainstSchema(item, schema.items);
    if (type !== 'set' && !(type === 'map' && isObject(value))) continue;
    const identity =
      type === 'set' ? value : Object.fromEntries(keys.map((key) => [key, getOwn(value as JsonObject, key)]));
    const text = canonicalJson(identity);
    if (seen.has(text)) item.with(identity).duplicate();
    seen.add(text);
  }
}

function validateObject(object: Field<JsonObject>, schema: Schema): void {
  const keys = Object.keys(object.value);
  const { minProperties = 0, maxProperties = Infinity, required = [] } = schema;
  if (keys.length < minProperties) object.invalid(`should have at least ${minProperties} properties`);
  object.with(keys).atMostItems(maxProperties);
  for (const key of required) if (!Object.hasOwn(object.value, key)) new Field(undefined, object, key).required();
  for (const key of keys) {
    const declared = getFieldSchema(schema, key);
    if (declared) validateAgainstSchema(new Field(object.value[key], object, key), declared);
  }
  if (schema['x-kubernetes-embedded-resource']) validateEmbedded(object as Field<KubeObject>);
}

function validateEmbedded(object: Field<KubeObject>): void {
  object
    .at('apiVersion')
    .requireMatch((version) => (version.split('/').length > 2 ? 'must be VERSION or GROUP/VERSION' : undefined));
  object.at('kind').requireMatch((kind) => dns1035Label(kind.toLowerCase()));
  object.at('metadata').at('name').match(pathSegmentName);
  object.at('metadata').when('labels', validateLabels);
  object.at('metadata').when('annotations', validateAnnotations);
}

function validateAlternatives(field: Field, { allOf = [], anyOf, oneOf, not }: Schema): void {
  const matches = (schema: Schema): boolean => {
    const trial = new Field(field.value);
    validateAgainstSchema(trial, schema);
    return trial.errors.length === 0;
  };
  for (const schema of allOf) validateAgainstSchema(field, schema);
  if (anyOf && !anyOf.some(matches)) field.invalid('must fit at least one of the forms that its schema allows (anyOf)');
  if (oneOf && oneOf.filter(matches).length !== 1)
    field.invalid('must fit exactly one of the forms that its schema allows (oneOf)');
  if (not && matches(not)) field.invalid('must not fit the form that its schema rules out (not)');
}

/** Reports the nulls that a custom resource's schema doesn't allow. Decoding drops them, but an apply rejects them. */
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
