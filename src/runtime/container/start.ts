import { existsSync, mkdirSync } from 'node:fs';
import { chown, mkdir, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ignoring, LxpodError, messageOf } from '../../base/errors.ts';
import { makeOpenDirectory } from '../../base/host/directories.ts';
import { removeTree } from '../../base/host/mounts.ts';
import { together } from '../../base/host/together.ts';
import { setContainerLimits } from '../cgroups/limits.ts';
import { appArmorLabelOf } from '../confinement/apparmor.ts';
import { keepsEngineAppArmor } from '../confinement/confinement.ts';
import type { Context } from '../context.ts';
import { onHost, ROOT } from '../id-map.ts';
import { isOutage, startInstance } from '../instance/start.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import { lockVolume, type RootMount, rootMountOf } from '../root/volume.ts';
import { readyHolder } from '../sandbox/holder.ts';
import type { NativeProcess } from '../shim/process.ts';
import { step, type Step, textOfFile, when } from '../shim/steps.ts';
import type { Exit } from '../types.ts';
import { recordExit, watchContainer } from './exit.ts';
import { gateSteps } from './gate.ts';
import { layerSteps, makeWritableLayer } from './layers.ts';
import { isUnprivilegedSystem, joinsOf } from './namespaces.ts';
import { type Places, placesOf } from './places.ts';
import { resolveUser } from './user.ts';

const START_ERROR_CODE = 128;

export function startContainer(context: Context, idOrPrefix: string): Promise<void> {
  const { id } = context.containers.get(idOrPrefix);
  return context.containers.inTurn(id, async () => {
    const container = context.containers.get(id);
    if (container.state !== 'created') {
      throw new LxpodError(
        'wrong-state',
        `the container ${container.config.name} cannot start: it is ${container.state}`,
      );
    }
    const starter = await context.spawner.start('relay');
    try {
      await launch(context, container, starter);
    } catch (error) {
      await abandonStart(context, id, { message: messageOf(error), interrupted: isOutage(error) });
      throw error;
    } finally {
      starter.close();
    }
    context.containers.note(id, { state: 'running' });
    watchContainer(context, id);
    context.emit({ type: 'started', sandboxId: container.sandboxId, containerId: id });
  });
}

/** Ends a container whose start has failed. */
export async function abandonStart(
  context: Context,
  id: string,
  why: Pick<Exit, 'message' | 'interrupted'>,
): Promise<void> {
  await context.cgroups.kill(context.containers.get(id).cgroups.outer).catch(context.onWarning);
  const { staging, shared, relaySocket } = placesOf(context, id);
  // Only after the kill is it certain that the gate never opened.
  const interrupted = why.interrupted && !existsSync(relaySocket);
  for (const directory of [staging, shared]) await removeTree(directory).catch(context.onWarning);
  context.containers.note(id, { startedAt: undefined });
  const exit = { code: START_ERROR_CODE, message: why.message, interrupted, finishedAt: Date.now() };
  await recordExit(context, id, { ...exit, reason: 'StartError' });
}

async function launch(context: Context, container: ContainerRecord, starter: NativeProcess): Promise<void> {
  const { id, config, command, cgroups } = container;
  const sandbox = context.sandboxes.get(container.sandboxId);
  // The instance names other processes by their PIDs, which must still be theirs.
  joinsOf(context, sandbox, container);
  await context.containers.update(id, { state: 'starting' });
  const made = makeDueInstance(context, container);
  const started = prepareHost(context, sandbox, container, starter).then(() => startInstance(context, container, made));
  const [processes] = await together(started, made);
  context.containers.note(id, { processes, dueInstance: undefined });
  // If they still are, liblxc has joined the right ones.
  joinsOf(context, sandbox, container);
  const { pid } = processes.init;
  await setContainerLimits(context.cgroups, cgroups, config.resources ?? {});
  const accounts = await starter.run([
    step.target(processes.init),
    step.targetRoot(),
    step.read('/etc/passwd'),
    step.read('/etc/group'),
    step.root('/'),
  ]);
  const [passwd = '', group = ''] = accounts.map((value) => textOfFile(value));
  const { user, home } = resolveUser(command.user, config.security ?? {}, { passwd, group });
  const engineLabel = keepsEngineAppArmor(!container.layers, config.security ?? {}) ? appArmorLabelOf(pid) : undefined;

  // Stored as it must be found if lxpod dies from here on: the starter opens the gate whether or not anyone listens.
  const ready = await context.containers.update(id, { user, home, engineLabel, startedAt: Date.now() });
  await starter.run(await gateSteps(context, { sandbox, container: ready, user, home }));
}

async function makeDueInstance(context: Context, { id, dueInstance }: ContainerRecord): Promise<void> {
  if (dueInstance) await context.instances.create(id, dueInstance, { unpacks: false });
}

/** With the process whose user namespace the container joins, the volume's owners are mapped to that namespace. */
function rootVolumeSteps({ source, subPath }: RootMount, places: Places, users: number | undefined): Step[] {
  return [
    ...when(users, step.userNamespace(users ?? 0)),
    step.bind(source, places.systemRoot, { subPath, nodev: true, idmap: users !== undefined }),
  ];
}

async function prepareHost(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  starter: NativeProcess,
): Promise<void> {
  const places = placesOf(context, container.id);
  const { uid, gid } = onHost(container.idMap, ROOT);
  await makeOpenDirectory(context.paths.run);
  await makeOpenDirectory(dirname(places.shared));
  mkdirSync(places.shared, { mode: 0o700 });
  if (!container.layers) await chown(places.shared, uid, gid);
  if (container.layers) makeWritableLayer(container, places);
  if (container.logPath) mkdirSync(dirname(container.logPath), { recursive: true });
  for (const { source } of container.config.mounts ?? []) {
    // As containerd does, and as a hostPath with no type relies on.
    if (typeof source === 'string' && !(await stat(source).catch(ignoring('ENOENT'))))
      await mkdir(source, { recursive: true });
  }
  const rootVolume = rootMountOf(container.config);
  // The starter becomes the relay, which lives as long as the container, with or without the daemon.
  if (rootVolume) await lockVolume(starter, rootVolume);
  await context.cgroups.create(container.cgroups.outer, starter, [
    ...when(sandbox.config.idMap, step.userNamespace(readyHolder(sandbox).pid)),
    ...layerSteps(container, places),
    ...(rootVolume ? rootVolumeSteps(rootVolume, places, joinsOf(context, sandbox, container).user) : []),
    // A user namespace may mount a /proc only if it can see a whole one, and parts of the host's may be covered.
    ...when(isUnprivilegedSystem(container), step.mount('proc', join(places.staging, 'proc'))),
  ]);
  await context.cgroups.delegate(container.cgroups.outer);
}
