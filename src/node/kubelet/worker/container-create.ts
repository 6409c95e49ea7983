import { constants } from 'node:fs';
import { chmod, link, mkdir, open, readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError, errorMessage } from '../../../base/errors.ts';
import type { ContainerConfig, Mount } from '../../../runtime/config.ts';
import type { Image } from '../../../runtime/images.ts';
import { type Environment, makeEnvironment, expandVariables } from '../config/environment.ts';
import { makeBlockDevices, makeMounts } from '../config/mounts.ts';
import { makeHostsFile } from '../config/names.ts';
import { containerResources, oomScoreAdjust } from '../config/resources.ts';
import { verifyRunAsNonRoot, makeSecurity } from '../config/security.ts';
import type { CreateAction } from '../life/action.ts';
import { RESTART_STREAK_ANNOTATION } from '../life/restart.ts';
import { type PodContainer, findContainer } from '../spec.ts';
import { ensureImage } from './image-ensure.ts';
import { WaitingError, withWaitingReason } from './obstacle.ts';
import { findKeptRoot } from './root.ts';
import { needsNewSandbox } from './sandbox-operations.ts';
import type { PodContext } from './types.ts';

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
