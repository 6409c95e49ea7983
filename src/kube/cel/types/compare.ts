import { charge, chargeText } from './cost.ts';
import { Duration, Timestamp } from './time.ts';
import { CelMap, fail, isList, type List, noOverload, Opaque, Uint, unorderedLists, type Value } from './values.ts';

export function toNumeric(value: Value): bigint | number | undefined {
  if (typeof value === 'bigint' || typeof value === 'number') return value;
  return value instanceof Uint ? value.value : undefined;
}

function compareNumbers(a: bigint | number, b: bigint | number): number {
  // CEL compares an integer with a double as two doubles.
  const [x, y] = typeof a === typeof b ? [a, b] : [Number(a), Number(b)];
  return x < y ? -1 : x > y ? 1 : x === y ? 0 : NaN;
}

export function equals(a: Value, b: Value): boolean {
  if (typeof a === 'string') {
    if (a.length > 64) chargeText(a.length);
    return a === b;
  }
  if (typeof a === 'boolean' || a === null) return a === b;
  const [x, y] = [toNumeric(a), toNumeric(b)];
  if (x !== undefined || y !== undefined) return x !== undefined && y !== undefined && compareNumbers(x, y) === 0;
  if (isList(a)) return isList(b) && equalLists(a, b);
  if (a instanceof CelMap) return b instanceof CelMap && equalMaps(a, b);
  if (a instanceof Opaque) return b instanceof Opaque && a.type === b.type && equals(a.identity, b.identity);
  return b instanceof Uint8Array && compare(a, b) === 0;
}

function equalLists(a: List, b: List): boolean {
  if (a.length !== b.length) return false;
  charge(a.length);
  if (unorderedLists.has(a)) return a.every((item) => contains(b, item));
  return a.every((item, index) => equals(item, b[index] ?? null));
}

function equalMaps(a: CelMap, b: CelMap): boolean {
  if (a.size !== b.size) return false;
  charge(a.size * 4);
  return a.entries().every(([key, value]) => {
    const other = b.get(key);
    return other !== undefined && equals(value, other);
  });
}

export function contains(list: List, value: Value): boolean {
  charge(list.length);
  return list.some((item) => equals(value, item));
}

/** Compares by code point. JavaScript compares UTF-16 units, which would sort emoji before U+E000. */
function compareStrings(a: string, b: string): number {
  chargeText(Math.min(a.length, b.length));
  let at = 0;
  while (at < a.length && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return Math.sign((a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1));
}

/** Returns -1, 0 or 1. Fails for values that have no order. */
export function compare(a: Value, b: Value): number {
  const [x, y] = [toNumeric(a), toNumeric(b)];
  if (x !== undefined && y !== undefined) {
    const order = compareNumbers(x, y);
    return Number.isNaN(order) ? fail('NaN values cannot be ordered') : order;
  }
  if (typeof a === 'string' && typeof b === 'string') return compareStrings(a, b);
  if (typeof a === 'boolean' && typeof b === 'boolean') return Number(a) - Number(b);
  if (a instanceof Uint8Array && b instanceof Uint8Array) {
    chargeText(a.length);
    return Buffer.compare(a, b);
  }
  if ((a instanceof Timestamp && b instanceof Timestamp) || (a instanceof Duration && b instanceof Duration))
    return compareNumbers(a.nanos, b.nanos);
  return noOverload('compare', a, b);
}
