// The functions on lists, sets and optionals.
import type { Library } from '../interpreter/dispatcher.ts';
import { add, unwrap } from '../interpreter/operators.ts';
import { compare, contains, equals, toNumeric } from '../types/compare.ts';
import { charge } from '../types/cost.ts';
import { Duration } from '../types/time.ts';
import {
  CelMap,
  fail,
  isList,
  type List,
  NONE,
  noOverload,
  Optional,
  toOptional,
  type Value,
} from '../types/values.ts';

const size = (value: List | Uint8Array): Value => BigInt(value.length);
const containsAll = (list: List, items: List): boolean => items.every((item) => contains(list, item));

/** Returns the smallest item if `side` is -1, and the largest if it is 1. */
export function minOrMax(list: List, side: -1 | 1): Value {
  if (list.length === 0) fail(`an empty list has no ${side < 0 ? 'minimum' : 'maximum'}`);
  return list.reduce((best, item) => (compare(item, best) === side ? item : best), list[0] ?? null);
}

function sum(list: List): Value {
  for (const item of list) if (toNumeric(item) === undefined && !(item instanceof Duration)) noOverload('sum', item);
  return list.length === 0 ? 0n : list.reduce((total, item) => add(total, item));
}

function flatten(list: List, depth = 1n): List {
  if (depth < 0n) fail('the depth must not be negative');
  charge(list.length);
  if (depth === 0n) return list;
  return list.flatMap((item) => (isList(item) ? flatten(item, depth - 1n) : [item]));
}

function distinct(list: List): Value {
  const kept: Value[] = [];
  for (const item of list) if (!contains(kept, item)) kept.push(item);
  return kept;
}

export const LISTS: Library = {
  'size(list|bytes)': size,
  'list|bytes#size()': size,
  'size(map)': (map: CelMap) => BigInt(map.size),
  'map#size()': (map: CelMap) => BigInt(map.size),
  'list#indexOf(dyn)': (list: List, value: Value) => BigInt(list.findIndex((item) => equals(item, value))),
  'list#lastIndexOf(dyn)': (list: List, value: Value) => BigInt(list.findLastIndex((item) => equals(item, value))),
  'list#isSorted()': (list: List) => list.every((item, at) => at === 0 || compare(list[at - 1] ?? null, item) <= 0),
  'list#min()': (list: List) => minOrMax(list, -1),
  'list#max()': (list: List) => minOrMax(list, 1),
  'list#sum()': sum,
  'list#distinct()': distinct,
  'list#flatten()': flatten,
  'list#flatten(int)': flatten,
  'list#reverse()': (list: List) => list.toReversed(),
  'list#slice(int, int)': (list: List, start: bigint, end: bigint) =>
    start >= 0n && start <= end && end <= list.length
      ? list.slice(Number(start), Number(end))
      : fail(`cannot slice(${start}, ${end}) of a list of ${list.length}`),
  'list#sort()': (list: List) => {
    charge(list.length * Math.log2(list.length + 1));
    return list.toSorted(compare);
  },
  'lists.range(int)': (count: bigint) => {
    const length = Math.max(Number(count), 0);
    charge(length * 4);
    return Array.from({ length }, (_, index) => BigInt(index));
  },
  'sets.contains(list, list)': containsAll,
  'sets.equivalent(list, list)': (a: List, b: List) => containsAll(a, b) && containsAll(b, a),
  'sets.intersects(list, list)': (a: List, b: List) => a.some((item) => contains(b, item)),
};

function isZero(value: Value): boolean {
  if (isList(value) || value instanceof Uint8Array) return value.length === 0;
  if (value instanceof CelMap) return value.size === 0;
  return !(value instanceof Duration ? value.nanos : (toNumeric(value) ?? value));
}

const unwrapAll = (list: List): Value => list.map(unwrap).filter((value) => value !== undefined);

/** `or`, `orValue`, `optMap` and `optFlatMap` are macros. */
export const OPTIONALS: Library = {
  'optional.none()': () => NONE,
  'optional.of(dyn)': (value: Value) => new Optional(value),
  'optional.ofNonZeroValue(dyn)': (value: Value) => (isZero(value) ? NONE : new Optional(value)),
  'optional.unwrap(list)': unwrapAll,
  'list#unwrapOpt()': unwrapAll,
  'optional#hasValue()': ({ value }: Optional) => value !== undefined,
  'optional#value()': ({ value }: Optional) => (value === undefined ? fail('optional.none() dereference') : value),
  'list#first()': (list: List) => toOptional(list[0]),
  'list#last()': (list: List) => toOptional(list.at(-1)),
};
