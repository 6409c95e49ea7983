// Parses a CronJob's schedule. Cron libraries accept more than Kubernetes does (seconds, L, W, #, 7 for Sunday).
import { parseDurationMs } from '../../base/duration.ts';
import { getOwn } from '../../base/json.ts';

/** The wall-clock times that a schedule matches. Sunday is 0. */
export interface Calendar {
  readonly minutes: ReadonlySet<number>;
  readonly hours: ReadonlySet<number>;
  readonly days: ReadonlySet<number>;
  readonly months: ReadonlySet<number>;
  readonly weekdays: ReadonlySet<number>;
  /** True if both `days` and `weekdays` are restricted. A day then matches if it is in either set. */
  readonly eitherDay: boolean;
}

export type Schedule = Calendar | { readonly everyMs: number };

const FIELDS = [
  { name: 'minute', min: 0, max: 59, words: [] as string[] },
  { name: 'hour', min: 0, max: 23, words: [] },
  { name: 'day of the month', min: 1, max: 31, words: [] },
  { name: 'month', min: 1, max: 12, words: 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ') },
  { name: 'day of the week', min: 0, max: 6, words: 'sun mon tue wed thu fri sat'.split(' ') },
];

const DESCRIPTORS: Readonly<Record<string, string>> = {
  '@yearly': '0 0 1 1 *',
  '@annually': '0 0 1 1 *',
  '@monthly': '0 0 1 * *',
  '@weekly': '0 0 * * 0',
  '@daily': '0 0 * * *',
  '@midnight': '0 0 * * *',
  '@hourly': '0 * * * *',
};

const UNRESTRICTED = /(?:^|,)[*?][^,/]*(?:\/\+?0*1)?(?:,|$)/;

/** Returns the schedule, or an error message. */
export function parseCron(text: string): Schedule | string {
  if (text.includes('TZ')) return 'cannot use TZ or CRON_TZ in schedule, use timeZone field instead';
  const everyMs = text.startsWith('@every ') ? parseDurationMs(text.slice('@every '.length)) : undefined;
  if (everyMs !== undefined) return { everyMs: 1000 * Math.max(1, Math.floor(everyMs / 1000)) };
  const expanded = text.startsWith('@') ? getOwn(DESCRIPTORS, text) : text;
  if (expanded === undefined) return 'must be @hourly, @daily, @weekly, @monthly, @yearly or @every DURATION';
  const parts = expanded.split(/\s+/).filter(Boolean);
  if (parts.length !== FIELDS.length) return `expected exactly 5 fields, found ${parts.length}`;
  const values = FIELDS.map((field, at) =>
    (parts[at] ?? '').split(',').flatMap((range) => (range ? expandRange(range, field) : [])),
  );
  const invalid = FIELDS.find((_, at) => values[at]?.includes(NaN));
  if (invalid)
    return `the ${invalid.name} must be '*', or numbers and rising ranges from ${invalid.min} to ${invalid.max}`;
  const set = (at: number): Set<number> => new Set(values[at]);
  const eitherDay = [parts[2], parts[4]].every((part = '') => !UNRESTRICTED.test(part));
  return { minutes: set(0), hours: set(1), days: set(2), months: set(3), weekdays: set(4), eitherDay };
}

/** Returns `[NaN]` for an invalid range. */
function expandRange(text: string, { min, max, words }: (typeof FIELDS)[number]): number[] {
  const [span = '', step, ...extra] = text.split('/');
  const stride = Number(step ?? 1);
  if (extra.length > 0 || !/^\+?\d{1,18}$/.test(step ?? '1') || stride === 0) return [NaN];
  const ends = /^[*?](-|$)/.test(span) ? [`${min}`, `${max}`] : span.split('-');
  const [start = NaN, end = step === undefined ? start : max] = ends.map((each) => {
    const word = words.indexOf(each.toLowerCase());
    return word >= 0 ? word + min : /^\+?\d+$/.test(each) ? Number(each) : NaN;
  });
  if (!(ends.length <= 2 && start >= min && start <= end && end <= max)) return [NaN];
  return Array.from({ length: Math.floor((end - start) / stride) + 1 }, (_, at) => start + at * stride);
}
