import { clockStep } from '../../base/host/clock.ts';

/** What a successful reconcile asks for next. With no result, the key runs again only when it is added again. */
export interface Result {
  /** Reconcile the key again after this long, even if nothing changes. A change of the clock never makes it later. */
  readonly requeueAfterMs?: number;
}

/**
 * Makes the actual state of one thing match its desired state. The key only names the thing, and says nothing of what
 * has changed: several changes can share one call, and a restart loses them all. So a reconcile function reads the
 * current state each time, and must be safe to repeat. If it throws, it is called again after a back-off.
 */
export type Reconcile = (key: string) => Promise<Result | undefined | void>;

export interface WorkQueueOptions {
  /** How many keys are reconciled at once, not counting those that have taken over a second. The default is 8. */
  readonly workers?: number;
  /** The delay before a failed key is retried doubles from `initialMs` to `maxMs`: by default from 50 ms to a minute. */
  readonly backoff?: { readonly initialMs: number; readonly maxMs: number };
  readonly onError: (error: unknown, key: string) => void;
}

const DEFAULT_WORKERS = 8;
/** A run that takes this long is waiting for something, such as a webhook, and other keys must not wait with it. */
const SLOW_RUN_MS = 1000;
const DEFAULT_BACKOFF = { initialMs: 50, maxMs: 60_000 };
/** A timer doesn't notice when the clock is set or the host sleeps, so a long wait checks the clock this often. */
const MAX_TIMER_MS = 30_000;

/**
 * A queue of keys with the workers that reconcile them: client-go's rate-limiting workqueue. A key is queued at most
 * once, and is never reconciled twice at the same time. A key that is added while it runs is run once more afterwards.
 */
export class WorkQueue {
  readonly #reconcile: Reconcile;
  readonly #options: WorkQueueOptions;
  /** Each queued key, with the callbacks that wait for its run. */
  readonly #queued = new Map<string, (() => void)[]>();
  readonly #running = new Map<string, Promise<void>>();
  /** The running keys that occupy a worker. */
  readonly #working = new Set<string>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  /** How often each key has failed in a row. */
  readonly #failures = new Map<string, number>();
  readonly #idleCallbacks: (() => void)[] = [];
  #isDispatchScheduled = false;
  #isClosed = false;

  constructor(reconcile: Reconcile, options: WorkQueueOptions) {
    this.#reconcile = reconcile;
    this.#options = options;
  }

  /** Work starts in the next turn of the event loop, so that changes which arrive together share one run. */
  add(key: string): void {
    if (!this.#queued.has(key)) this.#queued.set(key, []);
    this.#scheduleDispatch();
  }

  /** Adds the key, and resolves when a run that began after this call has ended, in success or not, or on `close`. */
  addAndWait(key: string): Promise<void> {
    this.add(key);
    return new Promise((resolve) => this.#queued.get(key)?.push(resolve));
  }

  /** The keys whose last run has failed. */
  failing(): string[] {
    return [...this.#failures.keys()];
  }

  /** Resolves when no key is queued or running. Keys that wait for a retry or for `requeueAfterMs` don't count. */
  async idle(): Promise<void> {
    if (!this.#isIdle()) await new Promise<void>((resolve) => this.#idleCallbacks.push(resolve));
  }

  /** Waits for the runs that have begun, and starts no others. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all(this.#running.values());
    for (const timer of this.#timers.values()) clearTimeout(timer);
  }

  #isIdle(): boolean {
    return this.#queued.size === 0 && this.#running.size === 0;
  }

  #scheduleDispatch(): void {
    if (!this.#isDispatchScheduled) setImmediate(() => this.#dispatch());
    this.#isDispatchScheduled = true;
  }

  #dispatch(): void {
    this.#isDispatchScheduled = false;
    const { workers = DEFAULT_WORKERS } = this.#options;
    for (const [key, callbacks] of this.#queued) {
      if (this.#working.size >= workers) break;
      if (this.#running.has(key)) continue;
      this.#queued.delete(key);
      const freeWorker = (): void => {
        this.#working.delete(key);
        this.#scheduleDispatch();
      };
      const timer = setTimeout(freeWorker, SLOW_RUN_MS).unref();
      const run = this.#process(key).finally(() => {
        clearTimeout(timer);
        this.#running.delete(key);
        for (const callback of callbacks) callback();
        freeWorker();
      });
      this.#working.add(key);
      this.#running.set(key, run);
    }
    if (this.#isIdle()) for (const callback of this.#idleCallbacks.splice(0)) callback();
  }

  async #process(key: string): Promise<void> {
    if (this.#isClosed) return;
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
    const step = clockStep();
    try {
      const { requeueAfterMs = Infinity } = (await this.#reconcile(key)) ?? {};
      this.#failures.delete(key);
      if (requeueAfterMs < Infinity) this.#addAt(key, Date.now() + requeueAfterMs, step);
    } catch (error) {
      if (this.#isClosed) return;
      const { initialMs, maxMs } = this.#options.backoff ?? DEFAULT_BACKOFF;
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      this.#addAt(key, Date.now() + Math.min(initialMs * 2 ** failures, maxMs), clockStep());
      this.#options.onError(error, key);
    }
  }

  /** Adds the key at `time`, or as soon as it is noticed that the clock was set after `clockStep` gave `step`. */
  #addAt(key: string, time: number, step: number): void {
    const remainingMs = (): number => (clockStep() === step ? time - Date.now() : 0);
    const wake = (): void => (remainingMs() > 0 ? this.#addAt(key, time, step) : this.add(key));
    this.#timers.set(key, setTimeout(wake, Math.min(Math.max(remainingMs(), 0), MAX_TIMER_MS)).unref());
  }
}
