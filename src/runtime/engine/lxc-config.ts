// The only place where liblxc's configuration is written. It asks for namespaces, a root and a cgroup, and for lxpod's
// init as the first process. Commands, variables and mounts never appear in it: the shim supplies them at the start
// barrier.
import { LxpodError } from '../../base/errors.ts';
import type { ContainerCgroups } from '../cgroups/paths.ts';
import { encodeSteps, step } from '../shim/steps.ts';
import { deviceAccess, type DeviceSpec } from './device-access.ts';
import { DEFAULT_PROJECT } from './discover.ts';
import { type Installation, instanceDirectoryName } from './installation.ts';

export const INIT_PATH = '/dev/.lxpod';

/** What liblxc must know to start a container. It is a small subset of an OCI runtime spec. */
export interface LxcSpec extends DeviceSpec {
  readonly name: string;
  readonly engine: Pick<Installation, 'kind' | 'hookProgram' | 'directory' | 'logDirectory' | 'hostPrefix' | 'project'>;
  /** The file that lets the engine start the instance once. See `permitHook`. */
  readonly permit: string;
  readonly helperPath: string;
  readonly engineAppArmor: boolean;
  readonly noNewPrivileges: boolean;
  /** Where an OCI container's overlay is mounted, or where a system container's root will be. */
  readonly root: string;
  /** Whether lxpod mounts a volume at `root`, in place of the instance's own root. */
  readonly rootOnVolume: boolean;
  /** For each namespace to join, the PID of a process in it. */
  readonly namespaces: Readonly<Partial<Record<'user' | 'net' | 'ipc' | 'uts' | 'pid', number>>>;
  readonly cgroupVersion: 1 | 2;
  readonly cgroups: ContainerCgroups;
  /** The OOM kill counter vanishes with the cgroup, so a stop hook copies `file` to `copy`. */
  readonly oomCounter?: { readonly file: string; readonly copy: string };
  readonly haltSignal?: number;
}

type Line = readonly [key: string, value: string | number];

/** Returns `raw.lxc`, which liblxc reads after the engine's own lines. A key with no value clears those. */
export function rawLxc(spec: LxcSpec): string {
  const { cgroups, namespaces, haltSignal } = spec;
  return format([
    permitHook(spec),
    ['lxc.log.level', 'info'],
    ['lxc.console.path', 'none'],
    // The shim has the console. Without a buffer, the engine's `console --show-log` fails, and doesn't show an empty log.
    ['lxc.console.buffer.size', ''],
    ['lxc.cgroup.dir.container', safeWord(cgroups.inner).slice(1)],
    ['lxc.cgroup.dir.monitor', safeWord(cgroups.monitor).slice(1)],
    ...Object.entries(namespaces).map(([kind, pid]): Line => [`lxc.namespace.share.${kind}`, pid]),
    ...(spec.system ? systemLines(spec) : ociLines(spec)),
    ...deviceLines(spec),
    ...initLines(spec, 'init'),
    ...linesIf(!spec.engineAppArmor, ['lxc.apparmor.profile', 'unconfined']),
    // This is for the engine's own exec, which copies only capabilities and the AppArmor label from the first process.
    ...linesIf(spec.noNewPrivileges && !spec.system, ['lxc.no_new_privs', 1]),
    ...linesIf(haltSignal, ['lxc.signal.halt', haltSignal ?? '']),
    ...stopHooks(spec),
  ]);
}

/** Returns the direct start's whole configuration: the lines that the engine would supply, and then `raw.lxc`. */
export function standaloneLxc(raw: string): string {
  const before = format([
    ['lxc.hook.version', 1],
    ['lxc.autodev', 1],
    ['lxc.pty.max', 1024],
    ['lxc.tty.max', 0],
    ['lxc.seccomp.allow_nesting', 1],
  ]);
  return before + raw.replace(PERMIT_HOOK, '');
}

/** Adds the hook that demands a permit, and the present post-stop hooks, to a `raw.lxc` that version 0.2.0 wrote. */
export function withPermitHook(raw: string, spec: Pick<LxcSpec, 'name' | 'engine' | 'permit'>): string {
  return PERMIT_HOOK.test(raw) ? raw : format([permitHook(spec)]) + raw + format(postStopHooks(spec));
}

/** Returns the `raw.lxc` of a kept instance that no container has. It can't start, but a copy of it can. */
export function releasedLxc(spec: Pick<LxcSpec, 'name' | 'engine'>): string {
  const advice = 'this is the root of a Pod, and would run without its volumes. Start the Pod, or start a copy.';
  return format([
    ['lxc.hook.pre-start', shell(`! ${isOriginal(spec)} || ${refuse(spec, advice)}`)],
    ...linesIf(
      spec.engine.kind === 'lxd',
      ['lxc.hook.stop', ''],
      ['lxc.hook.stop', shell(callHook(spec, 'stopns'))],
      ['lxc.hook.post-stop', ''],
      ['lxc.hook.post-stop', shell(callHook(spec, 'stop'))],
    ),
  ]);
}

/** Returns the lines that make a direct start log to `path`, as the engine sees it. They must come first. */
export function logLxc(path: string): string {
  return format([
    ['lxc.log.level', 'info'],
    ['lxc.log.file', safeWord(path)],
  ]);
}

/** Returns the `raw.lxc` of an instance that is started only so that its files can be read. It mounts only `/dev`. */
export function idleLxc(spec: Pick<LxcSpec, 'engine' | 'helperPath'>): string {
  const cleared = ['lxc.mount.auto', 'lxc.mount.entry', 'lxc.hook.mount'].map((key): Line => [key, '']);
  return format([...cleared, ['lxc.console.path', 'none'], ...initLines(spec, 'idle')]);
}

function initLines({ engine, helperPath }: Pick<LxcSpec, 'engine' | 'helperPath'>, role: string): Line[] {
  const entry = `${safeWord(engine.hostPrefix + helperPath)} ${INIT_PATH.slice(1)} none bind,ro,create=file 0 0`;
  return [
    ['lxc.mount.entry', entry],
    ['lxc.init.cmd', `${INIT_PATH} ${role}`],
  ];
}

function ociLines({ engine, root, privileged, engineDevices }: LxcSpec): Line[] {
  return [
    ['lxc.rootfs.path', `dir:${safeWord(engine.hostPrefix + root)}`],
    ['lxc.autodev.tmpfs.size', 64 << 20],
    ['lxc.mount.auto', ''],
    ['lxc.mount.auto', privileged ? 'proc:rw sys:rw cgroup:rw:force' : 'proc:rw sys:ro cgroup:ro:force'],
    ...linesIf(!engineDevices, ['lxc.mount.entry', ''], ['lxc.hook.mount', '']),
    ['lxc.cap.drop', ''],
    ['lxc.seccomp.profile', ''],
  ];
}

function systemLines(spec: LxcSpec): Line[] {
  const { privileged, namespaces } = spec;
  const root = systemRootLines(spec);
  if (privileged) return [...root, ['lxc.cap.drop', ''], ['lxc.seccomp.profile', '']];
  // Only the network's owner can mount sysfs. Otherwise the shim mounts /sys, and the system's init its cgroups.
  const hasSysfs = namespaces.user !== undefined;
  return [
    ...root,
    ['lxc.mount.auto', ''],
    ['lxc.mount.auto', hasSysfs ? 'proc:rw sys:mixed cgroup:mixed' : 'proc:rw'],
    // lxcfs's hook fails the start unless it finds this directory.
    ...linesIf(
      !hasSysfs,
      ['lxc.mount.entry', 'tmpfs sys tmpfs size=4k,create=dir 0 0'],
      ['lxc.mount.entry', 'tmpfs sys/devices/system/cpu tmpfs size=4k,create=dir 0 0'],
    ),
  ];
}

/** liblxc 6 ID-maps the root only for a user namespace that it creates. If it joins one, lxpod does that. */
function systemRootLines({ name, engine, helperPath, root, rootOnVolume, privileged, namespaces }: LxcSpec): Line[] {
  const path = engine.hostPrefix + root;
  const place: Line[] = [
    ['lxc.rootfs.options', ''],
    ['lxc.rootfs.path', `dir:${safeWord(path)}`],
  ];
  const createsUserNamespace = !privileged && namespaces.user === undefined;
  if (rootOnVolume) return [...place, ...linesIf(createsUserNamespace, ['lxc.rootfs.options', 'idmap=container'])];
  if (namespaces.user === undefined) return [];

  // The engine mounts the instance's volume only during the start, so the mapping needs a hook.
  const hook = (...steps: ReturnType<typeof step.root>[]): string =>
    [engine.hostPrefix + helperPath, 'hook', ...encodeSteps(steps)].map(safeWord).join(' ');
  const own = `${engine.directory}/containers/${instanceDirectoryName(engine, name)}/rootfs`;
  return [
    ['lxc.hook.pre-start', hook(step.userNamespace(namespaces.user), step.bindRoot(own, path))],
    ['lxc.hook.start-host', hook(step.unmount(path))],
    ...place,
  ];
}

function deviceLines(spec: LxcSpec): Line[] {
  const key = `lxc.${spec.cgroupVersion === 1 ? 'cgroup' : 'cgroup2'}.devices`;
  const { denied, allowed } = deviceAccess(spec);
  return [...denied.map((rule): Line => [`${key}.deny`, rule]), ...allowed.map((rule): Line => [`${key}.allow`, rule])];
}

// Hooks use only /bin/sh's built-in commands and /usr/bin/env, because NixOS has no other program at a known path. A
// copy of the instance inherits them, so they must not act on the original then.

const PERMIT_HOOK = /^lxc\.hook\.pre-start = .* read -r owner .*\n/m;
/** In tenths of a second. During the engine's own `restart`, the permit comes only when lxpod has seen the exit. */
const PERMIT_WAIT = 30;

/**
 * Returns the hook that refuses every start but lxpod's. Any other would have no volumes, and would join whichever
 * processes have the PIDs in `raw.lxc` by then. A permit holds the PID of the lxpod that gave it, and is emptied by use.
 */
function permitHook(spec: Pick<LxcSpec, 'name' | 'engine' | 'permit'>): Line {
  const permit = safeWord(spec.engine.hostPrefix + spec.permit);
  const script = [
    `${isOriginal(spec)} || ${refuse(spec, 'this is a copy of a container of a Pod. To make it your own, unset its raw.lxc.')}`,
    'waited=0',
    `until read -r owner <${permit} && [ -d "/proc/$owner" ]`,
    `do [ $((waited += 1)) -le ${PERMIT_WAIT} ] || ${refuse(spec, 'only lxpod can start this container, as its Pod says. See: lxpod describe pod')}`,
    '/usr/bin/env sleep 0.1',
    'done',
    `: >${permit}`,
  ];
  return ['lxc.hook.pre-start', shell(script.join('; '))];
}

function stopHooks(spec: LxcSpec): Line[] {
  const { engine, engineDevices, oomCounter } = spec;
  const copy = (from: string, to: string): string =>
    `${isOriginal(spec)} || exit 0; exec >${safeWord(to)}; ` +
    `[ ! -e ${safeWord(from)} ] || while read -r line; do echo "$line"; done <${from}`;
  return [
    // The engine's stop hook only removes devices.
    ['lxc.hook.stop', ''],
    ...linesIf(engineDevices, ['lxc.hook.stop', shell(callHook(spec, 'stopns'))]),
    ['lxc.hook.stop', shell(oomCounter ? copy(oomCounter.file, engine.hostPrefix + oomCounter.copy) : ':')],
    ...postStopHooks(spec),
  ];
}

function postStopHooks(spec: Pick<LxcSpec, 'engine'>): Line[] {
  return [
    // lxcfs has a post-stop hook that sleeps for half a second.
    ['lxc.hook.post-stop', ''],
    // A first process that reboots or dies of SIGHUP counts as exited. The first hook reports a stop to the engine, and
    // the second one fails, which keeps liblxc from restarting the container.
    ['lxc.hook.post-stop', shell(`export LXC_TARGET=stop; ${callHook(spec, 'stop')}`)],
    ['lxc.hook.post-stop', shell('[ "$LXC_TARGET" != reboot ]')],
  ];
}

/**
 * Returns a script that reports to the engine, under the instance's present name. After a refused start, which has no
 * `LXC_PID`, LXD 5.0 answers only when that start has ended, so the hook must not wait for the answer.
 */
function callHook({ engine }: Pick<LxcSpec, 'engine'>, hook: 'stopns' | 'stop'): string {
  const project = `case $LXC_NAME in *_*) project=\${LXC_NAME%_*};; *) project=${DEFAULT_PROJECT};; esac`;
  const call = `${safeWord(engine.hookProgram)} callhook ${safeWord(engine.directory)} "$project" "\${LXC_NAME##*_}" ${hook}`;
  if (engine.kind === 'incus') return `${project}; exec ${call}`;
  const afterRefusal = hook === 'stop' ? `; ${call} >/dev/null 2>&1 & /usr/bin/env sleep 0.3` : '';
  return `${project}; [ -z "$LXC_PID" ] || exec ${call}${afterRefusal}`;
}

function shell(script: string): string {
  return `/bin/sh -c '${script}'`;
}

function isOriginal({ name, engine }: Pick<LxcSpec, 'name' | 'engine'>): string {
  return `[ "$LXC_NAME" = ${safeWord(instanceDirectoryName(engine, name))} ]`;
}

/** The engine's client shows no hook's output. It points to `info --show-log`, so the reason goes into that log. */
function refuse({ engine }: Pick<LxcSpec, 'engine'>, reason: string): string {
  return `{ echo "lxpod refuses the start: ${reason}" >>${safeWord(engine.logDirectory)}/"$LXC_NAME"/lxc.log; exit 1; }`;
}

function linesIf(condition: unknown, ...lines: Line[]): Line[] {
  return condition ? lines : [];
}

/** Throws unless the text needs no quoting. liblxc splits some values at spaces and passes others to a shell. */
function safeWord(text: string): string {
  if (/^[\w./:@+=-]+$/.test(text)) return text;
  throw new LxpodError('invalid', `${JSON.stringify(text)} has characters that liblxc's configuration cannot hold`);
}

function format(lines: readonly Line[]): string {
  return lines.map(([key, value]) => `${key} = ${value}`.trimEnd().concat('\n')).join('');
}
