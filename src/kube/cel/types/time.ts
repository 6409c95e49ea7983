import { formatValue } from '../../../base/json.ts';
import { isDateTime } from '../../machinery/formats.ts';
import { fail, Opaque, type Value } from './values.ts';

export const MILLISECOND = 1_000_000n;
export const SECOND = 1000n * MILLISECOND;
export const MINUTE = 60n * SECOND;
export const HOUR = 60n * MINUTE;

const UNITS: Record<string, bigint> = {
  ns: 1n,
  us: 1000n,
  µs: 1000n,
  μs: 1000n,
  ms: MILLISECOND,
  s: SECOND,
  m: MINUTE,
  h: HOUR,
};
const DURATION_PART = /(\d{0,30})(?:\.(\d{0,30}))?([nu\u00b5\u03bcm]?s|m|h)/gy;
const YEAR_1 = -62_135_596_800n * SECOND;
const YEAR_10000 = 253_402_300_800n * SECOND;

/** Division that rounds down, as times before 1970 need. */
export const floorDivide = (value: bigint, by: bigint): bigint => (value - (((value % by) + by) % by)) / by;

const formatFraction = (nanos: bigint): string => `.${String(nanos).padStart(9, '0')}`.replace(/\.?0*$/, '');

export class Duration extends Opaque {
  readonly type = 'google.protobuf.Duration';
  readonly nanos: bigint;

  constructor(nanos: bigint) {
    super();
    this.nanos = BigInt.asIntN(64, nanos) === nanos ? nanos : fail('duration out of range');
  }

  /** In Go's notation, such as `1h30m`. */
  static parse(text: string): Duration {
    const body = text.replace(/^[+-]/, '');
    if (body === '0') return new Duration(0n);
    let [nanos, read] = [0n, 0];
    for (const [part, whole = '', fraction = '', unit = ''] of body.matchAll(DURATION_PART)) {
      if (whole + fraction === '') break;
      nanos += (BigInt(whole + fraction) * (UNITS[unit] ?? 0n)) / 10n ** BigInt(fraction.length);
      read += part.length;
    }
    if (read === 0 || read < body.length) fail(`${formatValue(text)} is not a duration, such as 1h30m`);
    return new Duration(text.startsWith('-') ? -nanos : nanos);
  }

  get identity(): Value {
    return this.nanos;
  }

  override toString(): string {
    const size = this.nanos < 0n ? -this.nanos : this.nanos;
    return `${this.nanos < 0n ? '-' : ''}${size / SECOND}${formatFraction(size % SECOND)}s`;
  }
}

export class Timestamp extends Opaque {
  readonly type = 'google.protobuf.Timestamp';
  /** Since 1970. */
  readonly nanos: bigint;

  constructor(nanos: bigint) {
    super();
    this.nanos = nanos >= YEAR_1 && nanos < YEAR_10000 ? nanos : fail('timestamp out of range');
  }

  static parse(text: string): Timestamp {
    if (!isDateTime(text)) fail(`${formatValue(text)} is not an RFC 3339 time, such as 2025-01-31T12:00:00Z`);
    const [fraction = '.'] = /\.\d+/.exec(text) ?? [];
    const whole = BigInt(Date.parse(text.replace(fraction, ''))) * MILLISECOND;
    return new Timestamp(whole + BigInt(fraction.slice(1, 10).padEnd(9, '0')));
  }

  get identity(): Value {
    return this.nanos;
  }

  get date(): Date {
    return new Date(Number(floorDivide(this.nanos, MILLISECOND)));
  }

  override toString(): string {
    const fraction = this.nanos - floorDivide(this.nanos, SECOND) * SECOND;
    return `${this.date.toISOString().slice(0, 19)}${formatFraction(fraction)}Z`;
  }
}
