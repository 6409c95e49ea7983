import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

/** An in-process mutex with one lock for each key. */
export class KeyedMutex {
  readonly #tails = new Map<string, Promise<unknown>>();

  /** Runs `work` once all earlier work on the same key has ended. */
  run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#tails.get(key) ?? Promise.resolve()).then(work);
    const forget = (): void => {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
    };
    const tail = result.then(forget, forget);
    this.#tails.set(key, tail);
    return result;
  }

  /** Resolves when no work is running or queued. */
  async settled(): Promise<void> {
    while (this.#tails.size > 0) await Promise.all(this.#tails.values());
  }
}

/** Like `Promise.all`, but rejects only after all have settled, so that cleanup never races with the work it undoes. */
export async function settleAll<T extends Promise<unknown>[]>(
  ...promises: T
): Promise<{ [K in keyof T]: Awaited<T[K]> }> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

/** Polls `condition`, with a growing interval, until it is truthy or the time is up. Returns its last result. */
export async function waitUntil<T>(condition: () => T | Promise<T>, timeoutMs: number): Promise<T> {
  const start = performance.now();
  for (;;) {
    const result = await condition();
    const elapsed = performance.now() - start;
    if (result || elapsed >= timeoutMs) return result;
    await sleep(Math.min(1 + elapsed / 8, 250));
  }
}

/** Waits until `work` resolves, `ms` have passed or `signal` aborts. The work itself goes on. */
export function waitAtMost(work: Promise<unknown>, ms: number, signal: AbortSignal): Promise<unknown> {
  return withTimeout(ms, signal, async (timeout) => timeout.aborted || Promise.race([work, once(timeout, 'abort')]));
}

const MAX_TIMER_MS = 2 ** 31 - 1;

/** Clamps a delay to the range of `setTimeout`, which would fire at once for a longer one. */
export function timerDelay(ms: number): number {
  return Math.min(Math.max(ms, 0), MAX_TIMER_MS);
}

/**
 * Runs `work` with a signal that aborts after `ms`, or when `outer` aborts. `AbortSignal.any` is avoided because on
 * Node.js 20 it leaks through a long-lived source, and lets a timeout's signal be garbage collected.
 */
export async function withTimeout<T>(
  ms: number,
  outer: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const timer = setTimeout(abort, timerDelay(ms));
  outer.addEventListener('abort', abort);
  if (outer.aborted) abort();
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
    outer.removeEventListener('abort', abort);
  }
}
