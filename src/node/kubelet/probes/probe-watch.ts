import { setTimeout as sleep } from 'node:timers/promises';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { Probe } from '../spec.ts';
import { timerDelay } from './timeout.ts';

export interface ProbeWatch {
  readonly probe: Probe;
  /** On the monotonic clock. */
  readonly startedAt: number;
  /** Whether a success is waited for, as by a startup or a readiness probe. */
  readonly isEager: boolean;
  /** Probes once. Nothing means that the probe couldn't be made. `counts` is false while a failure wouldn't. */
  readonly attempt: (counts: boolean) => Promise<boolean | undefined>;
  readonly signal: AbortSignal;
}

const FIRST_EAGER_MS = 100;
const LAST_EAGER_MS = 1000;

/**
 * Yields a verdict at each probe that has reached its threshold, until `signal` aborts.
 *
 * Kubelet's first probe comes about one period after the start, and manifests rely on that time. So no failure before
 * then counts; but a success that is waited for is looked for from the initial delay on, and taken at once.
 */
export async function* watchProbe(watch: ProbeWatch): AsyncGenerator<boolean> {
  const { probe, startedAt, isEager, attempt, signal } = watch;
  const { initialDelaySeconds = 0, periodSeconds = 10, successThreshold = 1, failureThreshold = 3 } = probe;
  const countsFrom = startedAt + 1000 * Math.max(initialDelaySeconds, periodSeconds);
  let due = isEager ? startedAt + 1000 * initialDelaySeconds : countsFrom;
  let eagerMs = isEager ? FIRST_EAGER_MS : 0;
  let last: boolean | undefined;
  let inARow = 0;
  while (await sleep(timerDelay(due - monotonicNow()), true, { signal }).catch(() => false)) {
    const began = Math.max(monotonicNow(), due);
    const counts = eagerMs === 0 || began >= countsFrom;
    const result = await attempt(counts);
    if (signal.aborted) return;
    if (!result && !counts) {
      due = Math.min(monotonicNow() + eagerMs, countsFrom);
      eagerMs = Math.min(2 * eagerMs, LAST_EAGER_MS);
      continue;
    }
    eagerMs = 0;
    due = began + 1000 * periodSeconds;
    if (result === undefined) continue;
    inARow = result === last ? inARow + 1 : 1;
    last = result;
    if (inARow >= (result ? successThreshold : failureThreshold)) yield result;
  }
}
