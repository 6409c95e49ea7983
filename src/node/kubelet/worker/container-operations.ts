// Starting, stopping, resizing and removing a container, with its hooks and Events.
import { rm } from 'node:fs/promises';
import { errorMessage } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { containerResources, sandboxResources } from '../config/resources.ts';
import { KILL_IMMEDIATELY, type StopAction } from '../life/action.ts';
import { removeLog } from '../logs/log-files.ts';
import { runLifecycleHandler } from '../probes/hook-run.ts';
import { withTimeout } from '../probes/timeout.ts';
import { findContainer } from '../spec.ts';
import { waitForExit } from './container-wait.ts';
import { WaitingError } from './obstacle.ts';
import type { PodContext } from './types.ts';

interface ContainerRef {
  readonly id: string;
  readonly name: string;
}

/** Kubelet leaves every container this long between its signal and the kill. */
const MIN_GRACE_SECONDS = 2;

/** How long to wait after a start that the machine, and not the container, made fail. */
const INTERRUPTED_START_RETRY_MS = 5000;

/** An obstacle means that another container is to take this one's place. */
export async function startContainer(
  context: PodContext,
  { id, name }: ContainerRef,
  signal: AbortSignal,
): Promise<'hook-failed' | WaitingError | undefined> {
  const { runtime } = context.host;
  const container = findContainer(context.pod, name);
  try {
    await runtime.startContainer(id);
  } catch (error) {
    context.recordEvent('Warning', 'Failed', `Error: ${errorMessage(error)}`, container);
    const { exit } = runtime.getContainer(id);
    if (exit?.interrupted)
      return new WaitingError('RunContainerError', error, { retryAt: monotonicNow() + INTERRUPTED_START_RETRY_MS });
    // Any other exit is for the restart policy to deal with.
    if (exit) return undefined;
    throw error;
  }
  context.recordEvent('Normal', 'Started', `Started container ${name}`, container);
  const hook = container?.spec.lifecycle?.postStart;
  const failure = hook && (await runLifecycleHandler(context, { hook, member: container, id, signal }));
  if (!failure || signal.aborted) return undefined;
  context.recordEvent('Warning', 'FailedPostStartHook', `PostStartHook failed: ${failure}`, container);
  return 'hook-failed';
}

/** The preStop hook and the wait for other containers both come out of the grace period. */
export async function stopContainer(
  context: PodContext,
  { id, name, killAt, after, message }: StopAction,
  options: { signal: AbortSignal; isEscalation: boolean },
): Promise<void> {
  const { runtime } = context.host;
  const container = findContainer(context.pod, name);
  const hook = options.isEscalation ? undefined : container?.spec.lifecycle?.preStop;
  if (!options.isEscalation) context.recordEvent('Normal', 'Killing', message, container);
  if (killAt > monotonicNow()) {
    await withTimeout(killAt - monotonicNow(), options.signal, async (signal) => {
      const failure =
        hook && container && (await runLifecycleHandler(context, { hook, member: container, id, signal }));
      if (failure && !signal.aborted)
        context.recordEvent('Warning', 'FailedPreStopHook', `PreStopHook failed: ${failure}`, container);
      await waitForExit(runtime, after, signal);
    });
  }
  options.signal.throwIfAborted();
  const grace = Math.max(Math.ceil((killAt - monotonicNow()) / 1000), MIN_GRACE_SECONDS);
  await runtime.stopContainer(id, killAt === KILL_IMMEDIATELY ? 0 : grace).catch((error: unknown) => {
    context.recordEvent(
      'Warning',
      'FailedKillPod',
      `error killing container ${name}: ${errorMessage(error)}`,
      container,
    );
    throw error;
  });
}

export async function resizeContainer(context: PodContext, { id, name }: ContainerRef): Promise<void> {
  const { pod, host } = context;
  const container = findContainer(pod, name);
  if (!container) return;
  await host.runtime.updateContainerResources(id, containerResources(pod, container.spec));
  await host.runtime.updateSandboxResources(host.runtime.getContainer(id).sandboxId, sandboxResources(pod));
  context.recordEvent('Normal', 'ResizeCompleted', `Resized container ${name}`, container);
}

export async function removeContainer({ host, observer, files }: PodContext, container?: Container): Promise<void> {
  if (!container) return;
  await observer.beforeRemove?.(container);
  if (container.logPath) await removeLog(container.logPath);
  await rm(files.terminationMessage(container.config), { force: true });
  await host.runtime.removeContainer(container.id);
}
