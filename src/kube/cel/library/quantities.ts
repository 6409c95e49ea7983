import { parseQuantity } from '../../machinery/quantity.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { fail, type Value, Wrapped } from '../types/values.ts';
import { comparisonFunctions, parserFunctions } from './opaque-types.ts';

const TYPE = 'kubernetes.Quantity';
const ONE = 10n ** 9n;

/** A quantity in billionths of its unit. */
type Amount = Wrapped<bigint>;

const amount = (nanos: bigint): Amount => new Wrapped(TYPE, nanos, nanos);
const toNanos = (value: Amount | bigint): bigint => (typeof value === 'bigint' ? value * ONE : value.value);
const isInteger = ({ value }: Amount): boolean => value % ONE === 0n && BigInt.asIntN(64, value / ONE) === value / ONE;
const sign = ({ value }: Amount): Value => BigInt(Math.sign(Number(value)));

export const QUANTITIES: Library = {
  ...parserFunctions('quantity', 'isQuantity', (text) => {
    const parsed = text === text.trim() ? parseQuantity(text) : undefined;
    return parsed && amount(parsed.nanos);
  }),
  ...comparisonFunctions<bigint>(TYPE, (a, b) => Number(a - b)),
  [`sign(${TYPE})`]: sign,
  [`${TYPE}#sign()`]: sign,
  [`${TYPE}#isInteger()`]: isInteger,
  [`${TYPE}#asInteger()`]: (each: Amount) =>
    isInteger(each) ? each.value / ONE : fail('cannot convert value to integer'),
  [`${TYPE}#asApproximateFloat()`]: ({ value }: Amount) => Number(`${value}e-9`),
  [`${TYPE}#add(${TYPE}|int)`]: (a: Amount, b: Amount | bigint) => amount(a.value + toNanos(b)),
  [`${TYPE}#sub(${TYPE}|int)`]: (a: Amount, b: Amount | bigint) => amount(a.value - toNanos(b)),
};
