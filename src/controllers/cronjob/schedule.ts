// The instants at which a schedule is due. As in Kubernetes, a time that a change of the clocks skips is never due,
// and one that it repeats is due twice.
import type { Calendar, Schedule } from '../../kube/machinery/cron.ts';

const MINUTE_MS = 60_000;
/** The longest that a schedule can be silent is from one 29 February to the next, across a century. */
const HORIZON_MS = 9 * 365 * 86_400_000;
/** No change of the clocks is larger, so a jump that stops this far from midnight stays within its day. */
const SHIFT_MINUTES = 180;

export class CronSchedule {
  readonly #schedule: Schedule;
  readonly #format: Intl.DateTimeFormat;

  /** Without a time zone, the machine's own holds. */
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

  /** In RFC 3339, with the zone's offset. */
  format(time: number): string {
    const offset = this.#offsetAt(time);
    return `${this.#wallClock(time).toISOString().slice(0, -5)}${offset === '+00:00' ? 'Z' : offset}`;
  }

  /** Walks forwards or backwards, and stops short of `until`. */
  #search(calendar: Calendar, { from, until }: { from: number; until: number }): number | undefined {
    const direction = Math.sign(until - from);
    for (let time = from; direction * (until - time) > 0;) {
      const wall = this.#wallClock(time);
      const [hour, minute] = [wall.getUTCHours(), wall.getUTCMinutes()];
      const leftOf = (span: number, passed: number): number => (direction > 0 ? span - passed : passed + 1);
      // Clocks change by half hours too.
      let minutes = leftOf(30, minute % 30);
      if (!isDueOn(calendar, wall)) minutes = Math.max(minutes, leftOf(24 * 60, 60 * hour + minute) - SHIFT_MINUTES);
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
