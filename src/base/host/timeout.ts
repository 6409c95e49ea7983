const MAX_TIMER_MS = 2 ** 31 - 1;

/** A delay that `setTimeout` takes as it is: one that is too long would fire at once. */
export function timerDelay(ms: number): number {
  return Math.min(Math.max(ms, 0), MAX_TIMER_MS);
}

/**
 * Gives `work` a signal that aborts after `ms`, or with `outer`. On Node.js 20, `AbortSignal.any` leaks through a
 * long-lived source, and loses a timeout's signal to the garbage collector.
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
