import { setTimeout as sleep } from 'node:timers/promises';
import { timerDelay } from '../../../base/concurrency.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { Probe } from '../../../kube/types/core.ts';

export interface ProbeWorkerOptions {
  readonly probe: Probe;
  /** When the container started, on the monotonic clock. */
  readonly startedAt: number;
  /** If true, probe early and often until the first success. Set for startup and readiness probes. */
  readonly isEager: boolean;
  /** Probes once, and returns undefined if the result is unknown. `failureCounts` is false during the eager phase. */
  readonly attempt: (failureCounts: boolean) => Promise<boolean | undefined>;
  readonly signal: AbortSignal;
}

const INITIAL_EAGER_INTERVAL_MS = 100;
const MAX_EAGER_INTERVAL_MS = 1000;

/**
 * Runs one probe periodically until `signal` aborts. Yields each result that has reached its success or failure
 * threshold.
 *
 * Kubelet first probes about one period after the start, and manifests rely on that delay, so an earlier failure
 * doesn't count. An eager probe still runs from the initial delay on, and its first success counts immediately.
 */
export async function* runProbeWorker(options: ProbeWorkerOptions): AsyncGenerator<boolean> {
  const { probe, startedAt, isEager, attempt, signal } = options;
  const { initialDelaySeconds = 0, periodSeconds = 10, successThreshold = 1, failureThreshold = 3 } = probe;
  const failuresCountFrom = startedAt + 1000 * Math.max(initialDelaySeconds, periodSeconds);
  let due = isEager ? startedAt + 1000 * initialDelaySeconds : failuresCountFrom;
  let eagerMs = isEager ? INITIAL_EAGER_INTERVAL_MS : 0;
  let last: boolean | undefined;
  let resultRun = 0;
  while (await sleep(timerDelay(due - monotonicNow()), true, { signal }).catch(() => false)) {
    const probedAt = Math.max(monotonicNow(), due);
    const failureCounts = eagerMs === 0 || probedAt >= failuresCountFrom;
    const result = await attempt(failureCounts);
    if (signal.aborted) return;
    if (!result && !failureCounts) {
      due = Math.min(monotonicNow() + eagerMs, failuresCountFrom);
      eagerMs = Math.min(2 * eagerMs, MAX_EAGER_INTERVAL_MS);
      continue;
    }
    eagerMs = 0;
    due = probedAt + 1000 * periodSeconds;
    if (result === undefined) continue;
    resultRun = result === last ? resultRun + 1 : 1;
    last = result;
    if (resultRun >= (result ? successThreshold : failureThreshold)) yield result;
  }
}
