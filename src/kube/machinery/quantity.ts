import { LxpodError } from '../../base/errors.ts';
import { formatValue, type JsonNumber } from '../../base/json.ts';

/** An amount such as `250m` or `1.5Gi`, held exactly. */
export interface Quantity {
  /** Billionths, rounded away from zero as Kubernetes does. */
  readonly nanos: bigint;
  /** Which suffixes it is written with: `Ki`, `k` or `e3`. */
  readonly notation: 'binary' | 'decimal' | 'exponent';
}

const ONE = 10n ** 9n;
const MILLI = 10n ** 6n;
const LARGEST_BINARY = (2n ** 63n - 1n) * ONE;
const DECIMAL_SUFFIXES = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY_SUFFIXES = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
// The bounds on digits keep arithmetic quick. No real amount comes near them.
const SYNTAX = /^([+-]?)(\d{0,400})(?:\.(\d{0,400}))?(?:([KMGTPE]i)|[eE]([+-]?\d{1,3})|([numkMGTPE]?))$/;

const magnitude = (value: bigint): bigint => (value < 0n ? -value : value);

function divideAwayFromZero(value: bigint, divisor: bigint): bigint {
  const size = (magnitude(value) + divisor - 1n) / divisor;
  return value < 0n ? -size : size;
}

/** Returns `undefined` for what Kubernetes refuses, such as `1GB`. */
export function parseQuantity(amount: string | JsonNumber): Quantity | undefined {
  const text = String(amount).trim();
  const match = text === '' ? null : SYNTAX.exec(text);
  if (!match) return undefined;
  const [, sign, whole, fraction = '', binary, exponent, decimal = ''] = match;
  const power = (exponent ? Number(exponent) + 9 : DECIMAL_SUFFIXES.indexOf(decimal) * 3) - fraction.length;
  let nanos = BigInt(`0${whole}${fraction}`) << BigInt(BINARY_SUFFIXES.indexOf(binary ?? '') * 10);
  nanos = power < 0 ? divideAwayFromZero(nanos, 10n ** BigInt(-power)) : nanos * 10n ** BigInt(power);
  if (binary && nanos > LARGEST_BINARY) nanos = LARGEST_BINARY;
  return { nanos: sign === '-' ? -nanos : nanos, notation: binary ? 'binary' : exponent ? 'exponent' : 'decimal' };
}

/** Manifests repeat a few amounts many times. */
const cache = new Map<string | JsonNumber, Quantity>();
const MAX_CACHED = 1000;

/** For text that has been validated: throws on any other. */
export function mustParseQuantity(amount: string | JsonNumber): Quantity {
  const known = cache.get(amount);
  if (known) return known;
  const parsed = parseQuantity(amount);
  if (!parsed) throw new LxpodError('invalid', `${formatValue(amount)} is not a quantity, such as 250m or 1.5Gi`);
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(amount, parsed);
  return parsed;
}

/** The API server's spelling: a whole number with the largest suffix, so `1.5Gi` is `1536Mi`. */
export function formatQuantity({ nanos, notation }: Quantity): string {
  if (nanos === 0n) return '0';
  const binary = notation === 'binary' && nanos % ONE === 0n && magnitude(nanos) >= 1024n * ONE;
  const [base, suffixes] = binary ? [1024n, BINARY_SUFFIXES] : [1000n, DECIMAL_SUFFIXES];
  const max = notation === 'exponent' ? Infinity : suffixes.length - 1;
  let digits = binary ? nanos / ONE : nanos;
  let steps = 0;
  for (; digits % base === 0n && steps < max; steps++) digits /= base;
  if (notation !== 'exponent') return `${digits}${suffixes[steps]}`;
  return steps === 3 ? `${digits}` : `${digits}e${steps * 3 - 9}`;
}

/** Negative if `a` is the smaller, 0 if they are equal. */
export function compareQuantities(a: string | JsonNumber, b: string | JsonNumber): number {
  const [first, second] = [mustParseQuantity(a).nanos, mustParseQuantity(b).nanos];
  return Number(first > second) - Number(first < second);
}

export function addQuantities(a: string, b: string): string {
  const [first, second] = [mustParseQuantity(a), mustParseQuantity(b)];
  return formatQuantity({ nanos: first.nanos + second.nanos, notation: (first.nanos ? first : second).notation });
}

/** In whole units, such as bytes, rounded up. */
export function quantityValue(amount: string | JsonNumber): number {
  return Number(divideAwayFromZero(mustParseQuantity(amount).nanos, ONE));
}

/** In thousandths, such as millicores, rounded up. */
export function quantityMillis(amount: string | JsonNumber): number {
  return Number(divideAwayFromZero(mustParseQuantity(amount).nanos, MILLI));
}

export function roundUpToMillis({ nanos, notation }: Quantity): Quantity {
  return { nanos: divideAwayFromZero(nanos, MILLI) * MILLI, notation };
}
