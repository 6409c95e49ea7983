import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { LxpodError, errorMessage } from '../../base/errors.ts';

export interface Component {
  close(): Promise<void>;
}

const RETRY_MS = 1000;
/** How long the start, or the stop, waits for an attempt that hangs. */
const TIMEOUT_MS = 3000;

/** What a daemon is made of. The parts close in the reverse of the order in which they were added. */
export class Components implements Component {
  readonly #log: Logger;
  readonly #parts: Component[] = [];
  readonly #attempts = new Set<Promise<unknown>>();
  /** Why each start that is being tried has failed so far. */
  readonly #reasons = new Map<object, string>();
  #closing = false;

  private constructor(log: Logger) {
    this.#log = log;
  }

  /** If `start` fails, what it had added is closed again. */
  static async start(log: Logger, start: (components: Components) => Promise<void>): Promise<Component> {
    const components = new Components(log);
    try {
      await start(components);
      return components;
    } catch (error) {
      await components.close();
      throw error;
    }
  }

  add<T extends Component>(component: T): T {
    this.#parts.push(component);
    return component;
  }

  /**
   * Runs `start` every second until it succeeds, and waits for the first try only. The function that it returns gives
   * the result, or throws `unavailable` with the reason why there is none yet. A result that is a part is closed in its
   * turn.
   */
  async startWithRetry<T extends object>(start: () => Promise<T & Partial<Component>>): Promise<() => T> {
    let result: (T & Partial<Component>) | undefined;
    let failure: unknown = 'the daemon is starting';
    const attempt = async (): Promise<void> => {
      if (this.#closing) return;
      try {
        result = await start();
        if (this.#reasons.delete(start) && this.#reasons.size === 0) this.#log.info('ready');
      } catch (error) {
        failure = error;
        const reason = errorMessage(error);
        if (![...this.#reasons.values()].includes(reason)) this.#log.warn(`not ready, and trying again: ${reason}`);
        this.#reasons.set(start, reason);
        setTimeout(() => void this.#track(attempt()), RETRY_MS).unref();
      }
    };
    this.add({ close: async () => result?.close?.() });
    await withTimeout(this.#track(attempt()));
    return () => {
      if (result) return result;
      const hint = failure instanceof LxpodError ? failure.hint : undefined;
      throw new LxpodError('unavailable', errorMessage(failure), { hint, cause: failure });
    };
  }

  async close(): Promise<void> {
    this.#closing = true;
    await withTimeout(Promise.all(this.#attempts));
    for (let component = this.#parts.pop(); component; component = this.#parts.pop()) {
      await component
        .close()
        .catch((err: unknown) => this.#log.error({ err }, 'a part of the daemon did not stop cleanly'));
    }
  }

  #track(attempt: Promise<void>): Promise<unknown> {
    this.#attempts.add(attempt);
    return attempt.then(() => this.#attempts.delete(attempt));
  }
}

function withTimeout(work: Promise<unknown>): Promise<unknown> {
  return Promise.race([work, sleep(TIMEOUT_MS, undefined, { ref: false })]);
}
