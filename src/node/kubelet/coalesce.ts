const RETRY_MS = 1000;

/** Runs one piece of work whenever it is asked for: never twice at once, and again after a failure. */
export class Coalesced {
  readonly #work: () => Promise<void>;
  readonly #onError: (error: unknown) => void;
  #running: Promise<void> | undefined;
  #retry: NodeJS.Timeout | undefined;
  #isWanted = false;
  #isClosed = false;

  constructor(work: () => Promise<void>, onError: (error: unknown) => void) {
    this.#work = work;
    this.#onError = onError;
  }

  /** Resolves after a run that began no earlier than this call. */
  request(): Promise<void> {
    this.#isWanted = true;
    return (this.#running ??= this.#run());
  }

  /** Waits for the run that is underway, and allows no other. */
  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#retry);
    await this.#running;
  }

  async #run(): Promise<void> {
    // Requests that come in one go share a run.
    await Promise.resolve();
    while (this.#isWanted && !this.#isClosed) {
      this.#isWanted = false;
      clearTimeout(this.#retry);
      await this.#work().catch((error: unknown) => {
        this.#onError(error);
        this.#retry = setTimeout(() => void this.request(), RETRY_MS).unref();
      });
    }
    this.#running = undefined;
  }
}
