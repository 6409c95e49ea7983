// JSON as Kubernetes treats it: integers keep all 64 bits, and objects may have any key.

/** A JSON object. Its keys may come from users, so access unknown keys with `getOwn` and `setOwn`. */
export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Returns the value under `key`, but never an inherited one such as `constructor`. */
export function getOwn<T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return record !== undefined && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Sets `key` as an ordinary key, even if it is `__proto__`. */
export function setOwn<T>(record: Record<string, T>, key: string, value: T): void {
  if (key !== '__proto__') record[key] = value;
  else Object.defineProperty(record, key, { value, enumerable: true, configurable: true, writable: true });
}

/** Formats a value for an error message, as JSON of at most 100 characters. */
export function formatValue(value: unknown): string {
  const text = stringifyJson(value) ?? 'null';
  return text.length > 100 ? `${text.slice(0, 96)}...${typeof value === 'string' ? '"' : ''}` : text;
}

// Kubernetes holds a JSON number as an int64 if it is one, and otherwise as a float64. Here, a 64-bit integer that a
// `number` can't hold exactly is a `bigint`, and every other number is a `number`. Each value thus has one form, so
// `===`, `<`, `>` and `isDeepStrictEqual` compare exactly. Arithmetic must convert its operands first.

export type JsonNumber = number | bigint;

export function isNumber(value: unknown): value is JsonNumber {
  return typeof value === 'number' || typeof value === 'bigint';
}

/** Whether a value is an integer of at most 64 bits. */
export function isInt64(value: unknown): value is JsonNumber {
  return typeof value === 'bigint' ? BigInt.asIntN(64, value) === value : Number.isSafeInteger(value);
}

/** Converts an integer to a JSON number. Beyond 64 bits, the result is the nearest float, as in kube-apiserver. */
export function fromInteger(value: bigint): JsonNumber {
  const rounded = Number(value);
  return Number.isSafeInteger(rounded) || BigInt.asIntN(64, value) !== value ? rounded : value;
}

/** Converts a float to a JSON number. JSON writes a float such as 1e18 with digits only, so it becomes an integer. */
export function fromFloat(value: number): JsonNumber {
  const size = Math.abs(value);
  return size > Number.MAX_SAFE_INTEGER && size < 2 ** 63 ? BigInt(String(value)) : value;
}

/** Parses a decimal literal, such as `-12` or `1.5e3`. */
export function fromDecimal(literal: string): JsonNumber {
  const rounded = Number(literal);
  if (!(Math.abs(rounded) > Number.MAX_SAFE_INTEGER && Math.abs(rounded) <= 2 ** 63)) return rounded;
  const [, digits] = /^([+-]?\d+)(?:\.0*)?$/.exec(literal) ?? [];
  return digits ? fromInteger(BigInt(digits)) : fromFloat(rounded);
}

// Node.js 20 can neither give a reviver a number's source text nor stringify a bigint. So large integers pass through
// `JSON.parse` and `JSON.stringify` as strings with a random prefix. Documents without them skip that step.

/** Matches every text that contains a number of 2^53 or more, and a few others. */
const MAY_HAVE_LARGE_NUMBER = /\d{16}|\d[eE]\+?\d+\s*(?:[,\]}]|$)/;
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;
const STRING_OR_NUMBER = new RegExp(`${STRING.source}|-?\\d[\\d.eE+-]*`, 'g');

type Replacer = (key: string, value: unknown) => unknown;

/** Turns bigints into strings that no document can contain by chance, and back. */
class BigintMask {
  /** Generated when the first bigint is hidden. */
  #prefix: string | undefined;

  get isUsed(): boolean {
    return this.#prefix !== undefined;
  }

  hide(value: unknown): unknown {
    return typeof value === 'bigint' ? `${(this.#prefix ??= crypto.randomUUID())}${value}` : value;
  }

  /** Parses JSON in which bigints are hidden. */
  parse(text: string): unknown {
    const prefix = this.#prefix;
    return JSON.parse(text, (_, value: unknown) =>
      prefix && typeof value === 'string' && value.startsWith(prefix) ? BigInt(value.slice(prefix.length)) : value,
    );
  }

  /** Rewrites the hidden bigints of a JSON text as numbers. */
  unquote(text: string): string {
    return text.replace(new RegExp(`"${this.#prefix}(-?\\d+)"`, 'g'), '$1');
  }
}

/** Like `JSON.parse`, but integers keep 64 bits, and a number too large for a float is an error, as in Go. */
export function parseJson(text: string): unknown {
  // This also proves that the text is valid JSON, which the regular expressions below rely on.
  const rounded: unknown = JSON.parse(text);
  if (!MAY_HAVE_LARGE_NUMBER.test(text)) return rounded;
  const mask = new BigintMask();
  const masked = text.replace(STRING_OR_NUMBER, (token) => {
    if (token.startsWith('"')) return token;
    const value = fromDecimal(token);
    if (typeof value === 'bigint') return JSON.stringify(mask.hide(value));
    if (!Number.isFinite(value)) throw new SyntaxError(`the number ${token.slice(0, 40)} is too large`);
    return token;
  });
  return mask.isUsed ? mask.parse(masked) : rounded;
}

/** Like `parseJson`, but returns `undefined` for text that is not JSON. */
export function tryParseJson(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/** Like `JSON.stringify`, but a bigint is written as a number. */
export function stringifyJson(value: unknown, replacer?: Replacer, indent?: number): string {
  try {
    return JSON.stringify(value, replacer, indent);
  } catch (error) {
    // A bigint causes a TypeError. A TypeError with another cause is thrown again below.
    if (!(error instanceof TypeError)) throw error;
  }
  const mask = new BigintMask();
  return mask.unquote(JSON.stringify(value, (key, each) => mask.hide(replacer ? replacer(key, each) : each), indent));
}

/**
 * Repairs JSON that lxpod 0.2.0 stored. That version rounded the largest int64, which people write to mean "forever",
 * to 2^63. Such a number parses as a float, which would make its object invalid.
 */
export function repairInt64Limits(text: string): string {
  const rounded = String(2 ** 63);
  if (!text.includes(rounded)) return text;
  const limits = new Map([
    [rounded, String(2n ** 63n - 1n)],
    [`-${rounded}`, String(-(2n ** 63n))],
  ]);
  return text.replace(STRING_OR_NUMBER, (token) => limits.get(token) ?? token);
}

/** Whether `text`, from which `value` was parsed, repeats a key in one object. The parser keeps only the last. */
export function hasDuplicateKeys(text: string, value: unknown): boolean {
  const bare = text.replace(STRING, '');
  let colons = 0;
  for (let at = bare.indexOf(':'); at >= 0; at = bare.indexOf(':', at + 1)) colons++;
  return colons > countKeys(value);
}

function countKeys(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0;
  const children = Object.values(value);
  return children.reduce<number>((sum, child) => sum + countKeys(child), Array.isArray(value) ? 0 : children.length);
}

/** Returns a deep copy as the API would return it, without the keys that hold `undefined`. */
export function copyJson<T>(value: T): T {
  return parseJson(stringifyJson(value)) as T;
}

/** Runs `work` on a deep copy whose bigints are strings. Use it for a library that only moves or compares values. */
export function withBigintsHidden<T extends object>(input: T, work: (copy: T) => unknown): unknown {
  const mask = new BigintMask();
  const result = work(JSON.parse(JSON.stringify(input, (_, each) => mask.hide(each))) as T);
  return mask.isUsed && result !== undefined ? mask.parse(JSON.stringify(result)) : result;
}

/** Returns JSON text that is the same for equal values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  return stringifyJson(sortKeys(value));
}

/** Returns a deep copy with each object's keys sorted, as kubectl prints them. */
export function sortKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sortKeys);
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(entries.map(([key, child]) => [key, sortKeys(child)]));
}
