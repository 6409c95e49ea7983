import { constants } from 'node:fs';
import { chmod, link, mkdir, open, readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

import { withTimeout } from '../../../base/concurrency.ts';
import { errorMessage, ignoring, LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { ContainerConfig, Mount } from '../../../runtime/config.ts';
import type { Image } from '../../../runtime/images.ts';
import type { Container, Runtime } from '../../../runtime/runtime.ts';
import { containerResources, oomScoreAdjust, sandboxResources } from '../../pod/resources.ts';
import { findContainer, type PodContainer } from '../../pod/spec.ts';
import { removeLog } from '../logs/files.ts';
import { type CreateAction, KILL_IMMEDIATELY, type StopAction } from '../plan/pod-state.ts';
import { RESTART_STREAK_ANNOTATION } from '../plan/restart.ts';
import { runLifecycleHandler } from '../prober/lifecycle-handlers.ts';
import { type Environment, makeEnvironment, expandVariables } from '../runtime-config/environment.ts';
import { makeHostsFile } from '../runtime-config/hostname-dns.ts';
import { makeBlockDevices, makeMounts } from '../runtime-config/mounts.ts';
import { verifyRunAsNonRoot, makeSecurity } from '../runtime-config/security.ts';
import { WaitingError, withWaitingReason } from './action-runner.ts';
import type { PodContext } from './context.ts';
import { ensureImage } from './image-manager.ts';
import { findKeptRoot } from './kept-roots.ts';
import { needsNewSandbox } from './sandboxes.ts';

const MAX_ENV_FILE_BYTES = 1024 * 1024;

export async function createContainer(context: PodContext, action: CreateAction, signal: AbortSignal): Promise<void> {
  const container = findContainer(context.pod, action.name);
  if (!container) return;
  try {
    const { image: name = '', imagePullPolicy: policy } = container.spec;
    const mounts = async (): Promise<Mount[]> => (await resolveEnvAndMounts(context, action, container)).mounts;
    const root = await findKeptRoot(context, container, mounts).catch(withWaitingReason('CreateContainerConfigError'));
    const image = root.image ?? (await ensureImage(context, { name, policy, member: container, signal }));
    if (image.kind === 'system' && (await needsNewSandbox(context, action.sandboxId)))
      return void context.staleSandboxes.add(action.sandboxId);
    const config = await generateContainerConfig(context, { action, member: container, image }).catch(
      withWaitingReason('CreateContainerConfigError'),
    );
    await writeContainerFiles(context, action);
    signal.throwIfAborted();
    await context.host.runtime.createContainer(action.sandboxId, { ...config, rootInstance: root.instance });
    context.recordEvent('Normal', 'Created', `Created container: ${container.name}`, container);
  } catch (error) {
    signal.throwIfAborted();
    const isImageError = error instanceof WaitingError && error.reason.includes('Image');
    context.recordEvent('Warning', 'Failed', `Error: ${isImageError ? error.reason : errorMessage(error)}`, container);
    withWaitingReason('CreateContainerError')(error);
  }
}

async function generateContainerConfig(
  context: PodContext,
  { action, member: container, image }: { action: CreateAction; member: PodContainer; image: Image },
): Promise<ContainerConfig> {
  const { pod, host, volumes } = context;
  const { name, attempt, sandboxId } = action;
  const { spec } = container;
  verifyRunAsNonRoot(pod, spec, image);
  const { variables, mounts } = await resolveEnvAndMounts(context, action, container);
  const expandAll = (args?: string[]): string[] | undefined =>
    args?.length ? args.map((arg) => expandVariables(arg, variables)) : undefined;
  return {
    name,
    attempt,
    annotations: { [RESTART_STREAK_ANNOTATION]: String(action.streak) },
    image: image.id,
    imageName: spec.image,
    command: expandAll(spec.command),
    args: expandAll(spec.args),
    workingDir: spec.workingDir || undefined,
    env: [...variables].map(([key, value]) => ({ name: key, value })),
    mounts,
    devices: makeBlockDevices(spec, volumes),
    logPath: `${name}/${attempt}.log`,
    logRotation: host.logRotation,
    stdin: spec.stdin,
    stdinOnce: spec.stdinOnce,
    tty: spec.tty,
    stopSignal: spec.lifecycle?.stopSignal,
    resources: { ...containerResources(pod, spec), oomScoreAdj: oomScoreAdjust(pod, container, host.node.capacity) },
    security: makeSecurity(pod, spec, { image, seccompDirectory: join(host.paths.state, 'seccomp') }),
    pid: findTargetPidNamespace(context, sandboxId, spec.targetContainerName),
  };
}

async function resolveEnvAndMounts(
  { pod, host, files, objects, volumes }: PodContext,
  action: CreateAction,
  { spec }: PodContainer,
): Promise<{ variables: Environment; mounts: Mount[] }> {
  const { name, sandboxId } = action;
  const variables = await makeEnvironment(spec, {
    pod,
    objects,
    serviceVariables: host.services?.variables(pod.spec.enableServiceLinks ? pod.metadata.namespace : undefined),
    node: host.node,
    podIps: pod.spec.hostNetwork ? host.node.ips : host.runtime.getSandbox(sandboxId).ips,
    container: name,
    readFile: (volume, path) => readFileInVolume(files.volume(volume), path),
  });
  const mounts = makeMounts(spec, {
    volumes,
    variables,
    hostsFile: files.hosts(sandboxId),
    messageFile: files.terminationMessage(action),
    idMapped: pod.spec.hostUsers === false,
  });
  return { variables, mounts };
}

/** A Pod that shares its processes already shows the target's. */
function findTargetPidNamespace(
  { host, pod }: PodContext,
  sandboxId: string,
  name: string | undefined,
): ContainerConfig['pid'] {
  if (!name || pod.spec.hostPID || pod.spec.shareProcessNamespace) return undefined;
  const target = host.runtime
    .listContainers()
    .find((each) => each.sandboxId === sandboxId && each.config.name === name && each.state === 'running');
  if (!target) throw new LxpodError('wrong-state', `unable to find target container ${name}`);
  return { target: target.id };
}

/** Any user of the container may write the message. The Pod's containers share one hosts file, and may edit it. */
async function writeContainerFiles({ pod, host, files }: PodContext, action: CreateAction): Promise<void> {
  const writeWithMode = async (path: string, text: string, mode: number): Promise<void> => {
    await writeFile(path, text);
    await chmod(path, mode);
  };
  const base = pod.spec.hostNetwork
    ? { hostFile: await readFile('/etc/hosts', 'utf8') }
    : host.runtime.getSandbox(action.sandboxId);
  const hosts = files.hosts(action.sandboxId);
  const temporary = `${hosts}.${action.name}`;
  await Promise.all([
    mkdir(join(files.logs, action.name), { recursive: true }),
    writeWithMode(files.terminationMessage(action), '', 0o666),
    writeWithMode(temporary, makeHostsFile(pod, base), 0o644)
      .then(() => link(temporary, hosts).catch(ignoring('EEXIST')))
      .finally(() => rm(temporary, { force: true })),
  ]);
}

/** Containers write to the volume, so a path in it may lead anywhere. What counts is the file that was opened. */
async function readFileInVolume(directory: string, path: string): Promise<string> {
  // O_PATH, which Node.js has no name for, opens no device or pipe.
  const handle = await open(join(directory, path), constants.O_RDONLY | 0o10000000).catch(ignoring('ENOENT'));
  if (!handle) return '';
  try {
    const opened = `/proc/self/fd/${handle.fd}`;
    const [found, real, root] = await Promise.all([handle.stat(), realpath(opened), realpath(directory)]);
    if (!found.isFile() || !real.startsWith(`${root}/`) || found.size > MAX_ENV_FILE_BYTES) {
      throw new LxpodError('invalid', `"${path}" is not a file of up to 1 MiB within its volume`);
    }
    return await readFile(opened, 'utf8');
  } finally {
    await handle.close();
  }
}

// Starting, stopping, resizing and removing a container, with its hooks and Events.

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

/** Resolves when each of these containers has exited or is gone, or when `signal` aborts. */
export function waitForExit(runtime: Runtime, ids: readonly string[], signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const check = (): void => {
      if (!signal?.aborted && runtime.listContainers().some(({ id, exit }) => !exit && ids.includes(id))) return;
      unsubscribe();
      signal?.removeEventListener('abort', check);
      resolve();
    };
    const unsubscribe = runtime.subscribe(({ type }) => (type === 'stopped' || type === 'deleted') && check());
    signal?.addEventListener('abort', check);
    check();
  });
}
