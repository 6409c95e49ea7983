// Follows a system's boot to its end, and records what has failed in it. Nothing runs in the system after that.
import { setTimeout as sleep } from 'node:timers/promises';
import { withTimeout } from '../../../base/concurrency.ts';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { type BootReport, formatList, parseBootReport, REPORT_SCRIPT } from './boot-report.ts';
import { execCommand, type ProbeContext, type Target } from './handlers.ts';

const FIRST_INTERVAL_MS = 250;
const MAX_INTERVAL_MS = 10_000;
/** A report that takes longer is asked for again, in case systemd's signal was lost. */
const REPORT_TIMEOUT_MS = 120_000;
/** Unless readiness depends on it, a boot is followed only for this long, also across restarts of the daemon. */
const UNAWAITED_BOOT_MS = 3_600_000;
/** A system can't answer at every moment of its boot. */
const TOLERATED_ERRORS = 5;

/**
 * Resolves with whether the system has booted as its user-data asks, or with false once the target's signal aborts.
 * `isAwaited` says that the Pod's readiness depends on it. `startedAt` is on the monotonic clock.
 */
export async function followBoot(
  context: ProbeContext,
  target: Target & { readonly startedAt: number },
  isAwaited: boolean,
): Promise<boolean> {
  const { container, signal, startedAt } = target;
  const warn = (reason: string, message: string): void => context.recordEvent('Warning', reason, message, container);
  const nextInterval = (): number => Math.min(FIRST_INTERVAL_MS + (monotonicNow() - startedAt) / 8, MAX_INTERVAL_MS);
  let errors = 0;
  for (let ms = FIRST_INTERVAL_MS; await sleep(ms, true, { signal }).catch(() => false); ms = nextInterval()) {
    if (!isAwaited && monotonicNow() - startedAt > UNAWAITED_BOOT_MS) break;
    const report = await askSystem(context, target, startedAt).catch((error: unknown) => {
      if (++errors === TOLERATED_ERRORS && isAwaited && !signal.aborted)
        warn('BootUnknown', `Cannot tell whether container ${container.name} has booted: ${errorMessage(error)}`);
    });
    if (signal.aborted || (errors >= TOLERATED_ERRORS && !isAwaited)) break;
    if (!report?.isFinished) continue;

    const { cloudInitErrors, failedUnits, isUnconfigured } = report;
    if (cloudInitErrors.length > 0) {
      const what = `cloud-init failed in container ${container.name}${isAwaited && isUnconfigured ? ', which stays unready' : ''}`;
      warn('CloudInitFailed', `${what}: ${formatList(cloudInitErrors, '; ')}. See /var/log/cloud-init-output.log.`);
    }
    if (failedUnits.length > 0 && isAwaited)
      warn(
        'SystemDegraded',
        `Container ${container.name} has booted with failed units: ${formatList(failedUnits, ', ')}`,
      );
    return !isUnconfigured;
  }
  return false;
}

/** Returns undefined if the system is still booting after the timeout. */
function askSystem(context: ProbeContext, target: Target, startedAt: number): Promise<BootReport | undefined> {
  return withTimeout(REPORT_TIMEOUT_MS, target.signal, async (signal) => {
    const command = ['/bin/sh', '-c', REPORT_SCRIPT];
    const { code, output } = await execCommand(context, { ...target, signal }, command, { needsOutput: true });
    const report = parseBootReport(output, monotonicNow() - startedAt);
    if (!report && code !== undefined)
      throw new LxpodError('failed', `its shell exited with ${code}, and gave no answer`);
    return report;
  });
}
