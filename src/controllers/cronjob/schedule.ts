import type { Calendar, Schedule } from '../../kube/machinery/cron.ts';

const MINUTE_MS = 60_000;
/** How far to search. The longest gap in a schedule is between two leap days around a century: eight years. */
const HORIZON_MS = 9 * 365 * 86_400_000;
/** The largest daylight-saving shift. A jump that stops this far short of midnight can't overshoot into another day. */
const MAX_SHIFT_MINUTES = 180;

/**
 * Finds the times at which a schedule is due in a time zone. As in Kubernetes, a time that daylight saving skips is
 * never due, and a time that it repeats is due twice.
 */
export class CronSchedule {
  readonly #schedule: Schedule;
  readonly #format: Intl.DateTimeFormat;

  /** Without a time zone, the host's is used. */
  constructor(schedule: Schedule, timeZone: string | undefined) {
    this.#schedule = schedule;
    this.#format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  }

  /** The last due time after `since` and up to `now`, and the first after `now`. `@every` counts from `since`. */
  around(since: number, now: number): { last?: number; next?: number } {
    const schedule = this.#schedule;
    if ('everyMs' in schedule) {
      const last = since + Math.max(0, Math.floor((now - since) / schedule.everyMs)) * schedule.everyMs;
      return { last: last > since ? last : undefined, next: last + schedule.everyMs };
    }
    const minute = Math.floor(now / MINUTE_MS) * MINUTE_MS;
    return {
      last: this.#search(schedule, { from: minute, until: Math.min(minute, Math.max(since, now - HORIZON_MS)) }),
      next: this.#search(schedule, { from: minute + MINUTE_MS, until: now + HORIZON_MS }),
    };
  }

  /** Formats a time in RFC 3339, with the zone's offset. */
  format(time: number): string {
    const offset = this.#offsetAt(time);
    return `${this.#wallClock(time).toISOString().slice(0, -5)}${offset === '+00:00' ? 'Z' : offset}`;
  }

  /** Finds the first due minute, searching forwards or backwards from `from`. `until` is excluded. */
  #search(calendar: Calendar, { from, until }: { from: number; until: number }): number | undefined {
    const direction = Math.sign(until - from);
    for (let time = from; direction * (until - time) > 0;) {
      const wall = this.#wallClock(time);
      const [hour, minute] = [wall.getUTCHours(), wall.getUTCMinutes()];
      const toBoundary = (span: number, passed: number): number => (direction > 0 ? span - passed : passed + 1);
      // Skip at most to the next half hour, as some zones shift by 30 minutes.
      let minutes = toBoundary(30, minute % 30);
      if (!isDueOn(calendar, wall))
        minutes = Math.max(minutes, toBoundary(24 * 60, 60 * hour + minute) - MAX_SHIFT_MINUTES);
      else if (calendar.hours.has(hour) && calendar.minutes.has(minute)) return time;
      else if (calendar.hours.has(hour)) minutes = 1;
      time += direction * minutes * MINUTE_MS;
    }
    return undefined;
  }

  /** Such as `+05:30`. */
  #offsetAt(time: number): string {
    return /[+-]\d\d:\d\d/.exec(this.#format.format(time))?.[0] ?? '+00:00';
  }

  /** A date whose UTC fields are what the zone's clocks show. */
  #wallClock(time: number): Date {
    return new Date(time - Date.parse(`1970-01-01T00:00:00${this.#offsetAt(time)}`));
  }
}

function isDueOn({ months, days, weekdays, eitherDay }: Calendar, wall: Date): boolean {
  const [byDate, byWeekday] = [days.has(wall.getUTCDate()), weekdays.has(wall.getUTCDay())];
  return months.has(wall.getUTCMonth() + 1) && (eitherDay ? byDate || byWeekday : byDate && byWeekday);
}
