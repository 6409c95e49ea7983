// Go's time layouts, which describe a format by how it shows one reference time: Mon Jan 2 15:04:05 MST 2006.
import { formatDuration, parseDuration, SECOND } from '../../../base/duration.ts';
import { formatValue } from '../../../base/json.ts';
import { define, type FunctionContext, type Functions } from './signature.ts';

interface Time {
  /** Nanoseconds since 1970. */
  readonly nanos: bigint;
  /** Minutes east of UTC. */
  readonly offset: number;
}

const RFC_3339 = '2006-01-02T15:04:05Z07:00';

const MONTHS = 'January February March April May June July August September October November December'.split(' ');
const DAYS = 'Sunday Monday Tuesday Wednesday Thursday Friday Saturday'.split(' ');
const short = (names: string[]): string => names.map((name) => name.slice(0, 3)).join('|');
const ELEMENT =
  /January|Jan|Monday|Mon|MST|2006|002|_2(?!006)|0[1-6]|15|[1-5]|PM|pm|[Z-]07(?::00:00|:00|0000|00)?|[.,](?:0+|9+)(?!\d)|./gs;

/** For each layout element, the part of the time that it sets and the pattern that it matches. */
const ELEMENTS: Readonly<Record<string, readonly [part: string, syntax: string]>> = {
  '2006': ['year', '\\d{4}'],
  '06': ['shortYear', '\\d\\d'],
  January: ['monthName', MONTHS.join('|')],
  Jan: ['monthName', short(MONTHS)],
  '01': ['month', '\\d\\d'],
  '1': ['month', '\\d\\d?'],
  Monday: ['weekday', DAYS.join('|')],
  Mon: ['weekday', short(DAYS)],
  '002': ['yearDay', '\\d{3}'],
  '02': ['day', '\\d\\d'],
  _2: ['day', ' ?\\d\\d?'],
  '2': ['day', '\\d\\d?'],
  '15': ['hour', '\\d\\d?'],
  '03': ['hour', '\\d\\d'],
  '3': ['hour', '\\d\\d?'],
  '04': ['minute', '\\d\\d'],
  '4': ['minute', '\\d\\d?'],
  '05': ['second', '\\d\\d(?:[.,]\\d+)?'],
  '5': ['second', '\\d\\d?(?:[.,]\\d+)?'],
  PM: ['half', '[AP]M'],
  pm: ['half', '[ap]m'],
  MST: ['zoneName', '[A-Z]{3,5}|[+-]\\d\\d'],
};

function readParts(layout: string, text: string): Map<string, string> | undefined {
  const parts = new Map<string, string>();
  let at = 0;
  for (const element of layout.match(ELEMENT) ?? []) {
    // The pattern for seconds has already consumed the fraction.
    if (/^[.,]\d/.test(element)) continue;
    const offset = `${element.startsWith('Z') ? 'Z|' : ''}[+-]${element.slice(1).replace(/\d/g, '\\d')}`;
    const literal = element === ' ' ? ' +' : element.replace(/\W/, '\\$&');
    const [part, syntax] = ELEMENTS[element] ?? (/^[Z-]07/.test(element) ? ['offset', offset] : ['', literal]);
    const reader = new RegExp(syntax, 'iy');
    reader.lastIndex = at;
    const [found] = reader.exec(text) ?? [];
    if (found === undefined) return undefined;
    parts.set(part, found);
    at += found.length;
  }
  return at === text.length ? parts : undefined;
}

/** Parses a time. A zone that is given only by name counts as UTC, as in Go on a host that runs in UTC. */
export function parseTime(text: string, layout = RFC_3339): Time {
  const parts = readParts(layout, text);
  const parseError = (): Error => new Error(`${formatValue(text)} is not a time like ${formatValue(layout)}`);
  if (!parts) throw parseError();
  const number = (part: string, otherwise = 0): number => Number(parts.get(part) ?? otherwise);
  const shortYear = number('shortYear') + (number('shortYear') < 69 ? 2000 : 1900);
  const monthName = parts.get('monthName')?.toLowerCase();
  const month = monthName
    ? MONTHS.findIndex((name) => name.toLowerCase().startsWith(monthName))
    : number('month', 1) - 1;
  const half = parts.get('half')?.toLowerCase();
  const hour = half ? (number('hour') % 12) + (half === 'pm' ? 12 : 0) : number('hour');
  const [second = '0', fraction = ''] = parts.get('second')?.split(/[.,]/) ?? [];

  const date = new Date(0);
  date.setUTCFullYear(parts.has('shortYear') ? shortYear : number('year'), month, number('yearDay', number('day', 1)));
  const isDate = parts.has('yearDay') || date.getUTCMonth() === month;
  if (!isDate || hour > 23 || number('minute') > 59 || Number(second) > 59) throw parseError();
  const [, sign, hours = 0, minutes = 0] = /^([+-])(\d\d):?(\d\d)?/.exec(parts.get('offset') ?? '') ?? [];
  const offset = (Number(hours) * 60 + Number(minutes)) * (sign === '-' ? -1 : 1);
  date.setUTCHours(hour, number('minute') - offset, Number(second));
  return { nanos: BigInt(date.getTime() / 1000) * SECOND + BigInt(fraction.padEnd(9, '0').slice(0, 9)), offset };
}

/** Returns a date whose UTC fields show the local time at the time's own offset. */
function wallClock({ nanos, offset }: Time): Date {
  return new Date(Number(nanos / 1_000_000n) + offset * 60_000);
}

export function formatTime(time: Time): string {
  const clock = (date: Date): string => date.toISOString().slice(0, -5);
  const zone = `${time.offset < 0 ? '-' : '+'}${clock(new Date(Math.abs(time.offset) * 60_000)).slice(11, 16)}`;
  return clock(wallClock(time)) + (time.offset === 0 ? 'Z' : zone);
}

/** Go's `Truncate` counts from the year 1. */
const YEAR_ONE = -62_135_596_800n * SECOND;
const TWO = ['string', 'string'] as const;

const currentTime = (context: FunctionContext): Time => ({
  nanos: BigInt(Math.trunc(context.now())) * 1_000_000n,
  offset: 0,
});
const toNanos = (text: string): bigint => parseTime(text).nanos;

function requireDuration(text: string): bigint {
  const nanos = parseDuration(text);
  if (nanos === undefined) throw new Error(`${formatValue(text)} is not a duration, such as 1h30m`);
  return nanos;
}

export const TIME: Functions = {
  // Both use UTC, as in Kyverno's own container, so that results don't depend on the host's time zone.
  time_now: define([], (_, context) => formatTime(currentTime(context))),
  time_now_utc: define([], (_, context) => formatTime(currentTime(context))),
  time_utc: define(['string'], ([time]) => formatTime({ nanos: toNanos(time), offset: 0 })),
  time_parse: define(TWO, ([layout, text]) => {
    if (!/^[+-]?\d+$/.test(layout)) return formatTime(parseTime(text, layout));
    return formatTime({ nanos: BigInt(text) * SECOND, offset: 0 });
  }),
  time_since: define([...TWO, 'string'], ([layout, start, end], context) => {
    const read = (text: string): Time => parseTime(text, layout || RFC_3339);
    return formatDuration((end ? read(end) : currentTime(context)).nanos - read(start).nanos);
  }),
  time_diff: define(TWO, ([start, end]) => formatDuration(toNanos(end) - toNanos(start))),
  time_before: define(TWO, ([a, b]) => toNanos(a) < toNanos(b)),
  time_after: define(TWO, ([a, b]) => toNanos(a) > toNanos(b)),
  time_between: define(
    [...TWO, 'string'],
    ([time, start, end]) => toNanos(start) < toNanos(time) && toNanos(time) < toNanos(end),
  ),
  time_add: define(TWO, ([text, duration]) => {
    const { nanos, offset } = parseTime(text);
    return formatTime({ nanos: nanos + requireDuration(duration), offset });
  }),
  time_truncate: define(TWO, ([text, duration]) => {
    const [{ nanos, offset }, unit] = [parseTime(text), requireDuration(duration)];
    return formatTime({ nanos: unit > 0n ? nanos - ((nanos - YEAR_ONE) % unit) : nanos, offset });
  }),
  time_to_cron: define(['string'], ([text]) => toCron(wallClock(parseTime(text)))),
};

export function toCron(date: Date): string {
  return [date.getUTCMinutes(), date.getUTCHours(), date.getUTCDate(), date.getUTCMonth() + 1, date.getUTCDay()].join(
    ' ',
  );
}
