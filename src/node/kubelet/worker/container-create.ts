import { constants } from 'node:fs';
import { chmod, link, mkdir, open, readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError, errorMessage } from '../../../base/errors.ts';
import type { ContainerConfig, Mount } from '../../../runtime/config.ts';
import type { Image } from '../../../runtime/images.ts';
import { type Environment, environmentOf, expand } from '../config/environment.ts';
import { devicesOf, mountsOf } from '../config/mounts.ts';
import { hostsFileOf } from '../config/names.ts';
import { containerResources, oomScoreOf } from '../config/resources.ts';
import { checkNonRoot, securityOf } from '../config/security.ts';
import type { CreateAction } from '../life/action.ts';
import { STREAK } from '../life/restart.ts';
import { type Member, memberNamed } from '../spec.ts';
import { ensureImage } from './image-ensure.ts';
import { Obstacle, obstacle } from './obstacle.ts';
import { findRoot } from './root.ts';
import { hasOutgrown } from './sandbox-operations.ts';
import type { PodContext } from './types.ts';

const MAX_ENV_FILE_BYTES = 1024 * 1024;

export async function createContainer(context: PodContext, action: CreateAction, signal: AbortSignal): Promise<void> {
  const member = memberNamed(context.pod, action.name);
  if (!member) return;
  try {
    const { image: name = '', imagePullPolicy: policy } = member.spec;
    const mounts = async (): Promise<Mount[]> => (await surroundingsOf(context, action, member)).mounts;
    const root = await findRoot(context, member, mounts).catch(obstacle('CreateContainerConfigError'));
    const image = root.image ?? (await ensureImage(context, { name, policy, member, signal }));
    if (image.kind === 'system' && (await hasOutgrown(context, action.sandboxId)))
      return void context.outgrown.add(action.sandboxId);
    const config = await configOf(context, { action, member, image }).catch(obstacle('CreateContainerConfigError'));
    await writeFiles(context, action);
    signal.throwIfAborted();
    await context.host.runtime.createContainer(action.sandboxId, { ...config, rootInstance: root.instance });
    context.event('Normal', 'Created', `Created container: ${member.name}`, member);
  } catch (error) {
    signal.throwIfAborted();
    const aboutImage = error instanceof Obstacle && error.reason.includes('Image');
    context.event('Warning', 'Failed', `Error: ${aboutImage ? error.reason : errorMessage(error)}`, member);
    obstacle('CreateContainerError')(error);
  }
}

async function configOf(
  context: PodContext,
  { action, member, image }: { action: CreateAction; member: Member; image: Image },
): Promise<ContainerConfig> {
  const { pod, host, volumes } = context;
  const { name, attempt, sandboxId } = action;
  const { spec } = member;
  checkNonRoot(pod, spec, image);
  const { variables, mounts } = await surroundingsOf(context, action, member);
  const expandAll = (words?: string[]): string[] | undefined =>
    words?.length ? words.map((word) => expand(word, variables)) : undefined;
  return {
    name,
    attempt,
    annotations: { [STREAK]: String(action.streak) },
    image: image.id,
    imageName: spec.image,
    command: expandAll(spec.command),
    args: expandAll(spec.args),
    workingDir: spec.workingDir || undefined,
    env: [...variables].map(([key, value]) => ({ name: key, value })),
    mounts,
    devices: devicesOf(spec, volumes),
    logPath: `${name}/${attempt}.log`,
    logRotation: host.rotation,
    stdin: spec.stdin,
    stdinOnce: spec.stdinOnce,
    tty: spec.tty,
    stopSignal: spec.lifecycle?.stopSignal,
    resources: { ...containerResources(pod, spec), oomScoreAdj: oomScoreOf(pod, member, host.machine.capacity) },
    security: securityOf(pod, spec, { image, seccompDirectory: join(host.paths.state, 'seccomp') }),
    pid: targetOf(context, sandboxId, spec.targetContainerName),
  };
}

async function surroundingsOf(
  { pod, host, files, objects, volumes }: PodContext,
  action: CreateAction,
  { spec }: Member,
): Promise<{ variables: Environment; mounts: Mount[] }> {
  const { name, sandboxId } = action;
  const variables = await environmentOf(spec, {
    pod,
    objects,
    serviceVariables: host.services?.variables(pod.spec.enableServiceLinks ? pod.metadata.namespace : undefined),
    machine: host.machine,
    podIps: pod.spec.hostNetwork ? host.machine.ips : host.runtime.getSandbox(sandboxId).ips,
    container: name,
    readFile: (volume, path) => readInVolume(files.volume(volume), path),
  });
  const mounts = mountsOf(spec, {
    volumes,
    variables,
    hostsFile: files.hosts(sandboxId),
    messageFile: files.terminationMessage(action),
    idMapped: pod.spec.hostUsers === false,
  });
  return { variables, mounts };
}

/** A Pod that shares its processes already shows the target's. */
function targetOf({ host, pod }: PodContext, sandboxId: string, name: string | undefined): ContainerConfig['pid'] {
  if (!name || pod.spec.hostPID || pod.spec.shareProcessNamespace) return undefined;
  const target = host.runtime
    .listContainers()
    .find((each) => each.sandboxId === sandboxId && each.config.name === name && each.state === 'running');
  if (!target) throw new LxpodError('wrong-state', `unable to find target container ${name}`);
  return { target: target.id };
}

/** Any user of the container may write the message. The Pod's containers share one hosts file, and may edit it. */
async function writeFiles({ pod, host, files }: PodContext, action: CreateAction): Promise<void> {
  const put = async (path: string, text: string, mode: number): Promise<void> => {
    await writeFile(path, text);
    await chmod(path, mode);
  };
  const base = pod.spec.hostNetwork
    ? { hostFile: await readFile('/etc/hosts', 'utf8') }
    : host.runtime.getSandbox(action.sandboxId);
  const hosts = files.hosts(action.sandboxId);
  const draft = `${hosts}.${action.name}`;
  await Promise.all([
    mkdir(join(files.logs, action.name), { recursive: true }),
    put(files.terminationMessage(action), '', 0o666),
    put(draft, hostsFileOf(pod, base), 0o644)
      .then(() => link(draft, hosts).catch(ignoring('EEXIST')))
      .finally(() => rm(draft, { force: true })),
  ]);
}

/** Containers write to the volume, so a path in it may lead anywhere. What counts is the file that was opened. */
async function readInVolume(directory: string, path: string): Promise<string> {
  // O_PATH, which Node.js has no name for, opens no device or pipe.
  const place = await open(join(directory, path), constants.O_RDONLY | 0o10000000).catch(ignoring('ENOENT'));
  if (!place) return '';
  try {
    const opened = `/proc/self/fd/${place.fd}`;
    const [found, real, root] = await Promise.all([place.stat(), realpath(opened), realpath(directory)]);
    if (!found.isFile() || !real.startsWith(`${root}/`) || found.size > MAX_ENV_FILE_BYTES) {
      throw new LxpodError('invalid', `"${path}" is not a file of up to 1 MiB within its volume`);
    }
    return await readFile(opened, 'utf8');
  } finally {
    await place.close();
  }
}
