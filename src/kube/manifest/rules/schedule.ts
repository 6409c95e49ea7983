import { parseCron } from '../cron.ts';
import type { Format } from '../field.ts';

export const cronSchedule: Format = (schedule) => {
  const parsed = parseCron(schedule);
  return typeof parsed === 'string' ? parsed : undefined;
};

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
