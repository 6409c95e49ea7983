// Starts a container's first process. `runStartSequence` has the whole sequence:
//
// 1. `prepareHost` creates the cgroup, mounts the root on the host, and fills the volumes that the image declares.
// 2. `startInstance` has liblxc start lxpod's init as PID 1, which waits at the start barrier.
// 3. From outside, lxpod sets the limits and looks up the user.
// 4. The shim runs `setUpSteps`, which mount the volumes. The hooks of CDI devices follow, and then the masks.
// 5. The shim runs `releaseSteps`. It releases the barrier, and init drops its privileges and execs.
//
// Steps 2 to 4 correspond to `runc create`, and the barrier's release to `runc start`.
import { existsSync, mkdirSync } from 'node:fs';
import { chown, mkdir, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { settleAll } from '../../base/concurrency.ts';
import { ignoring } from '../../base/errors.ts';
import { makeTraversableDirectory } from '../../base/host/files.ts';
import { removeTree } from '../../base/host/mounts.ts';
import { NESTING_ANNOTATION } from '../../kube/types/lxpod.ts';
import { setContainerLimits } from '../cgroups/limits.ts';
import { pauseCgroup } from '../cgroups/paths.ts';
import type { Exit, User } from '../runtime.ts';
import { readAppArmorLabel } from '../security/apparmor.ts';
import { appArmorSteps, confinementSteps, usesEngineAppArmor } from '../security/confinement.ts';
import { ROOT_OWNER, toHostOwner } from '../security/user-namespace.ts';
import type { HelperProcess } from '../shim/helper.ts';
import { decodeFileContent, step, type Step, when } from '../shim/steps.ts';
import { seedAnonymousVolumes } from '../spec/anonymous-volumes.ts';
import { withDefaultEnv } from '../spec/command.ts';
import { listHostDevices, resolveDeviceNodes } from '../spec/devices.ts';
import { logSteps } from '../spec/log.ts';
import { deviceStagingSteps, type MountOptions, mountSteps, restrictionSteps } from '../spec/mounts.ts';
import { resolveNamespaces } from '../spec/namespaces.ts';
import { createWritableLayer, layerSteps, stagedMounts } from '../spec/overlay.ts';
import { getHostname } from '../spec/sandbox.ts';
import { giveLinkEventsTo } from '../spec/sysfs.ts';
import { findHome, resolveUser, streamOwner } from '../spec/user.ts';
import { containerPaths } from '../store/container-paths.ts';
import { type ContainerRecord, getReadyPause, isUnprivilegedSystem, type SandboxRecord } from '../store/records.ts';
import { recordExit } from './container-exit.ts';
import { runCreateHooks, runPoststartHooks, runStartHooks } from './container-hooks.ts';
import type { Context, RunningContainer } from './context.ts';
import { startInstance } from './instance-start.ts';
import { INFRA_OOM_SCORE_ADJ } from './pause.ts';
import { findRootMount, lockRootVolume } from './root-volume.ts';

type StartFailure = Pick<Exit, 'message' | 'interrupted'>;

export const START_ERROR_EXIT_CODE = 128;

/** The caller holds the container's lock. A reboot runs this again, so each step must allow for that. */
export async function runStartSequence(
  context: Context,
  container: ContainerRecord,
  shim: HelperProcess,
): Promise<void> {
  const { id, config, command, cgroups, dueInstance } = container;
  const sandbox = context.sandboxes.get(container.sandboxId);
  // The instance names its namespaces by PIDs. This throws if one of those processes has exited.
  resolveNamespaces(context.containers, sandbox, container);
  const created = dueInstance ? context.instances.create(id, dueInstance, { unpacks: false }) : Promise.resolve();
  const started = prepareHost(context, sandbox, container, shim).then(() => startInstance(context, container, created));
  const [processes] = await settleAll(started, created);
  context.containers.updateInMemory(id, { processes, dueInstance: undefined });
  // If those processes are still alive, no PID was reused, so liblxc has joined the right namespaces.
  const joined = resolveNamespaces(context.containers, sandbox, container);
  const { pid } = processes.init;
  if (command.boots && joined.user && !sandbox.config.hostNetwork)
    giveLinkEventsTo(toHostOwner(container.idMap, ROOT_OWNER), pid);
  await setContainerLimits(context.cgroups, cgroups, config.resources ?? {});
  const readInRoot = (...files: string[]): Step[] => [step.targetRoot(), ...files.map(step.read), step.root('/')];
  const accounts = await shim.run([step.target(processes.init), ...readInRoot('/etc/passwd', '/etc/group')]);
  const [passwd = '', group = ''] = accounts.map((value) => decodeFileContent(value));
  const user = resolveUser(command.user, config.security ?? {}, { passwd, group });
  await shim.run(await setUpSteps(context, sandbox, container, user));
  await runCreateHooks(context, container, processes.init);
  // As under runc, the user is the image's, but a volume at /etc/passwd can give it a home.
  const [mounted] = await shim.run([
    ...restrictionSteps(container),
    step.leaveTarget(),
    step.tryUnmount(stagedMounts(container, containerPaths(context, id))),
    ...readInRoot('/etc/passwd'),
  ]);
  const home = findHome(user, decodeFileContent(mounted));
  const engineLabel = usesEngineAppArmor(!container.layers, config.security ?? {}) ? readAppArmorLabel(pid) : undefined;
  await runStartHooks(context, { ...container, engineLabel }, { init: processes.init, user });

  // This is stored first, because from here on the shim releases the barrier even if lxpod dies.
  const { startedAt = Date.now() } = container;
  const ready = await context.containers.update(id, { user, home, engineLabel, startedAt });
  await shim.run(releaseSteps(context, sandbox, { ...ready, processes, user, home }));
  await runPoststartHooks(context, container, processes.init);
}

async function prepareHost(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  shim: HelperProcess,
): Promise<void> {
  const paths = containerPaths(context, container.id);
  const { uid, gid } = toHostOwner(container.idMap, ROOT_OWNER);
  await makeTraversableDirectory(context.paths.run);
  await makeTraversableDirectory(dirname(paths.runDirectory));
  mkdirSync(paths.runDirectory, { mode: 0o700 });
  if (container.layers) createWritableLayer(container, paths);
  else await chown(paths.runDirectory, uid, gid);
  if (container.logPath) mkdirSync(dirname(container.logPath), { recursive: true });
  for (const { source } of container.config.mounts ?? []) {
    // A missing source is created, as in containerd. A hostPath with no type relies on that.
    if (typeof source === 'string' && !(await stat(source).catch(ignoring('ENOENT'))))
      await mkdir(source, { recursive: true });
  }
  const rootVolume = findRootMount(container.config);
  // The shim holds the lock, because it lives as long as the container, with or without the daemon.
  if (rootVolume) await lockRootVolume(shim, rootVolume);
  await context.cgroups.create(container.cgroups.outer, shim, [
    ...when(sandbox.config.idMap, step.userNamespace(getReadyPause(sandbox).pid)),
    ...layerSteps(container, paths),
    ...rootVolumeSteps(context, sandbox, container),
    // A user namespace may mount /proc only if an unmasked one is visible, and parts of the host's may be masked.
    ...when(isUnprivilegedSystem(container), step.mount('proc', join(paths.staging, 'proc'))),
  ]);
  await context.cgroups.delegate(container.cgroups.outer);
  await seedAnonymousVolumes(container, paths, { shim, tryProgram: context.spawner.tryProgram });
}

/** Mounts the container's root volume, if any, ID-mapped to the user namespace that the container joins. */
function rootVolumeSteps(context: Context, sandbox: SandboxRecord, container: ContainerRecord): Step[] {
  const mount = findRootMount(container.config);
  if (!mount) return [];
  const { user: pid } = resolveNamespaces(context.containers, sandbox, container);
  const options = { subPath: mount.subPath, nodev: true, idmap: pid !== undefined };
  const bind = step.bind(mount.source, containerPaths(context, container.id).systemRoot, options);
  return pid === undefined ? [bind] : [step.userNamespace(pid), bind];
}

/** Returns the shim's steps that give the container its streams and mounts. It stays in the namespaces of init. */
async function setUpSteps(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  user: User,
): Promise<Step[]> {
  const { config, command, confinement, idMap } = container;
  const paths = containerPaths(context, container.id);
  const mountOptions: MountOptions = {
    container,
    paths,
    sandbox: sandbox.config,
    sandboxDirectory: context.sandboxes.directoryOf(sandbox.id),
    requestedDevices: await resolveDeviceNodes(container, user),
    hostDevices: config.security?.privileged && !idMap ? await listHostDevices(command) : [],
  };
  const terminal = config.tty || command.boots;
  // A score that the host's root writes is also the lowest that the container may set, and Docker starts nothing unless it
  // may set 0. So where an annotation or a profile can allow nesting, init raises its own score from 0.
  const { oomScoreAdj = 0 } = config.resources ?? {};
  const mayNest =
    isUnprivilegedSystem(container) &&
    (container.engineDevices || sandbox.config.annotations?.[NESTING_ANNOTATION] === 'true');

  return [
    // On the host.
    step.tryWrite('oom_score_adj', mayNest ? Math.min(oomScoreAdj, 0) : oomScoreAdj),
    step.tryWrite('/proc/self/oom_score_adj', INFRA_OOM_SCORE_ADJ),
    ...when(isUnprivilegedSystem(container), step.targetUserNamespace()),
    ...logSteps(container),
    ...deviceStagingSteps(mountOptions),

    // In the container's namespaces, with the host's privileges.
    step.enterTarget(),
    step.connectToInit(),
    ...when(mayNest, step.inInit([step.tryWrite('/proc/self/oom_score_adj', oomScoreAdj)])),
    ...appArmorSteps(confinement).map((each) => step.inInit([each])),
    step.owner(toHostOwner(idMap, ROOT_OWNER)),
    ...when(!container.layers, step.hostname(getHostname(sandbox.config))),
    step.streams({ terminal, console: terminal, stdin: config.stdin }, streamOwner(idMap, user, terminal)),
    ...mountSteps(mountOptions),
  ];
}

/** Returns the shim's steps that release the start barrier, and then serve the command's streams. */
function releaseSteps(context: Context, sandbox: SandboxRecord, container: RunningContainer): Step[] {
  const { config, command, confinement, idMap, user, home } = container;
  const entersUserNamespace = container.layers && idMap;
  return [
    step.cgroups(context.cgroups.joinPaths(pauseCgroup(sandbox.cgroup))),
    step.sendStreams(),
    step.listen(containerPaths(context, container.id).shimSocket),
    step.inInit([
      // Unsharing from inside the user namespace locks every mount, so the container can't undo them.
      ...when(entersUserNamespace, step.enterUserNamespace(), step.unshare('mnt')),
      // A system's init gets no controlling terminal, so that one of its services can take the console.
      step.useStreams({ terminal: config.tty && !command.boots, stdin: config.stdin }),
      step.chdir(command.workingDir),
      ...confinementSteps(confinement, user),
      step.exec(command.argv, withDefaultEnv(command.env, 'HOME', home)),
    ]),
    step.runShim({ 'stdin-once': config.stdinOnce }),
  ];
}

/** Kills a container whose start has failed, and records the exit as a `StartError`. */
export async function failStart(context: Context, id: string, failure: StartFailure): Promise<void> {
  await context.cgroups.kill(context.containers.get(id).cgroups.outer).catch(context.onWarning);
  const { staging, runDirectory, shimSocket } = containerPaths(context, id);
  // The socket shows that the barrier was released. Only after the kill is it certain that this can't happen any more.
  const interrupted = failure.interrupted && !existsSync(shimSocket);
  for (const directory of [staging, runDirectory]) await removeTree(directory).catch(context.onWarning);
  context.containers.updateInMemory(id, { startedAt: undefined });
  const exit = { code: START_ERROR_EXIT_CODE, message: failure.message, interrupted, finishedAt: Date.now() };
  await recordExit(context, id, { ...exit, reason: 'StartError' });
}
