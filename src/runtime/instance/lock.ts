// The runtime and the volume controller both change a kept instance. An engine fails an operation that meets another on
// the same instance, and it stores the whole configuration with each update, so one update can undo another.
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../../base/errors.ts';
import { KeyedMutex } from '../../base/host/keyed-mutex.ts';

export const BUSY_TIMEOUT_MS = 60_000;
const RETRY_MS = 100;
const locks = new KeyedMutex();

/** Runs `change` after this process's earlier changes to the instance, and again while someone else keeps it busy. */
export function withInstanceLock<T>(name: string, change: () => Promise<T>): Promise<T> {
  return locks.run(name, async () => {
    const deadline = performance.now() + BUSY_TIMEOUT_MS;
    for (;;) {
      try {
        return await change();
      } catch (error) {
        // The engines have no code for this.
        if (!errorMessage(error).includes('Instance is busy') || performance.now() > deadline) throw error;
        await sleep(RETRY_MS);
      }
    }
  });
}
