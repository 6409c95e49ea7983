// The wall clock, `Date.now()`, can be set back or forward at any time, so it is used only for timestamps. Durations
// and deadlines use the monotonic clock, which can't be set.

/** A smaller difference between the two clocks may just be the delay between reading them, and is ignored. */
const MIN_STEP_MS = 500;
const MAX_CACHED_TIMES = 1024;

let knownStep = 0;

/** Returns monotonic milliseconds. They match the wall clock until it is set, and are valid only in this process. */
export function monotonicNow(): number {
  return Math.round(performance.timeOrigin + performance.now());
}

/** Returns the milliseconds by which the wall clock was set forward (or back, if negative) since this process began. */
export function clockStep(): number {
  const step = Date.now() - monotonicNow();
  if (Math.abs(step - knownStep) > MIN_STEP_MS) knownStep = step;
  return knownStep;
}

/** Converts the wall time of a past event to monotonic time. A time in the future counts as now. */
export function toMonotonic(wallTime: number): number {
  return Math.min(wallTime, Date.now()) - clockStep();
}

/** Converts each wall time only once, so that a later clock step doesn't change the age of an event. */
export class MonotonicTimeCache {
  #recent = new Map<number, number>();
  #older = new Map<number, number>();

  readonly toMonotonic = (wallTime: number): number => {
    const time = this.#recent.get(wallTime) ?? this.#older.get(wallTime) ?? toMonotonic(wallTime);
    if (this.#recent.size === MAX_CACHED_TIMES) [this.#older, this.#recent] = [this.#recent, new Map<number, number>()];
    this.#recent.set(wallTime, time);
    return time;
  };
}
