/** Returns for how many milliseconds a named condition has held. Calling it asserts that the condition holds now. */
export type Elapsed = (condition: string) => number;

/**
 * Times conditions across reconciles, on the monotonic clock. A condition that one reconcile skips restarts at zero.
 */
export class Stopwatch {
  #since = new Map<string, number>();

  /** Starts a reconcile. A condition that is new in it counts from this moment. */
  lap(): Elapsed {
    const [start, before, since] = [performance.now(), this.#since, new Map<string, number>()];
    this.#since = since;
    return (condition) => {
      const first = before.get(condition) ?? start;
      since.set(condition, first);
      return performance.now() - first;
    };
  }
}
