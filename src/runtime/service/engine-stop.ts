// Finds out whether a container has ended because of a command to the engine, and lets that command finish.
//
// The engine's `restart` is a stop and a start, and so are `snapshot restore`, `rebuild --force` and `publish --force`.
// That start gets a permit, so that the command succeeds, but it leads only to the start barrier. lxpod then stops the
// instance again, and reboots the container with its volumes.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { withTimeout } from '../../base/concurrency.ts';
import { listRunningTasks, type RunningTask } from '../engine/engine.ts';
import { worksOnInstance } from '../engine/instance-api.ts';
import type { Exit } from '../runtime.ts';
import { resolveNamespaces } from '../spec/namespaces.ts';
import { MOUNT_POINTS } from '../spec/overlay.ts';
import { containerPaths } from '../store/container-paths.ts';
import type { ContainerRecord } from '../store/records.ts';
import type { Context } from './context.ts';
import { withStartPermit } from './instance-start.ts';

/** The engines' descriptions of their operations. */
const STOP = 'Stopping instance';
const RESTARTS = ['Restarting instance', 'Restoring snapshot'];
const PUBLISH = 'Downloading image';

/** An engine that hangs must not hide an exit for longer than this. */
const QUERY_TIMEOUT_MS = 2000;
/** After a stop, the client has this long to send its next request. */
const NEXT_REQUEST_MS = 1000;
const POLL_MS = 50;

/** Returns what follows from `exit`: a reboot if the engine's user wants the instance to run again. It never throws. */
export async function followEngineStop(
  context: Context,
  id: string,
  exit: Exit,
  stop: AbortSignal,
): Promise<Exit | 'reboot'> {
  try {
    const command = stop.aborted ? undefined : await finishCommand(context, context.containers.get(id), stop);
    if (command === 'restart' && !stop.aborted) return 'reboot';
    if (command === 'stop') return { ...exit, message: `the instance was stopped through ${context.engine.title}` };
  } catch (error) {
    context.onWarning(error);
  }
  return exit;
}

/** Returns which command has stopped the instance, if any. The instance is stopped and as planned by then. */
async function finishCommand(
  context: Context,
  container: ContainerRecord,
  stop: AbortSignal,
): Promise<'stop' | 'restart' | undefined> {
  const list = (signal: AbortSignal): Promise<RunningTask[]> =>
    listRunningTasks(context.engine, signal).catch(() => []);
  const earlier = await withTimeout(QUERY_TIMEOUT_MS, stop, list);
  const commands = earlier.filter((task) => worksOnInstance(task, container.instance)).map((task) => task.description);
  const isRestart = commands.some((each) => RESTARTS.includes(each));
  if (!(isRestart || commands.includes(STOP)) || !hasNamespaces(context, container)) return undefined;

  // The operation of `publish` doesn't name its instance.
  const isRelated = (task: RunningTask): boolean =>
    worksOnInstance(task, container.instance) ||
    (task.description === PUBLISH && !earlier.some((each) => each.id === task.id));
  prepareEmptyRoot(context, container);
  const restarts = await withStartPermit(context, container, async (isUsed) => {
    for (let busyAt = performance.now(); !stop.aborted; await sleep(POLL_MS)) {
      if ((await list(stop)).some(isRelated)) busyAt = performance.now();
      else if (isRestart || isUsed() || performance.now() - busyAt > NEXT_REQUEST_MS) break;
    }
    return isRestart || isUsed();
  });
  if (!restarts) return 'stop';

  const { instanceSettings } = container;
  await context.instances.stop(container);
  // A snapshot has the settings of the container that ran when it was taken.
  if (instanceSettings) await context.instances.restoreSettings(container, instanceSettings);
  return 'restart';
}

/** Whether the processes whose PIDs the instance names are still alive. */
function hasNamespaces({ containers, sandboxes }: Context, container: ContainerRecord): boolean {
  try {
    resolveNamespaces(containers, sandboxes.get(container.sandboxId), container);
    return true;
  } catch {
    return false;
  }
}

/** A root that lxpod mounts is unmounted from the host after the start. liblxc needs mount points in what is left. */
function prepareEmptyRoot(context: Context, { id, layers }: ContainerRecord): void {
  const { ociRoot, systemRoot } = containerPaths(context, id);
  for (const name of MOUNT_POINTS) mkdirSync(join(layers ? ociRoot : systemRoot, name), { recursive: true });
}
