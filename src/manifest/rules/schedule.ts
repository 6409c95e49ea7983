// Cron libraries each take their own dialect (seconds, L, W, #, 7 for Sunday), and none takes just Kubernetes'.
import type { Format } from '../field.ts';

const FIELDS = [
  { name: 'minute', least: 0, most: 59, words: [] as string[] },
  { name: 'hour', least: 0, most: 23, words: [] },
  { name: 'day of the month', least: 1, most: 31, words: [] },
  { name: 'month', least: 1, most: 12, words: 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ') },
  { name: 'day of the week', least: 0, most: 6, words: 'sun mon tue wed thu fri sat'.split(' ') },
];

const DESCRIPTOR =
  /^@(?:yearly|annually|monthly|weekly|daily|midnight|hourly|every [+-]?(?:0|(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[nu\u00b5\u03bcm]?s|m|h))+))$/;

export const cronSchedule: Format = (schedule) => {
  if (schedule.includes('TZ')) return 'cannot use TZ or CRON_TZ in schedule, use timeZone field instead';
  if (schedule.startsWith('@'))
    return DESCRIPTOR.test(schedule)
      ? undefined
      : 'must be @hourly, @daily, @weekly, @monthly, @yearly or @every DURATION';
  const parts = schedule.split(/\s+/).filter(Boolean);
  if (parts.length !== FIELDS.length) return `expected exactly 5 fields, found ${parts.length}`;
  const wrong = FIELDS.find((field, index) =>
    parts[index]?.split(',').some((range) => range && !isRange(range, field)),
  );
  return wrong && `the ${wrong.name} must be '*', or numbers and rising ranges from ${wrong.least} to ${wrong.most}`;
};

function isRange(text: string, { least, most, words }: (typeof FIELDS)[number]): boolean {
  const [span = '', step = '1', ...extra] = text.split('/');
  if (extra.length > 0 || !/^\+?\d{1,18}$/.test(step) || Number(step) === 0) return false;
  const ends = span.split('-');
  if (ends[0] === '*' || ends[0] === '?') return true;
  const [start = NaN, end = start] = ends.map((each) => {
    const word = words.indexOf(each.toLowerCase());
    return word >= 0 ? word + least : /^\+?\d+$/.test(each) ? Number(each) : NaN;
  });
  return ends.length <= 2 && start >= least && start <= end && end <= most;
}

/** Intl also knows other short names, such as PST, which the tz database doesn't have. */
const SHORT_ZONES = 'CET EET EST GMT HST MET MST PRC ROC ROK UCT UTC WET'.split(' ');

export const timeZone: Format = (name) => {
  const problem = 'must be a name in the tz database, such as Europe/Berlin';
  if (!/^[A-Z][\w+-]*(?:\/[A-Z][\w+-]*)*$/.test(name) || (name.length === 3 && !SHORT_ZONES.includes(name)))
    return problem;
  try {
    const known = new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone;
    // Intl ignores case, and the server doesn't.
    return known !== name && known.toLowerCase() === name.toLowerCase() ? problem : undefined;
  } catch {
    return problem;
  }
};
