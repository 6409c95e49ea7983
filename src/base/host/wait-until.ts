import { setTimeout as sleep } from 'node:timers/promises';

/** Asks until the answer is truthy or the time is up, often at first and then less so. Returns the last answer. */
export async function waitUntil<T>(condition: () => T | Promise<T>, timeoutMs: number): Promise<T> {
  const start = performance.now();
  for (;;) {
    const result = await condition();
    const elapsed = performance.now() - start;
    if (result || elapsed >= timeoutMs) return result;
    await sleep(Math.min(1 + elapsed / 8, 250));
  }
}
