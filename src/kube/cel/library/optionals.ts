import type { Library } from '../interpreter/dispatcher.ts';
import { unwrap } from '../interpreter/operators.ts';
import { toNumeric } from '../types/compare.ts';
import { Duration } from '../types/time.ts';
import { CelMap, fail, isList, type List, NONE, Optional, toOptional, type Value } from '../types/values.ts';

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
