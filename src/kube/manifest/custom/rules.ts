// A CRD's `x-kubernetes-validations`.
import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import { Environment } from '../../cel/environment.ts';
import type { Activation } from '../../cel/interpreter/activation.ts';
import { isCostExceeded, withCostLimit } from '../../cel/types/cost.ts';
import { NONE, Optional, type Value } from '../../cel/types/values.ts';
import type { FieldErrorType } from '../fault.ts';
import { Field } from '../field.ts';
import { stringifyJson } from '../json-text.ts';
import { isObject, getOwn } from '../json.ts';
import type { Schema, ValidationRule } from '../schema/schema.ts';
import { getFieldSchema } from './decode-custom.ts';
import { toCelValue } from './typed-value.ts';

const CEL = new Environment({ variables: ['self', 'oldSelf'] });
const REASONS = ['FieldValueInvalid', 'FieldValueForbidden', 'FieldValueRequired', 'FieldValueDuplicate'];
const PATH_STEP = /\.([^.[\]]+)|\['((?:[^'\\]|\\.)*)'\]/gy;

/** Rules take the schema for granted, so the server runs none on an object with one of these faults. */
const BLOCKING: readonly FieldErrorType[] = ['Required', 'NotSupported', 'TooLong', 'TooMany', 'TypeInvalid'];

function resultOrError<T>(work: () => T): T | LxpodError {
  try {
    return work();
  } catch (error) {
    if (error instanceof LxpodError) return error;
    throw error;
  }
}

/** One rule, in the CRD that declares it. */
export function validateRuleDefinition(field: Field<ValidationRule>): void {
  field.at('rule').require('rule is not specified');
  field.at('reason').oneOf(REASONS);
  for (const source of [field.at('rule'), field.at('messageExpression')]) {
    const program = source.value ? resultOrError(() => CEL.compile(source.value ?? '')) : undefined;
    if (program instanceof LxpodError) source.invalid(`compilation failed: ${program.message}`);
  }
}

const withRules = new WeakMap<Schema, boolean>();

function hasRules(schema: Schema): boolean {
  let has = withRules.get(schema);
  if (has === undefined) {
    const children = [...Object.values(schema.properties ?? {}), schema.items, schema.additionalProperties];
    has =
      'x-kubernetes-validations' in schema || children.some((child) => typeof child === 'object' && hasRules(child));
    withRules.set(schema, has);
  }
  return has;
}

/** Applies the rules to an object that has been checked against its schema. `old` is the stored one, in an update. */
export function validateCelRules(object: Field, schema: Schema, old?: unknown): void {
  if (!object.errors.some(({ type }) => BLOCKING.includes(type))) withCostLimit(() => visit(object, schema, old));
}

function visit(field: Field, schema: Schema | undefined, old: unknown): void {
  const { value } = field;
  if (!schema || value == null || !hasRules(schema)) return;
  for (const rule of schema['x-kubernetes-validations'] ?? [])
    if (!isCostExceeded()) evaluateRule(field, rule, schema, old ?? undefined);
  if (isObject(value)) {
    for (const [key, child] of Object.entries(value)) {
      const target = new Field(child, field, key, schema.properties ? undefined : `[${key}]`);
      visit(target, getFieldSchema(schema, key), isObject(old) ? getOwn(old, key) : undefined);
    }
  } else if (Array.isArray(value)) {
    // Only a list's keys can tell which old item a new one continues.
    const keys = schema['x-kubernetes-list-map-keys'];
    const itemKey = (item: unknown): string =>
      stringifyJson(keys?.map((key) => (isObject(item) ? getOwn(item, key) : null)));
    const before = new Map(keys && Array.isArray(old) ? old.map((item: unknown) => [itemKey(item), item]) : []);
    for (const item of (field as Field<unknown[]>).items()) visit(item, schema.items, before.get(itemKey(item.value)));
  }
}

function evaluateRule(field: Field, rule: ValidationRule, schema: Schema, old: unknown): void {
  const program = CEL.compile(rule.rule);
  if (program.variables.has('oldSelf')) {
    if (old === undefined && !rule.optionalOldSelf) return;
  } else if (isDeepStrictEqual(old, field.value)) {
    // A rule that is newer than the stored value doesn't block changes to other fields.
    return;
  }
  let bindings: Activation = {};
  const result = resultOrError(() => {
    const before = (): Value => toCelValue(old, schema);
    const oldSelf = old === undefined ? NONE : rule.optionalOldSelf ? new Optional(before()) : before();
    return program.evaluate((bindings = { self: toCelValue(field.value, schema), oldSelf }));
  });
  if (result === true) return;
  const staticMessage = rule.message?.trim();
  if (result instanceof LxpodError)
    return field.invalid(`${result.message} evaluating rule: ${staticMessage || rule.rule.trim()}`);
  const computedMessage = resultOrError(() => CEL.compile(rule.messageExpression || "''").evaluate(bindings));
  report(
    field,
    rule,
    (typeof computedMessage === 'string' && computedMessage.trim()) ||
      staticMessage ||
      `failed rule: ${rule.rule.trim()}`,
  );
}

function report(field: Field, { reason, fieldPath = '' }: ValidationRule, message: string): void {
  let target = field;
  for (const [, plain, quoted = ''] of fieldPath.matchAll(PATH_STEP)) {
    const key = plain ?? quoted.replace(/\\(.)/g, '$1');
    target = new Field(isObject(target.value) ? getOwn(target.value, key) : undefined, target, key);
  }
  if (reason === 'FieldValueForbidden') target.forbidden(message);
  else if (reason === 'FieldValueRequired') target.required(message);
  else if (reason === 'FieldValueDuplicate') target.report('Duplicate', `Duplicate value: ${message}`);
  else target.invalid(message);
}
