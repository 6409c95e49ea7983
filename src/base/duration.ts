// Go's notation for durations, such as `1h30m`: `time.ParseDuration` and `Duration.String`. Values are in nanoseconds.

const MICROSECOND = 1000n;
export const MILLISECOND = 1000n * MICROSECOND;
export const SECOND = 1000n * MILLISECOND;
export const MINUTE = 60n * SECOND;
export const HOUR = 60n * MINUTE;

const UNITS: Readonly<Record<string, bigint>> = {
  ns: 1n,
  us: MICROSECOND,
  '\u00b5s': MICROSECOND,
  '\u03bcs': MICROSECOND,
  ms: MILLISECOND,
  s: SECOND,
  m: MINUTE,
  h: HOUR,
};

/** Go has no such limit. It keeps the arithmetic on untrusted text fast. */
const MAX_LENGTH = 200;

/** Returns `undefined` for text that Go rejects, such as `1d`, `5` or a duration that overflows 64 bits. */
export function parseDuration(text: string): bigint | undefined {
  if (/^[+-]?0$/.test(text)) return 0n;
  if (text.length > MAX_LENGTH) return undefined;
  const term = /(\d*)(?:\.(\d*))?([nu\u00b5\u03bcm]?s|m|h)/y;
  term.lastIndex = Number(/^[+-]/.test(text));
  let total = 0n;
  do {
    const [, whole = '', fraction = '', unit = ''] = term.exec(text) ?? [];
    if (whole + fraction === '') return undefined;
    total += (BigInt(whole + fraction) * (UNITS[unit] ?? 0n)) / 10n ** BigInt(fraction.length);
  } while (term.lastIndex < text.length);
  const nanos = text.startsWith('-') ? -total : total;
  return BigInt.asIntN(64, nanos) === nanos ? nanos : undefined;
}

/** Like `parseDuration`, but returns milliseconds, as timers take them. */
export function parseDurationMs(text: string): number | undefined {
  const nanos = parseDuration(text);
  return nanos === undefined ? undefined : Number(nanos) / Number(MILLISECOND);
}

export function formatDuration(nanos: bigint): string {
  if (nanos < 0n) return `-${formatDuration(-nanos)}`;
  if (nanos === 0n) return '0s';
  if (nanos < MICROSECOND) return `${nanos}ns`;
  if (nanos < MILLISECOND) return `${formatDecimal(nanos, 3)}\u00b5s`;
  if (nanos < SECOND) return `${formatDecimal(nanos, 6)}ms`;
  const minutes = nanos / MINUTE;
  const seconds = `${formatDecimal(nanos % MINUTE, 9)}s`;
  if (minutes === 0n) return seconds;
  return `${minutes >= 60n ? `${minutes / 60n}h` : ''}${minutes % 60n}m${seconds}`;
}

/** Formats `value / 10^places` without trailing zeros. */
function formatDecimal(value: bigint, places: number): string {
  const digits = String(value).padStart(places + 1, '0');
  return `${digits.slice(0, -places)}.${digits.slice(-places)}`.replace(/\.?0*$/, '');
}
