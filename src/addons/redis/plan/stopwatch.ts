/** For how many milliseconds a condition has held. Asking says that it holds now. */
export type Elapsed = (condition: string) => number;

/** Times conditions across rounds, on the monotonic clock. One that a round doesn't ask about starts again from zero. */
export class Stopwatch {
  readonly #now: () => number;
  #since = new Map<string, number>();

  constructor(now = (): number => performance.now()) {
    this.#now = now;
  }

  /** Starts a round. A condition that is new in it counts from this moment. */
  lap(): Elapsed {
    const [start, before, since] = [this.#now(), this.#since, new Map<string, number>()];
    this.#since = since;
    return (condition) => {
      const first = before.get(condition) ?? start;
      since.set(condition, first);
      return this.#now() - first;
    };
  }
}
