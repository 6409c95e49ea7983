import type { BinaryOperator } from '../parser/ast.ts';
import { compare, contains, equals, toNumeric } from '../types/compare.ts';
import { charge, chargeText } from '../types/cost.ts';
import { Duration, Timestamp } from '../types/time.ts';
import {
  CelMap,
  fail,
  int,
  isList,
  noOverload,
  Optional,
  toOptional,
  typeOf,
  Uint,
  type Value,
} from '../types/values.ts';

type Binary = (a: Value, b: Value) => Value;

function arithmetic(
  operator: string,
  whole: (a: bigint, b: bigint) => bigint,
  float?: (a: number, b: number) => number,
): Binary {
  return (a, b) => {
    if (typeof a === 'bigint' && typeof b === 'bigint') return int(whole(a, b));
    if (typeof a === 'number' && typeof b === 'number' && float) return float(a, b);
    return a instanceof Uint && b instanceof Uint ? new Uint(whole(a.value, b.value)) : noOverload(operator, a, b);
  };
}

const addNumbers = arithmetic(
  '+',
  (a, b) => a + b,
  (a, b) => a + b,
);
const subtractNumbers = arithmetic(
  '-',
  (a, b) => a - b,
  (a, b) => a - b,
);

export function add(a: Value, b: Value): Value {
  if (typeof a === 'string' && typeof b === 'string') {
    chargeText(a.length + b.length);
    return a + b;
  }
  if (isList(a) && isList(b)) {
    charge(a.length + b.length);
    return [...a, ...b];
  }
  if (a instanceof Uint8Array && b instanceof Uint8Array) {
    chargeText(a.length + b.length);
    return Buffer.concat([a, b]);
  }
  if (a instanceof Duration && b instanceof Duration) return new Duration(a.nanos + b.nanos);
  if ((a instanceof Timestamp && b instanceof Duration) || (a instanceof Duration && b instanceof Timestamp))
    return new Timestamp(a.nanos + b.nanos);
  return addNumbers(a, b);
}

function subtract(a: Value, b: Value): Value {
  if (a instanceof Timestamp && b instanceof Duration) return new Timestamp(a.nanos - b.nanos);
  if ((a instanceof Timestamp && b instanceof Timestamp) || (a instanceof Duration && b instanceof Duration))
    return new Duration(a.nanos - b.nanos);
  return subtractNumbers(a, b);
}

function remainder(a: bigint, b: bigint): bigint {
  if (b === 0n) fail('modulus by zero');
  return b === -1n && a === -(2n ** 63n) ? fail('integer overflow') : a % b;
}

export const BINARY: Readonly<Record<BinaryOperator, Binary>> = {
  '==': equals,
  '!=': (a, b) => !equals(a, b),
  '<': (a, b) => compare(a, b) < 0,
  '<=': (a, b) => compare(a, b) <= 0,
  '>': (a, b) => compare(a, b) > 0,
  '>=': (a, b) => compare(a, b) >= 0,
  in: (a, b) => (isList(b) ? contains(b, a) : b instanceof CelMap ? b.get(a) !== undefined : noOverload('in', a, b)),
  '+': add,
  '-': subtract,
  '*': arithmetic(
    '*',
    (a, b) => a * b,
    (a, b) => a * b,
  ),
  '/': arithmetic(
    '/',
    (a, b) => (b === 0n ? fail('division by zero') : a / b),
    (a, b) => a / b,
  ),
  '%': arithmetic('%', remainder),
};

export const UNARY: Readonly<Record<'!' | '-', (value: Value) => Value>> = {
  '!': (value) => (typeof value === 'boolean' ? !value : noOverload('!', value)),
  '-': (value) => {
    if (value instanceof Duration) return new Duration(-value.nanos);
    return typeof value === 'bigint' ? int(-value) : typeof value === 'number' ? -value : noOverload('-', value);
  },
};

/**
 * Returns the value under a key or at an index, if there is one. As in Kubernetes, a scalar has no members, which is
 * not an error.
 */
export function findMember(container: Value | undefined, key: Value): Value | undefined {
  if (container instanceof CelMap) return container.get(key);
  if (container instanceof Optional) return findMember(container.value, key);
  if (!isList(container)) return undefined;
  const index = Number(toNumeric(key));
  return Number.isInteger(index) ? container[index] : fail(`a list can't be indexed by this ${typeOf(key)}`);
}

/** Evaluates `a.b` and `a[b]`. After one optional step in a chain, all later steps are optional. */
export function selectMember(container: Value, key: Value, optional: boolean): Value {
  const found = findMember(container, key);
  if (optional || container instanceof Optional) return found instanceof Optional ? found : toOptional(found);
  if (found !== undefined) return found;
  const name = typeof key === 'object' ? (toNumeric(key) ?? typeOf(key)) : key;
  return fail(isList(container) ? `index out of bounds: ${name}` : `no such key: ${name}`);
}

/** Returns the content of an optional. Fails if the value is of another type. */
export function unwrap(value: Value): Value | undefined {
  return value instanceof Optional ? value.value : fail(`expected an optional, but found ${typeOf(value)}`);
}
