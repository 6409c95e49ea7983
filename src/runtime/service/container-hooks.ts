// Runs a container's OCI hooks where runc would. Each gets the container's state on its input. The state names a
// bundle, whose config.json tells where the hook finds the container's root.
//
// - `prestart`, `createRuntime`, `poststart` and `poststop` run on the host.
// - `createContainer` runs in the container's namespaces, with the host's files at `/`.
// - `startContainer` runs in the container, confined as its command.
import { chown, mkdir, realpath, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { withTimeout } from '../../base/concurrency.ts';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { bootId, type ProcessId } from '../../base/host/process.ts';
import type { Hook } from '../config.ts';
import type { User } from '../runtime.ts';
import { appArmorSteps, confinementSteps } from '../security/confinement.ts';
import { ROOT_OWNER, toHostOwner } from '../security/user-namespace.ts';
import { decodeFileContent, step, type Step, when } from '../shim/steps.ts';
import { containerPaths } from '../store/container-paths.ts';
import { type ContainerRecord, getReadyPause } from '../store/records.ts';
import { execConfinement } from './container-exec.ts';
import type { Context } from './context.ts';

/** Where the hooks of one name run. */
interface Site {
  readonly status: 'creating' | 'created' | 'running' | 'stopped';
  readonly init?: ProcessId;
  /** The container's root, as the hook sees it. The default is the bundle's `rootfs`. */
  readonly root?: string;
  /** The steps before the hook's process is forked, and those that this process takes. */
  readonly enter?: readonly Step[];
  readonly confine?: readonly Step[];
}

const OCI_VERSION = '1.2.0';
/** This is kubelet's limit for a whole start. */
const DEFAULT_TIMEOUT_SECONDS = 120;
const MAX_OUTPUT_CHARACTERS = 1000;

/** Runs the hooks that come after the container's mounts, and before its paths are masked or made read-only. */
export async function runCreateHooks(context: Context, container: ContainerRecord, init: ProcessId): Promise<void> {
  const onHost: Site = { status: 'creating', init, root: rootOf(init) };
  await runHooks(context, container, 'prestart', onHost);
  await runHooks(context, container, 'createRuntime', onHost);
  if (hooksNamed(container, 'createContainer').length === 0) return;

  const root = await realpath(join(await makeBundle(context, container), 'rootfs'));
  const inContainer = [step.target(init), step.enterTarget()];
  await context.spawner.runSteps([...inContainer, step.pivotToHost(root)]);
  const confine = when(container.idMap, step.enterUserNamespace());
  const enter = enterSteps(context, container, init);
  await runHooks(context, container, 'createContainer', { status: 'creating', init, root, enter, confine });
  await context.spawner.runSteps([...inContainer, step.pivotBack(root, { shared: !container.layers })]);
}

export async function runStartHooks(
  context: Context,
  container: ContainerRecord,
  { init, user }: { init: ProcessId; user: User },
): Promise<void> {
  if (hooksNamed(container, 'startContainer').length === 0) return;
  const confinement = execConfinement(container);
  await runHooks(context, container, 'startContainer', {
    status: 'created',
    init,
    enter: enterSteps(context, container, init, appArmorSteps(confinement)),
    confine: [...when(container.idMap, step.enterUserNamespace()), ...confinementSteps(confinement, user)],
  });
}

export function runPoststartHooks(context: Context, container: ContainerRecord, init: ProcessId): Promise<void> {
  return runHooks(context, container, 'poststart', { status: 'running', init, root: rootOf(init) });
}

/** Runs them for a container that was started in this boot. One that fails is a warning, and the others still run. */
export async function runPoststopHooks(context: Context, container: ContainerRecord): Promise<void> {
  if (!container.processes || container.bootId !== bootId()) return;
  for (const hook of hooksNamed(container, 'poststop'))
    await runHook(context, container, hook, { status: 'stopped' }).catch(context.onWarning);
}

function hooksNamed({ config }: ContainerRecord, name: Hook['hookName']): Hook[] {
  return config.hooks?.filter(({ hookName }) => hookName === name) ?? [];
}

function rootOf({ pid }: ProcessId): string {
  return `/proc/${pid}/root`;
}

function enterSteps(context: Context, container: ContainerRecord, init: ProcessId, onHost: Step[] = []): Step[] {
  // An OCI container's init enters the Pod's user namespace only when it is released.
  const inUserNamespace = container.layers ? getReadyPause(context.sandboxes.get(container.sandboxId)) : init;
  return [
    step.cgroups(context.cgroups.joinPaths(container.cgroups.inner)),
    ...when(container.idMap, step.target(inUserNamespace), step.targetUserNamespace()),
    step.target(init),
    ...onHost,
    step.enter('mnt', 'net', 'ipc', 'uts', 'pid'),
  ];
}

async function runHooks(
  context: Context,
  container: ContainerRecord,
  name: Hook['hookName'],
  site: Site,
): Promise<void> {
  for (const hook of hooksNamed(container, name)) await runHook(context, container, hook, site);
}

/** As under runc, a hook that sets no variables can still find the host's programs. */
async function runHook(context: Context, container: ContainerRecord, hook: Hook, site: Site): Promise<void> {
  const { hookName, path, args = [path], env = [`PATH=${process.env.PATH}`], timeout = DEFAULT_TIMEOUT_SECONDS } = hook;
  const failure = (what: string): Error => new LxpodError('failed', `the ${hookName} hook ${path} ${what}`);
  const state = JSON.stringify(await writeBundle(context, container, site));
  const { enter = [], confine = [] } = site;
  const steps = [...enter, step.capture(state), ...confine, step.program(path), step.exec(args, env)];
  const [status, ...outputs] = await withTimeout(1000 * timeout, context.closing, (signal) =>
    context.spawner.runSteps(steps, signal).catch((error: unknown) => {
      if (context.closing.aborted) throw new LxpodError('unavailable', `lxpod was stopped during a ${hookName} hook`);
      throw failure(signal.aborted ? `did not finish in ${timeout} s` : `failed: ${errorMessage(error)}`);
    }),
  );
  if (status === '0') return;
  const output = outputs.map(decodeFileContent).join('').trim().slice(-MAX_OUTPUT_CHARACTERS);
  throw failure(`exited with ${status}${output && `: ${output}`}`);
}

/** Creates the bundle's directories. They belong to the container's root user, as whom some hooks run. */
async function makeBundle(context: Context, { id, idMap }: ContainerRecord): Promise<string> {
  const { runDirectory } = containerPaths(context, id);
  const bundle = join(runDirectory, 'bundle');
  const { uid, gid } = toHostOwner(idMap, ROOT_OWNER);
  await mkdir(join(bundle, 'rootfs'), { recursive: true, mode: 0o700 });
  for (const directory of [runDirectory, bundle]) await chown(directory, uid, gid);
  return bundle;
}

/** Writes the part of an OCI runtime spec that hooks read, and returns the container's OCI state. */
async function writeBundle(context: Context, container: ContainerRecord, site: Site): Promise<object> {
  const { id, config, command, idMap } = container;
  const bundle = await makeBundle(context, container);
  const common = { ociVersion: OCI_VERSION, annotations: config.annotations };
  const spec = {
    ...common,
    root: { path: site.root ?? join(bundle, 'rootfs'), readonly: config.security?.readOnlyRoot },
    process: { args: command.argv, env: command.env, cwd: command.workingDir },
  };
  const file = join(bundle, 'config.json');
  const { uid, gid } = toHostOwner(idMap, ROOT_OWNER);
  await writeFile(file, JSON.stringify(spec), { mode: 0o600 });
  await chown(file, uid, gid);
  return { ...common, id, status: site.status, pid: site.init?.pid, bundle };
}
