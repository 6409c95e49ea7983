import { setTimeout as sleep } from 'node:timers/promises';
import { timerDelay } from '../../../base/concurrency.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { Probe } from '../../pod/spec.ts';

export interface ProbeWorkerOptions {
  readonly probe: Probe;
  /** On the monotonic clock. */
  readonly startedAt: number;
  /** Whether a success is waited for, as by a startup or a readiness probe. */
  readonly isEager: boolean;
  /** Probes once. Nothing means that the probe couldn't be made. `counts` is false while a failure wouldn't. */
  readonly attempt: (failureCounts: boolean) => Promise<boolean | undefined>;
  readonly signal: AbortSignal;
}

const INITIAL_EAGER_INTERVAL_MS = 100;
const MAX_EAGER_INTERVAL_MS = 1000;

/**
 * Yields a verdict at each probe that has reached its threshold, until `signal` aborts.
 *
 * Kubelet's first probe comes about one period after the start, and manifests rely on that time. So no failure before
 * then counts; but a success that is waited for is looked for from the initial delay on, and taken at once.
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
