// The wall clock, `Date.now()`, can be set back or forward at any time, so it only labels events. Durations and
// deadlines use the monotonic clock, which nobody can set.

/** A smaller difference between the two clocks may only be the delay between reading them. */
const MIN_STEP_MS = 500;
const MAX_CACHED_TIMES = 1024;

let knownStep = 0;

/** In milliseconds. It equals the wall clock until that is set, and means nothing to another process. */
export function monotonicNow(): number {
  return Math.round(performance.timeOrigin + performance.now());
}

/** How far the wall clock has been set forward since this process began, in milliseconds. Negative if it was set back. */
export function clockStep(): number {
  const step = Date.now() - monotonicNow();
  if (Math.abs(step - knownStep) > MIN_STEP_MS) knownStep = step;
  return knownStep;
}

/** The monotonic time of a past event that has a wall time. One that seems to lie in the future counts as just now. */
export function toMonotonic(wallTime: number): number {
  return Math.min(wallTime, Date.now()) - clockStep();
}

/** Converts each wall time once, when it is first seen, so that no later step of the clock changes an event's age. */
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
