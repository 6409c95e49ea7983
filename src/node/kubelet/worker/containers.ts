// Carries out the actions on one container: create, start, stop, resize and remove, with their hooks and Events.
import { chmod, link, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { withTimeout } from '../../../base/concurrency.ts';
import { errorMessage, ignoring, LxpodError, wrapError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { ContainerConfig, Mount } from '../../../runtime/config.ts';
import type { Image } from '../../../runtime/images.ts';
import type { Container, Runtime } from '../../../runtime/runtime.ts';
import { rejectSelinux } from '../../../runtime/security/selinux.ts';
import { resolveAnonymousVolumes } from '../../../runtime/spec/anonymous-volumes.ts';
import { type ContainerSpec, findContainer } from '../../pod/spec.ts';
import { removeLog } from '../logs/files.ts';
import { type ContainerRef, type CreateAction, KILL_IMMEDIATELY, type StopAction } from '../plan/pod-state.ts';
import { RESTART_STREAK_ANNOTATION } from '../plan/restart.ts';
import { runHook } from '../prober/handlers.ts';
import { containerResources, sandboxResources } from '../runtime-config/cgroups.ts';
import { type Environment, makeEnvironment } from '../runtime-config/environment.ts';
import { generateContainerConfig } from '../runtime-config/generate.ts';
import { makeHostsFile } from '../runtime-config/hostname-dns.ts';
import { makeMounts } from '../runtime-config/mounts.ts';
import { verifyRunAsNonRoot } from '../runtime-config/security.ts';
import { makeMountPoints } from '../volumes/mount-points.ts';
import { isProjection } from '../volumes/prepare.ts';
import { readFileInVolume } from '../volumes/safe-access.ts';
import { WaitingError, withWaitingReason } from './action-runner.ts';
import type { PodContext } from './context.ts';
import { ensureImage } from './image-manager.ts';
import { findKeptRoot, type KeptRoot } from './kept-roots.ts';
import { needsNewSandbox } from './sandboxes.ts';

/** Finds the container's kept root or pulls its image, generates its configuration, and creates it in the runtime. */
export async function createContainer(context: PodContext, action: CreateAction, signal: AbortSignal): Promise<void> {
  const container = findContainer(context.pod, action.name);
  if (!container) return;
  const asConfigError = withWaitingReason('CreateContainerConfigError');
  try {
    const { image: name = '', imagePullPolicy: policy } = container.spec;
    const getMounts = async (): Promise<Mount[]> => (await resolveEnvAndMounts(context, action, container.spec)).mounts;
    await Promise.all([...context.volumes.values()].flatMap(({ refresh }) => refresh?.() ?? []));
    const root = await findKeptRoot(context, container, getMounts).catch(asConfigError);
    const image = root.image ?? (await ensureImage(context, { name, policy, container, signal }));
    if (image.kind === 'system' && (await needsNewSandbox(context, action.sandboxId))) {
      context.staleSandboxes.add(action.sandboxId);
      return;
    }
    const config = await prepareConfig(context, action, { spec: container.spec, image, root, signal }).catch(
      asConfigError,
    );
    await writeContainerFiles(context, action);
    signal.throwIfAborted();
    await context.host.runtime.createContainer(action.sandboxId, config);
    context.recordEvent('Normal', 'Created', `Created container: ${container.name}`, container);
  } catch (error) {
    signal.throwIfAborted();
    const isImageError = error instanceof WaitingError && error.reason.includes('Image');
    context.recordEvent('Warning', 'Failed', `Error: ${isImageError ? error.reason : errorMessage(error)}`, container);
    withWaitingReason('CreateContainerError')(error);
  }
}

async function prepareConfig(
  context: PodContext,
  action: CreateAction,
  { spec, image, root, signal }: { spec: ContainerSpec; image: Image; root: KeptRoot; signal: AbortSignal },
): Promise<ContainerConfig> {
  const { pod, host, files, volumes } = context;
  verifyRunAsNonRoot(pod, spec, image);
  rejectSelinux(spec.securityContext?.seLinuxOptions ?? pod.spec.securityContext?.seLinuxOptions);
  const { variables, mounts: requested } = await resolveEnvAndMounts(context, action, spec);
  const mounts = await makeMountPoints(requested, {
    container: spec.name,
    projections: new Set(pod.spec.volumes?.filter(isProjection).map(({ name }) => files.volume(name))),
    anonymousVolumes: resolveAnonymousVolumes({ mounts: requested }, image),
  });
  // An ephemeral container joins its target's PID namespace, unless the whole Pod shares one anyway.
  const targetName = pod.spec.hostPID || pod.spec.shareProcessNamespace ? undefined : spec.targetContainerName;
  const isTarget = ({ sandboxId, config, state }: Container): boolean =>
    sandboxId === action.sandboxId && config.name === targetName && state === 'running';
  const target = targetName ? host.runtime.listContainers().find(isTarget) : undefined;
  if (targetName && !target) throw new LxpodError('wrong-state', `unable to find target container ${targetName}`);
  return generateContainerConfig(pod, spec, {
    variables,
    mounts,
    attempt: action.attempt,
    annotations: { [RESTART_STREAK_ANNOTATION]: String(action.streak) },
    image,
    rootInstance: root.instance,
    fromPlugins: await host.devices?.getRunOptions(pod, spec, signal),
    volumes,
    pid: target && { target: target.id },
    logRotation: host.logRotation,
    logMirrorPath: files.logMirror.pathOf(pod.metadata, action),
    nodeCapacity: host.node.capacity,
    seccompDirectory: join(host.paths.state, 'seccomp'),
  });
}

async function resolveEnvAndMounts(
  { pod, host, files, objects, volumes }: PodContext,
  action: CreateAction,
  spec: ContainerSpec,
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

/**
 * Creates the log directory, the termination message file, which any user may write, and the hosts file. The Pod's
 * containers share the hosts file and may edit it, so an existing one is kept.
 */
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

/** Kubelet gives every container at least this long between the stop signal and SIGKILL. */
const MIN_GRACE_SECONDS = 2;

/** How long to wait after a start that failed because of the host, not because of the container. */
const INTERRUPTED_START_RETRY_MS = 5000;

/**
 * Starts a container and runs its postStart hook. Returns a `WaitingError` if the start was interrupted, in which case
 * a new container must replace this one.
 */
export async function startContainer(
  context: PodContext,
  { id, name }: ContainerRef,
  signal: AbortSignal,
): Promise<'hook-failed' | WaitingError | undefined> {
  const { runtime } = context.host;
  const container = findContainer(context.pod, name);
  // A full or read-only /var/log must not stop the Pod.
  await context.files.logMirror.add(context.pod.metadata, runtime.getContainer(id)).catch((cause: unknown) => {
    context.host.onWarning(wrapError('failed', `log collectors won't see the container ${name}`, cause));
  });
  try {
    await runtime.startContainer(id);
  } catch (error) {
    context.recordEvent('Warning', 'Failed', `Error: ${errorMessage(error)}`, container);
    const { exit } = runtime.getContainer(id);
    if (exit?.interrupted)
      return new WaitingError('RunContainerError', error, { retryAt: monotonicNow() + INTERRUPTED_START_RETRY_MS });
    // The restart policy handles every other exit.
    if (exit) return undefined;
    throw error;
  }
  context.recordEvent('Normal', 'Started', `Started container ${name}`, container);
  return !container || (await runHook(context, { id, container, signal }, 'postStart')) ? undefined : 'hook-failed';
}

/** Runs the preStop hook, waits for the containers in `after`, and stops the container, all within the grace period. */
export async function stopContainer(
  context: PodContext,
  { id, name, killAt, after, message }: StopAction,
  options: { signal: AbortSignal; isEscalation: boolean },
): Promise<void> {
  const { runtime } = context.host;
  const container = findContainer(context.pod, name);
  if (!options.isEscalation) context.recordEvent('Normal', 'Killing', message, container);
  if (killAt > monotonicNow()) {
    await withTimeout(killAt - monotonicNow(), options.signal, async (signal) => {
      if (container && !options.isEscalation) await runHook(context, { id, container, signal }, 'preStop');
      await waitForExit(runtime, after, signal);
    });
  }
  options.signal.throwIfAborted();
  const grace = Math.max(Math.ceil((killAt - monotonicNow()) / 1000), MIN_GRACE_SECONDS);
  await runtime.stopContainer(id, killAt === KILL_IMMEDIATELY ? 0 : grace).catch((error: unknown) => {
    const failure = `error killing container ${name}: ${errorMessage(error)}`;
    context.recordEvent('Warning', 'FailedKillPod', failure, container);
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

export async function removeContainer({ pod, host, observer, files }: PodContext, container: Container): Promise<void> {
  await observer.beforeRemove?.(container);
  if (container.logPath) await removeLog(container.logPath);
  await files.logMirror.remove(pod.metadata, container).catch(host.onWarning);
  await rm(files.terminationMessage(container.config), { force: true });
  await host.runtime.removeContainer(container.id);
}

/** Resolves when each of these containers has exited or been removed, or when `signal` aborts. */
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
