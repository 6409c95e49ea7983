import { toNumeric } from '../types/compare.ts';
import { charge, chargeText } from '../types/cost.ts';
import { Duration, Timestamp } from '../types/time.ts';
import { CelMap, fail, isList, type List, typeOf, Uint, type Value, Wrapped } from '../types/values.ts';

const MAX_PRECISION = 100;

const conversionError = (verb: string, value: Value): never =>
  fail(`%${verb} can't format a value of type ${typeOf(value)}`);

function formatValue(value: Value): string {
  charge(4);
  if (isList(value)) return `[${value.map(formatValue).join(', ')}]`;
  if (value instanceof CelMap) {
    const entries = value.entries().map(([key, item]) => [formatValue(key), formatValue(item)] as const);
    return `{${entries
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map((entry) => entry.join(': '))
      .join(', ')}}`;
  }
  if (value instanceof Uint8Array) return formatValue(Buffer.from(value).toString());
  if (value instanceof Uint) return String(value.value);
  if (value instanceof Wrapped && value.type === 'type') return formatValue(value.identity);
  if (value instanceof Timestamp || value instanceof Duration) return value.toString();
  if (typeof value === 'string') chargeText(value.length);
  return typeof value === 'object' && value !== null ? conversionError('s', value) : String(value);
}

function formatRadix(verb: string, value: Value, radix: number): string {
  const number = toNumeric(value);
  return typeof number === 'bigint' ? number.toString(radix) : conversionError(verb, value);
}

function hex(value: Value): string {
  if (typeof value !== 'string' && !(value instanceof Uint8Array)) return formatRadix('x', value, 16);
  chargeText(value.length * 2);
  return Buffer.from(value).toString('hex');
}

/** Formats `%f`. CEL rounds an exact half to the even digit, whereas `toFixed` rounds it up. */
function formatFixed(value: number, precision: number): string {
  if (Math.abs(value) >= 1e21) return `${BigInt(value)}${(0).toFixed(precision).slice(1)}`;
  const exact = value.toFixed(MAX_PRECISION);
  const cut = exact.indexOf('.') + 1 + precision;
  const kept = exact.slice(0, cut).replace(/\.$/, '');
  return /^50*$/.test(exact.slice(cut)) && /[02468]$/.test(kept) ? kept : value.toFixed(precision);
}

function float(verb: 'e' | 'f', value: Value, precision: number): string {
  const number = Number(toNumeric(value) ?? conversionError(verb, value));
  if (precision > MAX_PRECISION) fail(`the precision may be ${MAX_PRECISION} at most`);
  if (!Number.isFinite(number)) return String(number);
  return verb === 'f'
    ? formatFixed(number, precision)
    : number.toExponential(precision).replace(/e([+-])(\d)$/, 'e$10$2');
}

const VERBS: Record<string, (value: Value, precision: number) => string> = {
  s: formatValue,
  d: (value) => String(toNumeric(value) ?? conversionError('d', value)),
  f: (value, precision) => float('f', value, precision),
  e: (value, precision) => float('e', value, precision),
  b: (value) => (typeof value === 'boolean' ? String(Number(value)) : formatRadix('b', value, 2)),
  o: (value) => formatRadix('o', value, 8),
  x: hex,
  X: (value) => hex(value).toUpperCase(),
};

/** Implements `'%s has %d'.format([…])`. */
export function formatString(template: string, args: List): string {
  let next = 0;
  return template.replace(/%(?:\.(\d+))?(.?)/gs, (clause, precision: string | undefined, verb: string) => {
    if (clause === '%%') return '%';
    charge(20);
    const write = VERBS[verb] ?? fail(`unrecognized formatting clause ${clause}`);
    const value = args[next++];
    return value === undefined ? fail(`index ${next - 1} out of range`) : write(value, Number(precision ?? 6));
  });
}
