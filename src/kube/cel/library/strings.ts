// The string functions of CEL and of its strings extension, including `format`.
import { GO_ESCAPES } from '../../../base/text.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { toNumeric } from '../types/compare.ts';
import { charge, chargeText } from '../types/cost.ts';
import { Duration, Timestamp } from '../types/time.ts';
import { CelMap, fail, isList, type List, noOverload, typeOf, Uint, type Value, Wrapped } from '../types/values.ts';

const SURROGATE = /[\ud800-\udbff]/;
const SPACE = /\p{White_Space}/u;

/** Splits into code points. CEL indexes strings by code point, and JavaScript by UTF-16 unit. */
function characters(text: string): string[] {
  charge(text.length);
  return Array.from(text);
}

const codePointLength = (text: string): number => (SURROGATE.test(text) ? characters(text).length : text.length);

/** Converts a code point index to a UTF-16 offset. The index may equal the length. */
function toUtf16Offset(text: string, index: bigint): number {
  if (index < 0n || index > codePointLength(text)) fail(`index out of range: ${index}`);
  return SURROGATE.test(text) ? characters(text).slice(0, Number(index)).join('').length : Number(index);
}

const toCodePointIndex = (text: string, offset: number): Value =>
  BigInt(offset < 0 ? -1 : codePointLength(text.slice(0, offset)));

function indexOf(text: string, part: string, from = 0n): Value {
  return toCodePointIndex(text, text.indexOf(part, toUtf16Offset(text, from)));
}

function lastIndexOf(text: string, part: string, from?: bigint): Value {
  chargeText(text.length * part.length);
  return toCodePointIndex(text, text.lastIndexOf(part, from === undefined ? Infinity : toUtf16Offset(text, from)));
}

function substring(text: string, start: bigint, end?: bigint): Value {
  if (end !== undefined && start > end) fail(`invalid substring range. start: ${start}, end: ${end}`);
  return text.slice(toUtf16Offset(text, start), end === undefined ? undefined : toUtf16Offset(text, end));
}

/** Returns at most `limit` parts, the last of which holds the remainder. A negative limit means no limit. */
function limitParts(parts: string[], separator: string, limit: bigint): string[] {
  charge(parts.length);
  if (limit < 0n || limit >= parts.length) return parts;
  const last = Number(limit) - 1;
  return last < 0 ? [] : [...parts.slice(0, last), parts.slice(last).join(separator)];
}

function split(text: string, separator: string, limit = -1n): string[] {
  return limitParts(separator === '' ? characters(text) : text.split(separator), separator, limit);
}

function join(list: List, separator = ''): string {
  const parts = list.map((item) => (typeof item === 'string' ? item : noOverload('join', item)));
  chargeText(parts.reduce((length, part) => length + part.length + separator.length, 0));
  return parts.join(separator);
}

function replace(text: string, old: string, replacement: string, limit = -1n): Value {
  const parts = old !== '' ? text.split(old) : ['', ...characters(text), ''];
  return join(limitParts(parts, old, limit < 0n ? limit : limit + 1n), replacement);
}

function trim(text: string): Value {
  let [start, end] = [0, text.length];
  while (start < end && SPACE.test(text.charAt(start))) start++;
  while (start < end && SPACE.test(text.charAt(end - 1))) end--;
  charge(text.length - (end - start));
  return text.slice(start, end);
}

export const STRINGS: Library = {
  'size(string)': (text: string) => BigInt(codePointLength(text)),
  'string#size()': (text: string) => BigInt(codePointLength(text)),
  'string#contains(string)': (text: string, part: string) => text.includes(part),
  'string#startsWith(string)': (text: string, part: string) => text.startsWith(part),
  'string#endsWith(string)': (text: string, part: string) => text.endsWith(part),
  'string#charAt(int)': (text: string, index: bigint) => {
    const code = text.codePointAt(toUtf16Offset(text, index));
    return code === undefined ? '' : String.fromCodePoint(code);
  },
  'string#indexOf(string)': indexOf,
  'string#indexOf(string, int)': indexOf,
  'string#lastIndexOf(string)': lastIndexOf,
  'string#lastIndexOf(string, int)': lastIndexOf,
  'string#lowerAscii()': (text: string) => text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()),
  'string#upperAscii()': (text: string) => text.replace(/[a-z]+/g, (letters) => letters.toUpperCase()),
  'string#replace(string, string)': replace,
  'string#replace(string, string, int)': replace,
  'string#split(string)': split,
  'string#split(string, int)': split,
  'string#substring(int)': substring,
  'string#substring(int, int)': substring,
  'string#trim()': trim,
  'string#reverse()': (text: string) => characters(text).reverse().join(''),
  'string#format(list)': formatString,
  'list#join()': join,
  'list#join(string)': join,
  'strings.quote(string)': (text: string) =>
    `"${characters(text)
      .map((each) => GO_ESCAPES.get(each) ?? each)
      .join('')}"`,
};

const MAX_PRECISION = 100;

const formatError = (verb: string, value: Value): never =>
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
  return typeof value === 'object' && value !== null ? formatError('s', value) : String(value);
}

function formatRadix(verb: string, value: Value, radix: number): string {
  const number = toNumeric(value);
  return typeof number === 'bigint' ? number.toString(radix) : formatError(verb, value);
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
  const number = Number(toNumeric(value) ?? formatError(verb, value));
  if (precision > MAX_PRECISION) fail(`the precision may be ${MAX_PRECISION} at most`);
  if (!Number.isFinite(number)) return String(number);
  return verb === 'f'
    ? formatFixed(number, precision)
    : number.toExponential(precision).replace(/e([+-])(\d)$/, 'e$10$2');
}

const VERBS: Record<string, (value: Value, precision: number) => string> = {
  s: formatValue,
  d: (value) => String(toNumeric(value) ?? formatError('d', value)),
  f: (value, precision) => float('f', value, precision),
  e: (value, precision) => float('e', value, precision),
  b: (value) => (typeof value === 'boolean' ? String(Number(value)) : formatRadix('b', value, 2)),
  o: (value) => formatRadix('o', value, 8),
  x: hex,
  X: (value) => hex(value).toUpperCase(),
};

/** Implements `'%s has %d'.format([…])`. */
function formatString(template: string, args: List): string {
  let next = 0;
  return template.replace(/%(?:\.(\d+))?(.?)/gs, (clause, precision: string | undefined, verb: string) => {
    if (clause === '%%') return '%';
    charge(20);
    const write = VERBS[verb] ?? fail(`unrecognized formatting clause ${clause}`);
    const value = args[next++];
    return value === undefined ? fail(`index ${next - 1} out of range`) : write(value, Number(precision ?? 6));
  });
}
