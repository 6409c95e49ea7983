import { setTimeout as sleep } from 'node:timers/promises';

/** Asks until the answer is truthy or the time is up, often at first and then less so. Returns the last answer. */
export async function waitUntil<T>(ask: () => T | Promise<T>, limitMs: number): Promise<T> {
  const start = performance.now();
  for (;;) {
    const answer = await ask();
    const waited = performance.now() - start;
    if (answer || waited >= limitMs) return answer;
    await sleep(Math.min(1 + waited / 8, 250));
  }
}
