import { GO_ESCAPES } from '../../../base/text.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { charge, chargeText } from '../types/cost.ts';
import { fail, type List, noOverload, type Value } from '../types/values.ts';
import { formatString } from './string-format.ts';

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
