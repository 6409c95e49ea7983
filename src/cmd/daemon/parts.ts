import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { LxpodError, messageOf } from '../../base/errors.ts';

export interface Part {
  close(): Promise<void>;
}

const RETRY_MS = 1000;
/** How long the start, or the stop, waits for an attempt that hangs. */
const TIMEOUT_MS = 3000;

/** What a daemon is made of. The parts close in the reverse of the order in which they were added. */
export class Parts implements Part {
  readonly #log: Logger;
  readonly #parts: Part[] = [];
  readonly #attempts = new Set<Promise<unknown>>();
  /** Why each start that is being tried has failed so far. */
  readonly #reasons = new Map<object, string>();
  #closing = false;

  private constructor(log: Logger) {
    this.#log = log;
  }

  /** If `start` fails, what it had added is closed again. */
  static async start(log: Logger, start: (parts: Parts) => Promise<void>): Promise<Part> {
    const parts = new Parts(log);
    try {
      await start(parts);
      return parts;
    } catch (error) {
      await parts.close();
      throw error;
    }
  }

  add<T extends Part>(part: T): T {
    this.#parts.push(part);
    return part;
  }

  /**
   * Runs `start` every second until it succeeds, and waits for the first try only. The function that it returns gives
   * the result, or throws `unavailable` with the reason why there is none yet. A result that is a part is closed in its
   * turn.
   */
  async keepTrying<T extends object>(start: () => Promise<T & Partial<Part>>): Promise<() => T> {
    let result: (T & Partial<Part>) | undefined;
    let failure: unknown = 'the daemon is starting';
    const attempt = async (): Promise<void> => {
      if (this.#closing) return;
      try {
        result = await start();
        if (this.#reasons.delete(start) && this.#reasons.size === 0) this.#log.info('ready');
      } catch (error) {
        failure = error;
        const reason = messageOf(error);
        if (![...this.#reasons.values()].includes(reason)) this.#log.warn(`not ready, and trying again: ${reason}`);
        this.#reasons.set(start, reason);
        setTimeout(() => void this.#track(attempt()), RETRY_MS).unref();
      }
    };
    this.add({ close: async () => result?.close?.() });
    await patiently(this.#track(attempt()));
    return () => {
      if (result) return result;
      const hint = failure instanceof LxpodError ? failure.hint : undefined;
      throw new LxpodError('unavailable', messageOf(failure), { hint, cause: failure });
    };
  }

  async close(): Promise<void> {
    this.#closing = true;
    await patiently(Promise.all(this.#attempts));
    for (let part = this.#parts.pop(); part; part = this.#parts.pop()) {
      await part.close().catch((err: unknown) => this.#log.error({ err }, 'a part of the daemon did not stop cleanly'));
    }
  }

  #track(attempt: Promise<void>): Promise<unknown> {
    this.#attempts.add(attempt);
    return attempt.then(() => this.#attempts.delete(attempt));
  }
}

function patiently(work: Promise<unknown>): Promise<unknown> {
  return Promise.race([work, sleep(TIMEOUT_MS, undefined, { ref: false })]);
}
