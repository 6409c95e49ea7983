import { setTimeout as sleep } from 'node:timers/promises';
import { isAlive, type ProcessId } from '../../base/host/process-id.ts';
import type { Context } from '../context.ts';
import type { ContainerRecord } from '../records.ts';
import { step } from '../shim/steps.ts';
import { detectHaltSignal, parseSignal } from './signals.ts';

/** A timer can't wait for longer. */
const MAX_TIMER_MS = 2 ** 31 - 1;
const INIT_POLL_MS = 100;
/** An init that listens for neither halt signal by now never will. BusyBox's takes SIGUSR2. */
const INIT_TIMEOUT_MS = 5000;

export async function stopContainer(context: Context, id: string, graceSeconds: number): Promise<void> {
  // Only the look takes a turn, behind a start that is under way. The wait doesn't, so a later call can cut it short.
  let container: ContainerRecord | undefined;
  await context.containers.withLockIfExists(id, async (record) => void (container = record));
  if (container) await terminateContainer(context, container, graceSeconds);
}

export async function terminateContainer(
  context: Context,
  container: ContainerRecord,
  graceSeconds: number,
): Promise<void> {
  const exit = context.exits.get(container.id);
  if (!exit) return;
  if (graceSeconds > 0) {
    const finished = new AbortController();
    const { signal } = finished;
    const grace = sleep(Math.min(graceSeconds * 1000, MAX_TIMER_MS), undefined, { signal });
    const signalled = sendStopSignal(context, container, signal).then(() => exit);
    await Promise.race([exit, grace, signalled]).finally(() => finished.abort());
  }
  // A closed runtime has let go of its containers, and may not cut their grace short.
  if (context.closing.aborted) return;
  if (isAlive(container.processes?.init)) await context.cgroups.kill(container.cgroups.inner);
  await exit;
}

async function sendStopSignal(
  { spawner }: Context,
  { command, processes }: ContainerRecord,
  finished: AbortSignal,
): Promise<void> {
  if (!processes) return;
  const signal = command.stopSignal
    ? parseSignal(command.stopSignal)
    : await waitForHaltSignal(processes.init, finished);
  await spawner.runSteps([step.signal(processes.init, signal)]);
}

async function waitForHaltSignal(init: ProcessId, finished: AbortSignal): Promise<number> {
  for (let waited = 0; waited < INIT_TIMEOUT_MS; waited += INIT_POLL_MS) {
    const signal = detectHaltSignal(init.pid);
    if (signal) return signal;
    await sleep(INIT_POLL_MS, undefined, { signal: finished });
  }
  return parseSignal('SIGUSR2');
}
