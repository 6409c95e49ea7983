// kubectl reads YAML 1.1's booleans and Go's integers, but not 1.1's dates or base-60 numbers.
// No schema of the YAML library does just that.
import { fromDecimal, fromFloat, fromInteger, isNumber } from '../numbers.ts';

const WORDS = new Map<string, unknown>();
for (const [value, spellings] of [
  [true, 'y Y yes Yes YES on On ON true True TRUE'],
  [false, 'n N no No NO off Off OFF false False FALSE'],
  [null, ' ~ null Null NULL'],
  [Infinity, '.inf .Inf .INF +.inf +.Inf +.INF'],
  [-Infinity, '-.inf -.Inf -.INF'],
  [NaN, '.nan .NaN .NAN'],
] as const) {
  for (const spelling of spellings.split(' ')) WORDS.set(spelling, value);
}

const PREFIXED_INTEGER = /^([+-]?)0(x[\da-f]+|b[01]+|o?[0-7]+)$/i;
const DECIMAL = /^[+-]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[+-]?\d+)?$/i;

/** What an unquoted scalar means to kubectl. */
export function resolvePlain(text: string): unknown {
  const word = text.length <= 5 ? WORDS.get(text) : undefined;
  if (word !== undefined) return word;
  // Signs, the point and digits all come before ':'.
  if (text.charCodeAt(0) >= 0x3a) return text;
  const digits = text.replaceAll('_', '');
  const [, sign, rest] = PREFIXED_INTEGER.exec(digits) ?? [];
  if (rest !== undefined) {
    const literal = /^\d/.test(rest) ? `0o${rest}` : `0${rest}`;
    const size = Number(literal) <= 2 ** 64 ? BigInt(literal) : undefined;
    if (size !== undefined && size < 2n ** 64n) return fromInteger(sign === '-' ? -size : size);
  }
  // A commit hash such as 12e45678 is too large to be a number, and so stays text.
  return DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? fromDecimal(digits) : text;
}

const TAGGED_TYPES = new Map([
  ['int', 'number'],
  ['float', 'number'],
  ['bool', 'boolean'],
  ['null', 'object'],
]);

/** What a scalar with a tag such as `!!int` means, or `undefined` if the two don't fit. Other tags leave text. */
export function resolveTagged(text: string, tag: string): unknown {
  const name = /^(?:!!|!<tag:yaml\.org,2002:)(\w+)>?$/.exec(tag)?.[1] ?? '';
  if (name === 'binary') return Buffer.from(text, 'base64').toString();
  if (!TAGGED_TYPES.has(name)) return text;
  const value = resolvePlain(text);
  if (name === 'float' && isNumber(value)) return fromFloat(Number(value));
  return (isNumber(value) ? 'number' : typeof value) === TAGGED_TYPES.get(name) ? value : undefined;
}
