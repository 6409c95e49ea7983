// Compiles and evaluates the CEL rules in a CRD's `x-kubernetes-validations`.
import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import { getOwn, isNumber, isObject, type JsonObject } from '../../../base/json.ts';
import { Environment } from '../../cel/environment.ts';
import type { Activation } from '../../cel/interpreter/macros.ts';
import { RESERVED_WORDS } from '../../cel/parser/parser.ts';
import { isCostExceeded, withCallLimit, withCostLimit } from '../../cel/types/cost.ts';
import { fromJson } from '../../cel/types/json.ts';
import { Duration, Timestamp } from '../../cel/types/time.ts';
import { type CelMap, LazyMap, NONE, Optional, unorderedLists, type Value } from '../../cel/types/values.ts';
import { Field, type FieldErrorType } from '../../machinery/field.ts';
import { getFieldSchema, type Schema, type ValidationRule } from '../../machinery/schema/schema.ts';
import { oldItemFinder } from './ratcheting.ts';

export const CEL = new Environment({ variables: ['self', 'oldSelf'] });
/** What one rule may cost on one value, as in kube-apiserver. */
const MAX_CALL_COST = 1_000_000;
const REASONS = ['FieldValueInvalid', 'FieldValueForbidden', 'FieldValueRequired', 'FieldValueDuplicate'];
const PATH_STEP = /\.([^.[\]]+)|\['((?:[^'\\]|\\.)*)'\]/gy;

/** Rules assume that the object fits its schema, so the API server skips them after one of these errors. */
const BLOCKING: readonly FieldErrorType[] = ['Required', 'NotSupported', 'TooLong', 'TooMany', 'TypeInvalid'];

function resultOrError<T>(work: () => T): T | LxpodError {
  try {
    return work();
  } catch (error) {
    if (error instanceof LxpodError) return error;
    throw error;
  }
}

/** Validates one rule, as part of the CRD that declares it. */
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

/** Evaluates the rules on an object that was validated against its schema. In an update, `old` is the stored object. */
export function validateCelRules(object: Field, schema: Schema, old?: unknown): void {
  if (!object.errors.some(({ type }) => BLOCKING.includes(type))) withCostLimit(() => visit(object, schema, old));
}

/** `isInUnchanged` says that the value is part of a list that is as it was, though the value has no `old` of its own. */
function visit(field: Field, schema: Schema | undefined, old: unknown, isInUnchanged = false): void {
  const { value } = field;
  if (!schema || value == null || !hasRules(schema)) return;
  const rules = schema['x-kubernetes-validations'] ?? [];
  const isUnchanged = isInUnchanged || ((rules.length > 0 || Array.isArray(value)) && isDeepStrictEqual(old, value));
  for (const rule of rules)
    if (!isCostExceeded()) evaluateRule(field, rule, { schema, old: old ?? undefined, isUnchanged });
  if (isObject(value)) {
    for (const [key, child] of Object.entries(value)) {
      const target = new Field(child, field, key, schema.properties ? undefined : `[${key}]`);
      visit(target, getFieldSchema(schema, key), isObject(old) ? getOwn(old, key) : undefined, isUnchanged);
    }
  } else if (Array.isArray(value)) {
    const findOld = oldItemFinder(schema, old);
    for (const item of (field as Field<unknown[]>).items()) visit(item, schema.items, findOld(item.value), isUnchanged);
  }
}

function evaluateRule(
  field: Field,
  rule: ValidationRule,
  { schema, old, isUnchanged }: { schema: Schema; old: unknown; isUnchanged: boolean },
): void {
  const program = CEL.compile(rule.rule);
  if (program.variables.has('oldSelf')) {
    if (old === undefined && !rule.optionalOldSelf) return;
  } else if (isUnchanged) {
    // Validation ratcheting: a rule that was added after the value was stored must not block other changes.
    return;
  }
  let bindings: Activation = {};
  const result = resultOrError(() => {
    const before = (): Value => toCelValue(old, schema);
    const oldSelf = old === undefined ? NONE : rule.optionalOldSelf ? new Optional(before()) : before();
    bindings = { self: toCelValue(field.value, schema), oldSelf };
    return withCallLimit(MAX_CALL_COST, () => program.evaluate(bindings));
  });
  if (result === true) return;
  const staticMessage = rule.message?.trim();
  if (result instanceof LxpodError) {
    const cause = isCostExceeded()
      ? `'${result.message}': no further validation rules will be run due to call cost exceeds limit for`
      : `${result.message} evaluating`;
    return field.invalid(`${cause} rule: ${staticMessage || rule.rule.trim()}`);
  }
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

const FORMATS: Readonly<Record<string, (text: string) => Value>> = {
  byte: (text) => Buffer.from(text, 'base64'),
  date: (text) => Timestamp.parse(`${text}T00:00:00Z`),
  'date-time': (text) => Timestamp.parse(text.toUpperCase()),
  duration: (text) => Duration.parse(text),
};
const ESCAPES: Readonly<Record<string, string>> = { __: 'underscores', '.': 'dot', '-': 'dash', '/': 'slash' };

/** Returns the names by which a rule can select a property. */
function celNamesOf(key: string): string[] {
  return RESERVED_WORDS.has(key) ? [key, `__${key}__`] : [key.replace(/__|[./-]/g, (part) => `__${ESCAPES[part]}__`)];
}

/** Converts a JSON value to a CEL value of the type that its schema gives. */
function toCelValue(value: unknown, schema: Schema = {}): Value {
  if (isNumber(value) && schema.type === 'number') return Number(value);
  if (typeof value === 'string') return getOwn(FORMATS, schema.format ?? '')?.(value) ?? value;
  if (isObject(value)) return toCelMap(value, schema);
  if (!Array.isArray(value)) return fromJson(value);
  const list = value.map((item) => toCelValue(item, schema.items));
  if ((schema['x-kubernetes-list-type'] ?? 'atomic') !== 'atomic') unorderedLists.add(list);
  return list;
}

/** Fields are converted lazily, so that a rule pays only for the fields that it reads. */
function toCelMap(object: JsonObject, schema: Schema): CelMap {
  const fields = new Map<string, () => Value>();
  for (const [key, value] of Object.entries(object)) {
    if (value === undefined || (value === null && schema.properties)) continue;
    const read = (): Value => toCelValue(value, getFieldSchema(schema, key));
    for (const name of schema.properties ? celNamesOf(key) : [key]) fields.set(name, read);
  }
  return new LazyMap(fields);
}
