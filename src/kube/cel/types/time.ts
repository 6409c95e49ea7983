import { MILLISECOND, parseDuration, SECOND } from '../../../base/duration.ts';
import { formatValue } from '../../../base/json.ts';
import { isDateTime } from '../../machinery/formats.ts';
import { fail, Opaque, type Value } from './values.ts';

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
    return new Duration(parseDuration(text) ?? fail(`${formatValue(text)} is not a duration, such as 1h30m`));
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
