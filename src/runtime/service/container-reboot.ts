// Boots a system container again after its init has asked for a reboot. To its kubelet, the container never stops: it
// keeps its ID, its root and its log, and no restart policy or back-off applies.
//
// liblxc could restart the instance itself, but it would have none of the mounts that the shim makes.
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../../base/concurrency.ts';
import { errorMessage, wrapError } from '../../base/errors.ts';
import { removeTree } from '../../base/host/mounts.ts';
import { BUSY_TIMEOUT_MS } from '../engine/instance-api.ts';
import type { Exit } from '../runtime.ts';
import { containerPaths } from '../store/container-paths.ts';
import type { ContainerRecord } from '../store/records.ts';
import { waitForMonitorExit } from './container-exit.ts';
import { runPoststopHooks } from './container-hooks.ts';
import { runStartSequence, START_ERROR_EXIT_CODE } from './container-start.ts';
import type { Context } from './context.ts';
import { isHostFailure } from './instance-start.ts';

/** After `MAX_SHORT_BOOTS` boots in a row that were shorter than this, a system boots only once in this time. */
const SHORT_BOOT_MS = 5000;
const MAX_SHORT_BOOTS = 10;
const RETRY_MS = 1000;
/** This doesn't count the host's failures, such as an engine that is down. The root is worth waiting for. */
const MAX_FAILURES = 3;

/** Whether an earlier runtime died in the middle of a reboot. The shim's socket shows that a boot was completed. */
export function isRebootUnfinished(context: Context, { id, rebooting }: ContainerRecord): boolean {
  return rebooting === true && !existsSync(containerPaths(context, id).shimSocket);
}

/** Counts a boot that has lasted for `uptimeMs`. Returns how long the next must wait, so that a loop can't load the host. */
export function paceReboot(earlierShortBoots: number, uptimeMs: number): { shortBoots: number; delayMs: number } {
  // The uptime is negative if the clock has been set back.
  const shortBoots = uptimeMs >= 0 && uptimeMs < SHORT_BOOT_MS ? earlierShortBoots + 1 : 0;
  return { shortBoots, delayMs: shortBoots > MAX_SHORT_BOOTS ? SHORT_BOOT_MS - uptimeMs : 0 };
}

/** Returns undefined once the system runs again. Returns the container's exit if it can't boot, or if `stop` aborts. */
export async function reboot(context: Context, id: string, stop: AbortSignal): Promise<Exit | undefined> {
  const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal: stop }).catch(() => {});
  if (!stop.aborted) await pause(beginReboot(context, context.containers.get(id)));
  let lastError: string | undefined;
  for (let failures = 0; !stop.aborted; await pause(RETRY_MS)) {
    try {
      if (await bootUnlessStopped(context, id, stop)) return undefined;
    } catch (cause) {
      const error = wrapError('failed', `cannot reboot ${context.containers.get(id).instance}`, cause);
      const message = errorMessage(error);
      if (!isHostFailure(cause) && ++failures === MAX_FAILURES)
        return { code: START_ERROR_EXIT_CODE, reason: 'StartError', message, finishedAt: Date.now() };
      if (message !== lastError) context.onWarning(error);
      lastError = message;
    }
  }
  return { code: 0, reason: 'Completed', finishedAt: Date.now() };
}

/** Marks the container as rebooting, and returns how long to wait before the boot. */
function beginReboot(context: Context, container: ContainerRecord): number {
  const { id, sandboxId, rebooting, reboots = 0, startedAt = 0, rebootedAt = startedAt } = container;
  if (rebooting) return 0;
  const { shortBoots, delayMs } = paceReboot(container.shortBoots ?? 0, Date.now() - rebootedAt);
  context.containers.updateInMemory(id, { rebooting: true, reboots: reboots + 1, shortBoots });
  context.emit({ type: delayMs > 0 ? 'reboot-delayed' : 'rebooting', sandboxId, containerId: id });
  return delayMs;
}

/** Returns whether it booted. `stop` is aborted by the holder of the container's lock, who may wait for this to return. */
function bootUnlessStopped(context: Context, id: string, stop: AbortSignal): Promise<boolean> {
  return new Promise((resolve, reject) => {
    let isBooting = false;
    const giveUp = (): void => {
      if (!isBooting) resolve(false);
    };
    stop.addEventListener('abort', giveUp);
    context.containers
      .withLock(id, async () => {
        isBooting = !stop.aborted;
        if (isBooting) await boot(context, id);
        return isBooting;
      })
      .then(resolve, reject)
      .finally(() => stop.removeEventListener('abort', giveUp));
  });
}

async function boot(context: Context, id: string): Promise<void> {
  // `rebooting` is stored before the evidence of the request, liblxc's log and the shim's socket, is removed.
  const container = await context.containers.update(id, {});
  await clearLastBoot(context, container);
  const shim = await context.spawner.start('shim');
  try {
    await runStartSequence(context, container, shim);
  } catch (error) {
    await context.cgroups.kill(container.cgroups.outer).catch(context.onWarning);
    throw error;
  } finally {
    shim.close();
  }
  context.containers.updateInMemory(id, { rebooting: undefined, rebootedAt: Date.now() });
  context.emit({ type: 'rebooted', sandboxId: container.sandboxId, containerId: id });
  await context.containers.update(id, {}).catch(context.onWarning);
}

/** Removes what the last boot, or the last attempt at one, has left. The outer cgroup stays, with its counters. */
async function clearLastBoot(context: Context, container: ContainerRecord): Promise<void> {
  const { cgroups } = container;
  const { runDirectory, staging, oomCopy } = containerPaths(context, container.id);
  await waitUntil(async () => {
    await context.cgroups.kill(cgroups.outer);
    return (await context.instances.get(container)).status === 'Stopped';
  }, BUSY_TIMEOUT_MS);
  await waitForMonitorExit(container);
  await runPoststopHooks(context, container);
  await Promise.all([context.cgroups.remove(cgroups.inner), context.cgroups.remove(cgroups.monitor)]);
  await Promise.all([removeTree(runDirectory), removeTree(staging), rm(oomCopy, { force: true })]);
  // This keeps the hooks from running twice for one boot.
  context.containers.updateInMemory(container.id, { processes: undefined });
}
