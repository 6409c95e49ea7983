// Starting, stopping, resizing and removing a container, with its hooks and Events.
import { rm } from 'node:fs/promises';
import { errorMessage } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { containerResources, sandboxResources } from '../config/resources.ts';
import { AT_ONCE, type StopAction } from '../life/action.ts';
import { removeLog } from '../logs/log-files.ts';
import { runHook } from '../probes/hook-run.ts';
import { withTimeout } from '../probes/timeout.ts';
import { memberNamed } from '../spec.ts';
import { untilExited } from './container-wait.ts';
import { Obstacle } from './obstacle.ts';
import type { PodContext } from './types.ts';

interface Target {
  readonly id: string;
  readonly name: string;
}

/** Kubelet leaves every container this long between its signal and the kill. */
const MIN_GRACE_SECONDS = 2;

/** How long to wait after a start that the machine, and not the container, made fail. */
const OUTAGE_RETRY_MS = 5000;

/** An obstacle means that another container is to take this one's place. */
export async function startContainer(
  context: PodContext,
  { id, name }: Target,
  signal: AbortSignal,
): Promise<'hook-failed' | Obstacle | undefined> {
  const { runtime } = context.host;
  const member = memberNamed(context.pod, name);
  try {
    await runtime.startContainer(id);
  } catch (error) {
    context.event('Warning', 'Failed', `Error: ${errorMessage(error)}`, member);
    const { exit } = runtime.getContainer(id);
    if (exit?.interrupted)
      return new Obstacle('RunContainerError', error, { retryAt: monotonicNow() + OUTAGE_RETRY_MS });
    // Any other exit is for the restart policy to deal with.
    if (exit) return undefined;
    throw error;
  }
  context.event('Normal', 'Started', `Started container ${name}`, member);
  const hook = member?.spec.lifecycle?.postStart;
  const failure = hook && (await runHook(context, { hook, member, id, signal }));
  if (!failure || signal.aborted) return undefined;
  context.event('Warning', 'FailedPostStartHook', `PostStartHook failed: ${failure}`, member);
  return 'hook-failed';
}

/** The preStop hook and the wait for other containers both come out of the grace period. */
export async function stopContainer(
  context: PodContext,
  { id, name, killAt, after, message }: StopAction,
  options: { signal: AbortSignal; hastens: boolean },
): Promise<void> {
  const { runtime } = context.host;
  const member = memberNamed(context.pod, name);
  const hook = options.hastens ? undefined : member?.spec.lifecycle?.preStop;
  if (!options.hastens) context.event('Normal', 'Killing', message, member);
  if (killAt > monotonicNow()) {
    await withTimeout(killAt - monotonicNow(), options.signal, async (signal) => {
      const failure = hook && member && (await runHook(context, { hook, member, id, signal }));
      if (failure && !signal.aborted)
        context.event('Warning', 'FailedPreStopHook', `PreStopHook failed: ${failure}`, member);
      await untilExited(runtime, after, signal);
    });
  }
  options.signal.throwIfAborted();
  const grace = Math.max(Math.ceil((killAt - monotonicNow()) / 1000), MIN_GRACE_SECONDS);
  await runtime.stopContainer(id, killAt === AT_ONCE ? 0 : grace).catch((error: unknown) => {
    context.event('Warning', 'FailedKillPod', `error killing container ${name}: ${errorMessage(error)}`, member);
    throw error;
  });
}

export async function resizeContainer(context: PodContext, { id, name }: Target): Promise<void> {
  const { pod, host } = context;
  const member = memberNamed(pod, name);
  if (!member) return;
  await host.runtime.updateContainerResources(id, containerResources(pod, member.spec));
  await host.runtime.updateSandboxResources(host.runtime.getContainer(id).sandboxId, sandboxResources(pod));
  context.event('Normal', 'ResizeCompleted', `Resized container ${name}`, member);
}

export async function removeContainer({ host, observer, files }: PodContext, container?: Container): Promise<void> {
  if (!container) return;
  await observer.beforeRemove?.(container);
  if (container.logPath) await removeLog(container.logPath);
  await rm(files.terminationMessage(container.config), { force: true });
  await host.runtime.removeContainer(container.id);
}
