// The accessors of timestamps and durations, such as `getHours()`.
import { HOUR, MILLISECOND, MINUTE, SECOND } from '../../../base/duration.ts';
import { formatValue } from '../../../base/json.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { charge } from '../types/cost.ts';
import type { Duration, Timestamp } from '../types/time.ts';
import { fail } from '../types/values.ts';

const DAY_MS = 86_400_000;
const zones = new Map<string, Intl.DateTimeFormat>();

/** Returns a named time zone's offset at this date, such as `GMT+05:30`. */
function namedOffset(zone: string, date: Date): string {
  charge(200);
  let format = zones.get(zone.toLowerCase());
  try {
    format ??= new Intl.DateTimeFormat('en', { timeZone: zone, timeZoneName: 'longOffset' });
  } catch {
    return fail(`unknown time zone ${formatValue(zone)}`);
  }
  zones.set(zone.toLowerCase(), format);
  return format.formatToParts(date).find(({ type }) => type === 'timeZoneName')?.value ?? '';
}

/** Returns a date whose UTC fields show the local time in `zone`. */
function inTimeZone({ date }: Timestamp, zone: string | undefined): Date {
  if (!zone) return date;
  const offset = /^[+-]?\d\d?:\d\d$/.test(zone) ? zone : namedOffset(zone, date);
  const [, sign, hours = 0, minutes = 0, seconds = 0] = /([+-]?)(\d+):(\d+)(?::(\d+))?/.exec(offset) ?? [];
  const ahead = (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * (sign === '-' ? -1000 : 1000);
  return new Date(date.getTime() + ahead);
}

const FIELDS: Record<string, (date: Date) => number> = {
  getFullYear: (date) => date.getUTCFullYear(),
  getMonth: (date) => date.getUTCMonth(),
  getDate: (date) => date.getUTCDate(),
  getDayOfMonth: (date) => date.getUTCDate() - 1,
  getDayOfWeek: (date) => date.getUTCDay(),
  getDayOfYear: (date) => Math.round((date.getTime() - new Date(date).setUTCMonth(0, 1)) / DAY_MS),
  getHours: (date) => date.getUTCHours(),
  getMinutes: (date) => date.getUTCMinutes(),
  getSeconds: (date) => date.getUTCSeconds(),
  getMilliseconds: (date) => date.getUTCMilliseconds(),
};

export const TIMES: Library = {
  ...Object.fromEntries(
    Object.entries(FIELDS).flatMap(([name, read]) => {
      const get = (time: Timestamp, zone?: string): bigint => BigInt(read(inTimeZone(time, zone)));
      return [`timestamp#${name}()`, `timestamp#${name}(string)`].map((signature) => [signature, get]);
    }),
  ),
  'duration#getHours()': ({ nanos }: Duration) => nanos / HOUR,
  'duration#getMinutes()': ({ nanos }: Duration) => nanos / MINUTE,
  'duration#getSeconds()': ({ nanos }: Duration) => nanos / SECOND,
  'duration#getMilliseconds()': ({ nanos }: Duration) => nanos / MILLISECOND,
};
