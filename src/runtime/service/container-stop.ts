// Implements `Runtime.stopContainer` and `Runtime.removeContainer`.
import { setTimeout as sleep } from 'node:timers/promises';
import { timerDelay } from '../../base/concurrency.ts';
import { removeTree } from '../../base/host/mounts.ts';
import { isAlive, type ProcessId } from '../../base/host/process.ts';
import { thaw } from '../cgroups/freezer.ts';
import { step } from '../shim/steps.ts';
import { detectHaltSignal, parseSignal } from '../spec/signals.ts';
import { containerPaths } from '../store/container-paths.ts';
import type { ContainerRecord } from '../store/records.ts';
import { waitForMonitorExit } from './container-exit.ts';
import type { Context } from './context.ts';

const INIT_POLL_MS = 100;
/** A system's init that handles neither halt signal after this time gets SIGUSR2, on which BusyBox's halts. */
const INIT_TIMEOUT_MS = 5000;

export async function stopContainer(context: Context, id: string, graceSeconds: number): Promise<void> {
  // The lock only waits for a start in progress. The grace period runs without it, so a later call can shorten it.
  let container: ContainerRecord | undefined;
  await context.containers.withRecordIfExists(id, async (record) => {
    context.supervised.get(record.id)?.preventReboot();
    container = record;
  });
  if (container) await terminateContainer(context, container, graceSeconds);
}

async function terminateContainer(context: Context, container: ContainerRecord, graceSeconds: number): Promise<void> {
  const exit = context.supervised.get(container.id)?.exited;
  if (!exit) return;
  if (graceSeconds > 0) {
    // A paused container would not get the signal.
    await thaw([container.cgroups.inner]);
    const finished = new AbortController();
    const { signal } = finished;
    const grace = sleep(timerDelay(graceSeconds * 1000), undefined, { signal });
    const signalled = sendStopSignal(context, container, signal).then(() => exit);
    await Promise.race([exit, grace, signalled]).finally(() => finished.abort());
  }
  // A closed runtime doesn't own its containers any more, and must not cut their grace period short.
  if (context.closing.aborted) return;
  if (isAlive(container.processes?.init)) await context.cgroups.kill(container.cgroups.inner);
  await exit;
}

async function sendStopSignal({ spawner }: Context, container: ContainerRecord, finished: AbortSignal): Promise<void> {
  if (!container.processes) return;
  const { init } = container.processes;
  const { stopSignal } = container.command;
  const signal = stopSignal ? parseSignal(stopSignal) : await waitForHaltSignal(init, finished);
  await spawner.runSteps([step.signal(init, signal)]);
}

async function waitForHaltSignal(init: ProcessId, finished: AbortSignal): Promise<number> {
  for (let waited = 0; waited < INIT_TIMEOUT_MS; waited += INIT_POLL_MS) {
    const signal = detectHaltSignal(init.pid);
    if (signal) return signal;
    await sleep(INIT_POLL_MS, undefined, { signal: finished });
  }
  return parseSignal('SIGUSR2');
}

export function volumeLeaseId(id: string, index: number): string {
  return `${id}-${index}`;
}

export function removeContainer(context: Context, id: string): Promise<void> {
  return context.containers.withRecordIfExists(id, async (container) => {
    context.supervised.get(container.id)?.preventReboot();
    await terminateContainer(context, container, 0);
    await destroyContainer(context, container);
    context.emit({ type: 'deleted', sandboxId: container.sandboxId, containerId: container.id });
  });
}

/** Waits for a creation that is in progress, and removes its leftovers if it failed. */
export function removeUnfinishedContainer(context: Context, id: string): Promise<void> {
  return context.containers.withRecordIfExists(id, async (container) => {
    if (container.state === 'creating') await destroyContainer(context, container);
  });
}

/** Removes everything that belongs to a container that isn't running. The caller holds the container's lock. */
export async function destroyContainer(context: Context, container: ContainerRecord): Promise<void> {
  const { id, cgroups, config } = container;
  await context.cgroups.kill(cgroups.outer);
  await waitForMonitorExit(container);
  await removeTree(containerPaths(context, id).runDirectory);
  await context.instances.remove(container);
  await Promise.all([context.cgroups.remove(cgroups.outer), context.cgroups.remove(cgroups.monitor)]);
  await removeTree(containerPaths(context, id).staging);
  const volumes = (config.mounts ?? []).flatMap(({ source }, index) =>
    typeof source === 'string' ? [] : [volumeLeaseId(id, index)],
  );
  for (const leaseId of [id, ...volumes]) await context.images.release(leaseId);
  await context.containers.delete(id);
}
