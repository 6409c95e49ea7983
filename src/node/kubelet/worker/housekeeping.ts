import { ignoring } from '../../../base/errors.ts';
import { rotateLog } from '../logs/files.ts';
import type { PodHost } from './context.ts';

/** How often a worker's owner calls `housekeep`. */
export const HOUSEKEEPING_PERIOD_MS = 10_000;

/** For the containers that 0.2.0 made, whose relays don't rotate. One that exits meanwhile has nothing more to write. */
export async function rotateLegacyLogs({ runtime, logRotation: rotation, onWarning }: PodHost): Promise<void> {
  for (const { id, logPath } of runtime
    .listContainers()
    .filter(({ state, config }) => state === 'running' && !config.logRotation)) {
    const reopen = (): Promise<void> => runtime.reopenContainerLog(id).catch(ignoring('wrong-state', 'not-found'));
    if (logPath) await rotateLog(logPath, rotation, reopen).catch(onWarning);
  }
}

/** Calls `work` at intervals, but never twice at once, until the returned function is called. */
export function runPeriodically(
  ms: number,
  work: () => Promise<unknown>,
  onError: (error: unknown) => void,
): () => void {
  let isRunning = false;
  const timer = setInterval(() => {
    if (isRunning) return;
    isRunning = true;
    void work()
      .catch(onError)
      .finally(() => (isRunning = false));
  }, ms);
  return () => clearInterval(timer);
}
