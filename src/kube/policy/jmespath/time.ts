import { formatDuration, parseDuration, SECOND } from '../../../base/duration.ts';
import { formatValue } from '../../../base/json.ts';
import { define, type FunctionContext, type Functions } from './signature.ts';
import { formatTime, parseTime, RFC_3339, type Time, wallClock } from './time-layout.ts';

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
  time_to_cron: define(['string'], ([text]) => {
    const date = wallClock(parseTime(text));
    return [date.getUTCMinutes(), date.getUTCHours(), date.getUTCDate(), date.getUTCMonth() + 1, date.getUTCDay()].join(
      ' ',
    );
  }),
};
