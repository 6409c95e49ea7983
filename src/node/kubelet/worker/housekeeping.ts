import { ignoring } from '../../../base/errors.ts';
import { rotateLog } from '../logs/files.ts';
import type { PodHost } from './context.ts';

/** How often the owner of a pod worker should call its `housekeep`. */
export const HOUSEKEEPING_PERIOD_MS = 10_000;

/** Rotates the logs of containers that version 0.2.0 started, whose shims don't rotate logs themselves. */
export async function rotateLegacyLogs({ runtime, logRotation: rotation, onWarning }: PodHost): Promise<void> {
  for (const { id, logPath } of runtime
    .listContainers()
    .filter(({ state, config }) => state === 'running' && !config.logRotation)) {
    const reopen = (): Promise<void> => runtime.reopenContainerLog(id).catch(ignoring('wrong-state', 'not-found'));
    if (logPath) await rotateLog(logPath, rotation, reopen).catch(onWarning);
  }
}

/** Calls `work` every `ms`, skipping a turn while the last call still runs. Returns a function that stops it. */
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
