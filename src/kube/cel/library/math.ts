// CEL's math extension.
import type { Library } from '../interpreter/dispatcher.ts';
import { toNumeric } from '../types/compare.ts';
import { fail, int, isList, noOverload, Uint, type Value } from '../types/values.ts';
import { minOrMax } from './lists.ts';

const minOrMaxOf =
  (side: -1 | 1) =>
  (...args: Value[]): Value => {
    const numbers = args.length === 1 && isList(args[0]) ? args[0] : args;
    const other = numbers.find((each) => toNumeric(each) === undefined);
    return other === undefined ? minOrMax(numbers, side) : noOverload(side < 0 ? 'math.least' : 'math.greatest', other);
  };

/** Rounds halves away from zero. */
export const round = (value: number): number => Math.sign(value) * Math.round(Math.abs(value));

function bitwise(name: string, operate: (a: bigint, b: bigint) => bigint): Library {
  return {
    [`math.${name}(int, int)`]: operate,
    [`math.${name}(uint, uint)`]: (a: Uint, b: Uint) => new Uint(operate(a.value, b.value)),
  };
}

/** Shifts are logical, even for a negative number. */
function shift(name: string, operate: (bits: bigint, by: bigint) => bigint): Library {
  const shifted = (value: bigint, by: bigint): bigint =>
    by < 0n ? fail(`math.${name}() negative offset: ${by}`) : by > 63n ? 0n : operate(BigInt.asUintN(64, value), by);
  return {
    [`math.${name}(int, int)`]: (value: bigint, by: bigint) => BigInt.asIntN(64, shifted(value, by)),
    [`math.${name}(uint, int)`]: ({ value }: Uint, by: bigint) => new Uint(BigInt.asUintN(64, shifted(value, by))),
  };
}

export const MATH: Library = {
  'math.greatest(dyn, ...)': minOrMaxOf(1),
  'math.least(dyn, ...)': minOrMaxOf(-1),
  'math.ceil(double)': Math.ceil,
  'math.floor(double)': Math.floor,
  'math.round(double)': round,
  'math.trunc(double)': Math.trunc,
  'math.isNaN(double)': Number.isNaN,
  'math.isFinite(double)': Number.isFinite,
  'math.isInf(double)': (value: number) => Math.abs(value) === Infinity,
  'math.abs(double)': Math.abs,
  'math.abs(int)': (value: bigint) => int(value < 0n ? -value : value),
  'math.abs(uint)': (value: Uint) => value,
  'math.sign(double)': Math.sign,
  'math.sign(int)': (value: bigint) => BigInt(Math.sign(Number(value))),
  'math.sign(uint)': ({ value }: Uint) => new Uint(value > 0n ? 1n : 0n),
  'math.sqrt(double|int|uint)': (value: Value) => Math.sqrt(Number(toNumeric(value))),
  'math.bitNot(int)': (value: bigint) => ~value,
  'math.bitNot(uint)': ({ value }: Uint) => new Uint(BigInt.asUintN(64, ~value)),
  ...bitwise('bitAnd', (a, b) => a & b),
  ...bitwise('bitOr', (a, b) => a | b),
  ...bitwise('bitXor', (a, b) => a ^ b),
  ...shift('bitShiftLeft', (bits, by) => bits << by),
  ...shift('bitShiftRight', (bits, by) => bits >> by),
};
