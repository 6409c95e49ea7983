// JSON.parse and JSON.stringify for Kubernetes objects, whose integers have 64 bits (see numbers.ts). Node.js 20 can
// neither show a reviver a number's text nor write a bigint, so large integers pass through its functions as strings
// with a random prefix. A document without one takes the built-in function alone.
import { fromDecimal } from './numbers.ts';

/** Matches every text with a number of 2^53 or more in it, and a few others. */
const MAY_HAVE_LARGE_NUMBER = /\d{16}|\d[eE]\+?\d+\s*(?:[,\]}]|$)/;
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;
const STRING_OR_NUMBER = new RegExp(`${STRING.source}|-?\\d[\\d.eE+-]*`, 'g');

type Replacer = (key: string, value: unknown) => unknown;

/** Turns bigints into strings that no document can contain by chance, and back. */
class BigintMask {
  /** Made at the first bigint. */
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
  // This also proves that the text is JSON, which the search for its numbers relies on.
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

/** Like `JSON.stringify`, but a bigint is written as a number. */
export function stringifyJson(value: unknown, replacer?: Replacer, indent?: number): string {
  try {
    return JSON.stringify(value, replacer, indent);
  } catch (error) {
    // A bigint causes a TypeError. One with another cause comes again below.
    if (!(error instanceof TypeError)) throw error;
  }
  const mask = new BigintMask();
  return mask.unquote(JSON.stringify(value, (key, each) => mask.hide(replacer ? replacer(key, each) : each), indent));
}

/**
 * Mends JSON that lxpod 0.2.0 stored. It rounded the largest int64, which people write for "for ever", to 2^63. That is
 * now a float, which would make its object invalid.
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

/** Whether `text`, from which `value` was parsed, has a key twice in one object. The parser keeps only the last. */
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

/** A deep copy as it would come back from the API: without the keys that hold `undefined`. */
export function copyJson<T>(value: T): T {
  return parseJson(stringifyJson(value)) as T;
}

/** For a library that knows no bigint, and only moves values or tests them for equality: `work` gets a deep copy. */
export function withBigintsHidden<T extends object>(input: T, work: (copy: T) => unknown): unknown {
  const mask = new BigintMask();
  const result = work(JSON.parse(JSON.stringify(input, (_, each) => mask.hide(each))) as T);
  return mask.isUsed && result !== undefined ? mask.parse(JSON.stringify(result)) : result;
}
