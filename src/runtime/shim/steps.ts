// The steps that the native program can take. It decides nothing: a holder, a start or an exec is a list of these.
import { LxpodError } from '../../base/errors.ts';
import type { ProcessId } from '../../base/host/process.ts';

export type Step = readonly (string | number)[];

export type NamespaceKind = 'mnt' | 'net' | 'ipc' | 'uts' | 'pid' | 'cgroup';

export interface Owner {
  readonly uid: number;
  readonly gid: number;
}

export interface BindOptions {
  readonly subPath?: string;
  readonly ro?: boolean;
  readonly recursive?: boolean;
  /** Keeps the root of the user namespace from undoing `ro` and `nodev`. */
  readonly lock?: boolean;
  readonly slave?: boolean;
  readonly shared?: boolean;
  /** Shows owners through the user namespace; `try-idmap` goes without where the file system can't. */
  readonly idmap?: boolean;
  readonly 'try-idmap'?: boolean;
  /** Device nodes in it don't open. */
  readonly nodev?: boolean;
  /** No link in it is followed, so a program on the host can work there while containers change it. */
  readonly nosymfollow?: boolean;
}

export interface DeviceNode extends Owner {
  readonly path: string;
  /** The type and the permissions, as in `stat`. */
  readonly mode: number;
  readonly rdev: number;
}

export interface StreamOptions {
  readonly stdin?: boolean;
  readonly terminal?: boolean;
  /** Makes the terminal `/dev/console` too. */
  readonly console?: boolean;
}

function flags(options: object): string {
  return Object.entries(options)
    .flatMap(([name, value]) => (value === true ? [name] : []))
    .join(',');
}

/** Paths that are marked "in the root" can't lead out of it, whatever links they pass through. */
export const step = {
  /** Chooses the root. It starts as `/`, and follows each change of mount namespace. */
  root: (path: string): Step => ['root', path],
  /** Chooses who owns the files that later steps make in the root. */
  owner: ({ uid, gid }: Owner): Step => ['owner', uid, gid],
  /** Replies with a file in the root as hexadecimal. A missing file counts as empty. */
  read: (path: string): Step => ['read', path],
  /** Locks a file in the root, which it makes if need be, for the life of the process. Replies `taken` or `busy`. */
  lock: (path: string): Step => ['lock', path],
  directory: (path: string): Step => ['folder', path],
  chdir: (path: string): Step => ['chdir', path],
  /** Makes a device node in the root. An optional one gives way to a file that is there. */
  device: (node: DeviceNode, options: { optional?: boolean } = {}): Step => {
    return ['device', node.path, node.mode, node.rdev, node.uid, node.gid, flags(options)];
  },
  /** For these two, a relative path starts in the target's folder in /proc. */
  write: (path: string, value: string | number): Step => ['write', path, value],
  tryWrite: (path: string, value: string | number): Step => ['try-write', path, value],

  /** Chooses the process whose namespaces `enter` joins, and whose end the relay waits for. Fails if it has ended. */
  target: ({ pid, startTicks }: ProcessId): Step => ['target', pid, startTicks],
  /** Chooses the target's root. */
  targetRoot: (): Step => ['root', 'root'],
  /** Does nothing if the process has ended. */
  signal: ({ pid, startTicks }: ProcessId, signal: number): Step => ['signal', pid, startTicks, signal],
  enter: (...kinds: NamespaceKind[]): Step => ['enter', kinds.join(',')],
  /** Enters the target's mounts, network, IPC and host name until `leave`. The sources of binds stay the host's. */
  enterTarget: (): Step => ['enter', 'mnt,net,ipc,uts,visit'],
  leaveTarget: (): Step => ['leave'],
  /** Chooses the user namespace that maps owners, and that `enterUserNamespace` joins as its root. */
  targetUserNamespace: (): Step => ['user-namespace', 'ns/user'],
  /** The same by a bare PID. The caller must check afterwards that the process still has it. */
  userNamespace: (pid: number): Step => ['user-namespace', `/proc/${pid}/ns/user`],
  enterUserNamespace: (): Step => ['enter-user-namespace'],
  newUserNamespace: (ownerUid: number): Step => ['new-user-namespace', ownerUid],
  unshare: (...kinds: NamespaceKind[]): Step => ['unshare', kinds.join(',')],
  hostname: (name: string): Step => ['hostname', name],
  loopback: (): Step => ['loopback'],

  /** Mounts a new file system in the root. */
  mount: (
    type: string,
    target: string,
    mountFlags: { ro?: boolean; dev?: boolean; exec?: boolean } = {},
    options: object = {},
  ): Step => {
    return ['mount', type, target, flags(mountFlags), ...Object.entries(options).flat().map(String)];
  },
  /** Device nodes in it don't open. */
  overlay: (target: string, options: string): Step => ['overlay', target, options],
  /** Mounts a path of the host in the root, with all the mounts below it. */
  bind: (source: string, target: string, options: BindOptions = {}): Step => {
    return ['bind', source, options.subPath ?? '', target, flags(options)];
  },
  /** Binds an instance's root so that the user namespace's root owns it. */
  bindRoot: (source: string, target: string): Step => ['bind-root', source, target],
  /** Checks that the kernel's own file systems are there. No mount may then cover them, and `mask` and `readOnly` find them. */
  pin: (paths: readonly ('/proc' | '/sys')[]): Step => ['pin', ...paths],
  /** These two pass over paths that the root lacks. */
  mask: (paths: readonly string[]): Step => ['mask', ...paths],
  readOnly: (paths: readonly string[]): Step => ['read-only', ...paths],
  unmount: (path: string): Step => ['unmount', path],
  /** Unmounts those that are mounted, and removes their mount points. */
  tryUnmount: (paths: readonly string[]): Step => ['try-unmount', ...paths],

  /** Chooses the cgroups that the next `detach`, `relay` or `supervise` forks into. */
  cgroups: (entries: readonly string[]): Step => ['cgroups', ...entries],
  /** Goes on in a child that outlives lxpod, and replies with its PID. `pid` makes it PID 1 of an empty world. */
  detach: (options: { pid?: boolean }): Step => ['detach', flags(options)],
  /** Gives up all rights and files, and sleeps until it is killed. */
  pause: (uid?: number): Step => ['hold', uid ?? ''],

  streams: (options: StreamOptions, { uid, gid }: Owner): Step => ['streams', flags(options), uid, gid],
  useStreams: (options: StreamOptions): Step => ['use-streams', flags(options)],
  /** Connects to the target's launcher. */
  connectToInit: (): Step => ['gate'],
  /** Has the launcher take these steps. */
  inInit: (steps: readonly Step[]): Step => ['launcher', ...encodeSteps(steps)],
  sendStreams: (): Step => ['send-streams'],
  log: (path: string): Step => ['log', path],
  /** Has the relay rotate the log. For as long as `reader` runs, old files are left for it to remove. */
  rotateLog: (limits: { maxBytes: number; maxFiles: number }, reader?: ProcessId): Step => {
    return ['rotate-log', limits.maxBytes, limits.maxFiles, ...(reader ? [reader.pid, reader.startTicks] : [])];
  },
  listen: (socket: string): Step => ['listen', socket],
  /** Detaches, and serves the streams and the socket until the target ends. */
  runShim: (options: { 'stdin-once'?: boolean }): Step => ['relay', flags(options)],
  /** Leaves the remaining steps to a child. Serves its streams on our own, and at last replies with its exit code. */
  supervise: (): Step => ['supervise'],
  /** Leaves the remaining steps to a child with this input. Replies with its exit code, and with its outputs as `read` does. */
  capture: (input: string): Step => ['capture', input],
  /** Joins our own input and output to a TCP port on loopback. */
  connect: (port: number): Step => ['connect', port],

  boundCapabilities: (mask: number): Step => ['bound-capabilities', mask],
  user: ({ uid, gid }: Owner, groups: readonly number[]): Step => ['user', uid, gid, ...groups],
  capabilities: (mask: number, ambient: number): Step => ['capabilities', mask, ambient],
  noNewPrivileges: (): Step => ['no-new-privileges'],
  /** Adds a filter to those that `exec` loads, in order. */
  seccomp: (filter: { flags: number; code: readonly number[] }): Step => ['seccomp', filter.flags, ...filter.code],
  /** Resets the signals, the umask and the open files, then loads the filters, and runs the command. */
  exec: (command: readonly string[], env: readonly string[]): Step => ['exec', env.length, ...env, ...command],
};

/** The text of a file that a step has replied with. */
export function decodeFileContent(value = ''): string {
  return Buffer.from(value, 'hex').toString();
}

/** Steps as the program reads them: the number of each one's words, then those words. */
export function encodeSteps(steps: readonly Step[]): string[] {
  const words = steps.flatMap((each) => [each.length, ...each]).map(String);
  if (words.some((word) => word.includes('\0'))) {
    throw new LxpodError('invalid', 'a command, variable or path holds a NUL character, which Linux cannot pass on');
  }
  return words;
}

/** The steps, if the condition holds. */
export function when(condition: unknown, ...steps: Step[]): Step[] {
  return condition ? steps : [];
}
