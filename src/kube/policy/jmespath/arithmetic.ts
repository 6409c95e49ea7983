// Arithmetic on numbers, quantities such as `1Gi`, and durations such as `1h`. `5m` is a quantity.
import { formatDuration, parseDuration } from '../../../base/duration.ts';
import { formatValue, fromFloat, fromInteger, isInt64, isNumber, type JsonNumber } from '../../../base/json.ts';
import { formatQuantity, parseQuantity, type Quantity } from '../../machinery/quantity.ts';
import { define, type Functions, type PolicyFunction } from './signature.ts';

/** A quantity or a duration, in billionths of its unit. */
interface Amount {
  readonly nanos: bigint;
  readonly notation: Quantity['notation'] | 'duration';
}

const ONE = 10n ** 9n;

function toOperand(value: unknown): JsonNumber | Amount {
  if (isNumber(value)) return value;
  if (typeof value === 'string') {
    const nanos = parseDuration(value);
    const amount =
      parseQuantity(value) ?? (nanos === undefined ? undefined : ({ nanos, notation: 'duration' } as const));
    if (amount) return amount;
  }
  throw new Error(`${formatValue(value)} is not a number, a quantity or a duration`);
}

function format({ notation }: Amount, nanos: bigint): string {
  return notation === 'duration' ? formatDuration(nanos) : formatQuantity({ nanos, notation });
}

const billionths = (factor: JsonNumber): bigint => parseQuantity(factor)?.nanos ?? 0n;

/** An arithmetic operation, with one method for each combination of operands that it accepts. */
interface Operation {
  /** Returns `undefined` if the result is not an integer. */
  integers(a: bigint, b: bigint): bigint | undefined;
  numbers(a: number, b: number): number;
  amounts?(a: Amount, b: Amount): unknown;
  scaled?(a: Amount, b: JsonNumber): unknown;
}

function calculate(operation: Operation, left: unknown, right: unknown): unknown {
  const [a, b] = [toOperand(left), toOperand(right)];
  let result: unknown;
  if (isNumber(a)) result = isNumber(b) ? onNumbers(operation, a, b) : undefined;
  else if (isNumber(b)) result = operation.scaled?.(a, b);
  else if ((a.notation === 'duration') === (b.notation === 'duration')) result = operation.amounts?.(a, b);
  if (result === undefined)
    throw new Error(`the types of ${formatValue(left)} and ${formatValue(right)} don't go together`);
  if (typeof result === 'number' && !Number.isFinite(result)) throw new Error('the result is too large');
  return result;
}

function onNumbers(operation: Operation, a: JsonNumber, b: JsonNumber): JsonNumber {
  const exact = isInt64(a) && isInt64(b) ? operation.integers(BigInt(a), BigInt(b)) : undefined;
  return exact === undefined ? fromFloat(operation.numbers(Number(a), Number(b))) : fromInteger(exact);
}

function divisor<T extends number | bigint>(value: T): T {
  if (Number(value) === 0) throw new Error('division by zero');
  return value;
}

function whole<T extends number | bigint>(value: T, isWhole: boolean): T {
  if (!isWhole) throw new Error('the operands must be integers');
  return value;
}

const wholeNanos = ({ nanos, notation }: Amount): bigint => whole(nanos, notation === 'duration' || nanos % ONE === 0n);

const ADD: Operation = {
  integers: (a, b) => a + b,
  numbers: (a, b) => a + b,
  amounts: (a, b) => format(a.nanos ? a : b, a.nanos + b.nanos),
};
const MULTIPLY: Operation = {
  integers: (a, b) => a * b,
  numbers: (a, b) => a * b,
  scaled: (a, b) => format(a, (a.nanos * billionths(b)) / ONE),
};

/** Kyverno rounds a quantity's quotient down, to as many decimal places as the operands have. */
function divideAmount(a: Amount, b: JsonNumber): string {
  const by = divisor(billionths(b));
  const exact = (a.nanos * ONE) / by;
  if (a.notation === 'duration') return format(a, exact);
  let unit = ONE;
  while (a.nanos % unit !== 0n) unit /= 1000n;
  while (by % unit !== 0n) unit /= 10n;
  return format(a, exact - (exact % unit));
}

const DIVIDE: Operation = {
  integers: (a, b) => (a % divisor(b) === 0n ? a / b : undefined),
  numbers: (a, b) => a / divisor(b),
  amounts: (a, b) => fromFloat(Number(a.nanos) / Number(divisor(b.nanos))),
  scaled: divideAmount,
};

const binary = (operation: Operation): PolicyFunction => define(['any', 'any'], ([a, b]) => calculate(operation, a, b));

export const ARITHMETIC: Functions = {
  abs: define(['number'], ([value]) =>
    typeof value === 'number' ? Math.abs(value) : fromInteger(value < 0n ? -value : value),
  ),
  ceil: define(['number'], ([value]) => (typeof value === 'number' ? Math.ceil(value) : value)),
  floor: define(['number'], ([value]) => (typeof value === 'number' ? Math.floor(value) : value)),
  avg: define(['array'], ([items]) => {
    if (!items.every(isNumber)) throw new Error('it takes only numbers');
    return items.length > 0
      ? onNumbers(
          DIVIDE,
          items.reduce((a, b) => onNumbers(ADD, a, b)),
          items.length,
        )
      : null;
  }),
  add: binary(ADD),
  sum: define(['array'], ([items]) => {
    if (items.length === 0) throw new Error('the list is empty');
    return items.reduce((total, item) => calculate(ADD, total, item));
  }),
  subtract: binary({
    integers: (a, b) => a - b,
    numbers: (a, b) => a - b,
    amounts: (a, b) => format(a.nanos ? a : b, a.nanos - b.nanos),
  }),
  multiply: define(['any', 'any'], ([a, b]) => (isNumber(a) ? calculate(MULTIPLY, b, a) : calculate(MULTIPLY, a, b))),
  divide: binary(DIVIDE),
  modulo: binary({
    integers: (a, b) => a % divisor(b),
    numbers: (a, b) => whole(a, Number.isInteger(a)) % divisor(whole(b, Number.isInteger(b))),
    amounts: (a, b) => format(a, wholeNanos(a) % divisor(wholeNanos(b))),
  }),
  round: define(['number', 'number'], ([value, places]) => {
    if (!isInt64(places) || places < 0) throw new Error('the number of places must be an integer, 0 or more');
    if (typeof value === 'bigint' || Number.isInteger(value)) return value;
    const shift = 10 ** Math.min(Number(places), 20);
    return (Math.sign(value) * Math.round(Math.abs(value) * shift)) / shift;
  }),
};
