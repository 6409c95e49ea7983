// The conditions in `preconditions`, `deny` and exceptions.
import { isDeepStrictEqual } from 'node:util';
import { parseDuration, SECOND } from '../../../base/duration.ts';
import { isNumber, type JsonNumber, tryParseJson } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { ANY, type Infer, listOf, record, STRING, validateShape } from '../engine/shape.ts';
import { matchesWildcard } from '../engine/wildcard.ts';
import { compareVersions } from '../jmespath/semver.ts';
import { parseNumber, toText } from '../jmespath/strings.ts';
import { isRange, matchesValue, ORDERS, parseAmount } from './pattern.ts';
import type { Scope } from './scope.ts';
import { compileTemplate, compileText, type Template } from './variables.ts';

interface ConditionResult {
  readonly holds: boolean;
  /** The messages of the conditions that decided the result. */
  readonly messages: readonly Template<string>[];
}

export type Conditions = (scope: Scope) => ConditionResult;

const CONDITION = record({ key: ANY, operator: STRING, value: ANY, message: STRING }, 'operator');
type Condition = Infer<typeof CONDITION>;
const LIST = listOf(CONDITION);
const ANY_AND_ALL = record({ any: LIST, all: LIST });
const HOLDS: ConditionResult = { holds: true, messages: [] };

/** Compiles `any` and `all`, or a plain list, which means `all`. Absent conditions always hold. */
export function compileConditions(field: Field): Conditions {
  if (field.value == null) return () => HOLDS;
  if (Array.isArray(field.value)) return compileList(validateShape(field, LIST), false);
  const lists = validateShape(field, ANY_AND_ALL);
  const [any, all] = [compileList(lists?.get('any'), true), compileList(lists?.get('all'), false)];
  return (scope) => {
    const first = any(scope);
    if (!first.holds) return first;
    const second = all(scope);
    return second.holds ? { holds: true, messages: [...first.messages, ...second.messages] } : second;
  };
}

/** Evaluation stops at the first condition whose result equals `decisive`: true for `any`, and false for `all`. */
function compileList(list: Field<Condition[]> | undefined, decisive: boolean): Conditions {
  if (!list) return () => HOLDS;
  const conditions = list.items().map(compileCondition);
  const undecided = { holds: !decisive, messages: conditions.flatMap(({ messages }) => messages) };
  return (scope) => {
    const decisiveCondition = conditions.find(({ test }) => test(scope) === decisive);
    return decisiveCondition ? { holds: decisive, messages: decisiveCondition.messages } : undecided;
  };
}

function compileCondition(field: Field<Condition>): { test: Template<boolean>; messages: Template<string>[] } {
  const wanted = field.value.operator.toLowerCase();
  const [, operator] = Object.entries(OPERATORS).find(([name]) => name.toLowerCase() === wanted) ?? [];
  if (!operator) field.at('operator').oneOf(Object.keys(OPERATORS));
  const [key, value] = [compileTemplate(field.at('key')), compileTemplate(field.at('value'))];
  const sizeOf = (operand: unknown): number => (Array.isArray(operand) ? operand.length : 1);
  return {
    messages: field.value.message ? [compileText(field.at('message'))] : [],
    test(scope) {
      const [left, right] = [key(scope) ?? null, value(scope) ?? null];
      scope.run.budget.spend(sizeOf(left) * sizeOf(right));
      return operator?.(left, right) ?? false;
    },
  };
}

/** An operand of the wrong type makes a condition false, even for a negated operator. */
type Operator = (key: unknown, value: unknown) => boolean;

const isScalar = (value: unknown): boolean => value !== null && typeof value !== 'object';

/** When compared with a duration, a number means seconds. */
function toDuration(value: unknown): bigint | undefined {
  if (isNumber(value)) return BigInt(typeof value === 'number' ? Math.trunc(value) : value) * SECOND;
  return typeof value === 'string' ? parseDuration(value) : undefined;
}

function compareValues(a: bigint | number | undefined, b: bigint | number | undefined): number | undefined {
  return a === undefined || b === undefined ? undefined : Number(a > b) - Number(a < b);
}

function compareDurations(key: unknown, value: unknown): number | undefined {
  const isWritten = (each: unknown): boolean => typeof each === 'string' && each !== '0';
  if (key === '0' || value === '0' || !(isWritten(key) || isWritten(value))) return undefined;
  return compareValues(toDuration(key), toDuration(value));
}

function toNumber(value: unknown): JsonNumber | undefined {
  return isNumber(value) ? value : typeof value === 'string' ? parseNumber(value) : undefined;
}

function isEqual(key: unknown, value: unknown): boolean {
  if (isNumber(key)) return key === toNumber(value);
  if (typeof key !== 'string') return isDeepStrictEqual(key, value);
  const byDuration = compareDurations(key, value);
  if (byDuration !== undefined) return byDuration === 0;
  if (typeof value !== 'string') return false;
  const amount = parseAmount(key);
  return amount === undefined ? matchesWildcard(value, key) : amount === parseAmount(value);
}

function compare(key: unknown, value: unknown): number | undefined {
  const byDuration = compareDurations(key, value);
  if (byDuration !== undefined) return byDuration;
  if (typeof key !== 'string' || typeof value !== 'string') return compareValues(toNumber(key), toNumber(value));
  return compareValues(parseAmount(key), parseAmount(value)) ?? compareVersions(key, value);
}

const ordered =
  (symbol: string, by = compare): Operator =>
  (key, value) => {
    const order = by(key, value);
    return order !== undefined && (ORDERS[symbol]?.(order) ?? false);
  };

const byDuration = (key: unknown, value: unknown): number | undefined =>
  compareValues(toDuration(key), toDuration(value));

/** Returns a membership test for a list, a list written as JSON, a range such as `1-10`, or a single value. */
function toMembershipTest(value: unknown): ((key: string) => boolean) | undefined {
  if (typeof value === 'string' && isRange(value)) return (key) => key === value || matchesValue(key, value);
  const members = typeof value === 'string' ? parseList(value) : isScalar(value) ? [value] : value;
  if (!Array.isArray(members)) return undefined;
  const texts = members.map(toText);
  return (key) => texts.some((text) => matchesWildcard(text, key) || matchesWildcard(key, text));
}

function parseList(text: string): unknown {
  return (text.trimStart().startsWith('[') && tryParseJson(text)) || [text];
}

const membership =
  (quantifier: 'some' | 'every', isWanted: boolean): Operator =>
  (key, value) => {
    const keys = isScalar(key) ? [key] : key;
    const has = toMembershipTest(value);
    if (!has || !Array.isArray(keys)) return false;
    return keys[quantifier]((each) => has(toText(each)) === isWanted);
  };

const equals: Operator = (key, value) => key !== null && isEqual(key, value);
const differs: Operator = (key, value) => key !== null && !isEqual(key, value);

export const OPERATORS: Readonly<Record<string, Operator>> = {
  Equals: equals,
  NotEquals: differs,
  AnyIn: membership('some', true),
  AllIn: membership('every', true),
  AnyNotIn: membership('some', false),
  AllNotIn: membership('every', false),
  GreaterThan: ordered('>'),
  GreaterThanOrEquals: ordered('>='),
  LessThan: ordered('<'),
  LessThanOrEquals: ordered('<='),
  DurationGreaterThan: ordered('>', byDuration),
  DurationGreaterThanOrEquals: ordered('>=', byDuration),
  DurationLessThan: ordered('<', byDuration),
  DurationLessThanOrEquals: ordered('<=', byDuration),
  Equal: equals,
  NotEqual: differs,
  In: membership('every', true),
  NotIn: membership('some', false),
};
