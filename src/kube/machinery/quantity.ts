import { LxpodError } from '../../base/errors.ts';
import { formatValue, type JsonNumber } from '../../base/json.ts';

/** A resource quantity such as `250m` or `1.5Gi`, held exactly, like apimachinery's `resource.Quantity`. */
export interface Quantity {
  /** The value in billionths, rounded away from zero as in Kubernetes. */
  readonly nanos: bigint;
  /** The style of its suffix: `Ki`, `k` or `e3`. */
  readonly notation: 'binary' | 'decimal' | 'exponent';
}

export const ZERO: Quantity = { nanos: 0n, notation: 'decimal' };

const ONE = 10n ** 9n;
const MILLI = 10n ** 6n;
const LARGEST_BINARY = (2n ** 63n - 1n) * ONE;
const DECIMAL_SUFFIXES = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY_SUFFIXES = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
// The limits on digits keep arithmetic fast. No real quantity comes near them.
const SYNTAX = /^([+-]?)(\d{0,400})(?:\.(\d{0,400}))?(?:([KMGTPE]i)|[eE]([+-]?\d{1,3})|([numkMGTPE]?))$/;

const magnitude = (value: bigint): bigint => (value < 0n ? -value : value);

function divideAwayFromZero(value: bigint, divisor: bigint): bigint {
  const size = (magnitude(value) + divisor - 1n) / divisor;
  return value < 0n ? -size : size;
}

/** Returns `undefined` for text that Kubernetes rejects, such as `1GB`. */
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

/** Manifests repeat a few quantities many times. */
const cache = new Map<string | JsonNumber, Quantity>();
const MAX_CACHED = 1000;

/** Parses a quantity that has already been validated. Throws for an invalid one. */
export function mustParseQuantity(amount: string | JsonNumber): Quantity {
  const known = cache.get(amount);
  if (known) return known;
  const parsed = parseQuantity(amount);
  if (!parsed) throw new LxpodError('invalid', `${formatValue(amount)} is not a quantity, such as 250m or 1.5Gi`);
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(amount, parsed);
  return parsed;
}

/** Returns the canonical form: an integer with the largest possible suffix, so that `1.5Gi` becomes `1536Mi`. */
export function formatQuantity({ nanos, notation }: Quantity): string {
  if (nanos === 0n) return '0';
  const binary = notation === 'binary' && nanos % ONE === 0n && magnitude(nanos) >= 1024n * ONE;
  const [base, suffixes] = binary ? [1024n, BINARY_SUFFIXES] : [1000n, DECIMAL_SUFFIXES];
  const maxSteps = notation === 'exponent' ? Infinity : suffixes.length - 1;
  let digits = binary ? nanos / ONE : nanos;
  let steps = 0;
  for (; digits % base === 0n && steps < maxSteps; steps++) digits /= base;
  if (notation !== 'exponent') return `${digits}${suffixes[steps]}`;
  return steps === 3 ? `${digits}` : `${digits}e${steps * 3 - 9}`;
}

/** Returns -1 if `a` is less than `b`, 0 if they are equal, and 1 otherwise. */
export function compareQuantities(a: string | JsonNumber, b: string | JsonNumber): number {
  const [first, second] = [mustParseQuantity(a).nanos, mustParseQuantity(b).nanos];
  return Number(first > second) - Number(first < second);
}

/** The sum has the notation of the first that isn't zero. */
export function sumQuantities(a: Quantity, b: Quantity): Quantity {
  return { nanos: a.nanos + b.nanos, notation: (a.nanos ? a : b).notation };
}

export function addQuantities(a: string, b: string): string {
  return formatQuantity(sumQuantities(mustParseQuantity(a), mustParseQuantity(b)));
}

/** Returns the value in whole units, such as bytes, rounded up. */
export function quantityValue(amount: string | JsonNumber): number {
  return Number(divideAwayFromZero(mustParseQuantity(amount).nanos, ONE));
}

/** Returns the value in thousandths, such as millicores, rounded up. */
export function quantityMillis(amount: string | JsonNumber): number {
  return Number(divideAwayFromZero(mustParseQuantity(amount).nanos, MILLI));
}

export function roundUpToWhole(amount: string): string {
  const { nanos, notation } = mustParseQuantity(amount);
  return formatQuantity({ nanos: divideAwayFromZero(nanos, ONE) * ONE, notation });
}

export function roundUpToMillis({ nanos, notation }: Quantity): Quantity {
  return { nanos: divideAwayFromZero(nanos, MILLI) * MILLI, notation };
}
