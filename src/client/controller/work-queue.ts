import { clockStep } from '../../base/host/clock.ts';

/**
 * Brings one thing up to date. It returns when to look again unasked, in milliseconds since the epoch, if ever. If the
 * clock is set meanwhile, the turn comes after the same wait, or sooner.
 */
export type Reconcile = (key: string) => Promise<number | undefined | void>;

export interface QueueOptions {
  /** Hears each failure. The key is tried again, after a pause that doubles each time. */
  readonly onError: (error: unknown, key: string) => void;
}

const WORKERS = 8;
const FIRST_RETRY_MS = 50;
const LAST_RETRY_MS = 60_000;
/** A timer doesn't notice when the clock is set or the machine sleeps, so a long wait is checked against the clock. */
const MAX_TIMER_MS = 30_000;

/** Keys that wait for work. No key is worked on twice at once, and one that is added meanwhile gets one more turn. */
export class WorkQueue {
  readonly #reconcile: Reconcile;
  readonly #options: QueueOptions;
  readonly #waiting = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #failures = new Map<string, number>();
  #dispatch: NodeJS.Immediate | undefined;
  #closed = false;

  constructor(reconcile: Reconcile, options: QueueOptions) {
    this.#reconcile = reconcile;
    this.#options = options;
  }

  /** Changes that arrive together share one turn. */
  add(key: string): void {
    this.#waiting.add(key);
    this.#dispatch ??= setImmediate(() => this.#start());
  }

  /** Waits for the work that has begun, and drops the rest. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#running.values());
    for (const timer of this.#timers.values()) clearTimeout(timer);
  }

  #start(): void {
    clearImmediate(this.#dispatch);
    this.#dispatch = undefined;
    for (const key of this.#waiting) {
      if (this.#closed || this.#running.size >= WORKERS) return;
      if (this.#running.has(key)) continue;
      this.#waiting.delete(key);
      const turn = this.#work(key).finally(() => {
        this.#running.delete(key);
        this.#dispatch ??= setImmediate(() => this.#start());
      });
      this.#running.set(key, turn);
    }
  }

  async #work(key: string): Promise<void> {
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
    const step = clockStep();
    try {
      const time = await this.#reconcile(key);
      this.#failures.delete(key);
      if (typeof time === 'number' && time < Infinity) this.#addAt(key, time, step);
    } catch (error) {
      if (this.#closed) return;
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      this.#addAt(key, Date.now() + Math.min(FIRST_RETRY_MS * 2 ** failures, LAST_RETRY_MS), clockStep());
      this.#options.onError(error, key);
    }
  }

  /** `step` is what `clockStep` gave when `time` was worked out. */
  #addAt(key: string, time: number, step: number): void {
    const remaining = (): number => (clockStep() === step ? time - Date.now() : 0);
    const wake = (): void => (remaining() > 0 ? this.#addAt(key, time, step) : this.add(key));
    this.#timers.set(key, setTimeout(wake, Math.min(Math.max(remaining(), 0), MAX_TIMER_MS)).unref());
  }
}
