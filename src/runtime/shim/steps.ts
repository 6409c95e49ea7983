// The steps that the native helper can run. The helper decides nothing: a pause process, a start and an exec are each a
// list of these. The first word of a step is its name in the protocol, which running Pods' hooks rely on.
import { LxpodError } from '../../base/errors.ts';
import type { ProcessId } from '../../base/host/process.ts';

export type Step = readonly (string | number)[];

type NamespaceKind = 'mnt' | 'net' | 'ipc' | 'uts' | 'pid' | 'cgroup';

export interface Owner {
  readonly uid: number;
  readonly gid: number;
}

interface BindOptions {
  readonly subPath?: string;
  readonly ro?: boolean;
  readonly recursive?: boolean;
  /** Keeps root in the user namespace from undoing `ro` and `nodev`. */
  readonly lock?: boolean;
  readonly slave?: boolean;
  readonly shared?: boolean;
  /** Makes it an ID-mapped mount, with the chosen user namespace. `try-idmap` skips that if the file system can't. */
  readonly idmap?: boolean;
  readonly 'try-idmap'?: boolean;
  readonly nodev?: boolean;
  readonly nosuid?: boolean;
  readonly noexec?: boolean;
  /** No symbolic link in the mount is followed, so that the host can safely work there while containers change it. */
  readonly nosymfollow?: boolean;
}

export interface DeviceNode extends Owner {
  readonly path: string;
  /** The type and the permissions, as in `stat`. */
  readonly mode: number;
  readonly rdev: number;
}

interface StreamOptions {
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

/**
 * Builds steps. Some choose the root, the target process, the user namespace or the cgroups that later steps act on. A
 * path "in the root" can't lead out of it, whatever links it passes through.
 */
export const step = {
  /** Chooses the root. It starts as `/`, and follows each change of mount namespace. */
  root: (path: string): Step => ['root', path],
  /** Chooses the owner of the files that later steps create in the root. */
  owner: ({ uid, gid }: Owner): Step => ['owner', uid, gid],
  /** Replies with the content of a file in the root, in hexadecimal. A missing file counts as empty. */
  read: (path: string): Step => ['read', path],
  /** Locks a file in the root for the life of the process, and creates it if need be. Replies `taken` or `busy`. */
  lock: (path: string): Step => ['lock', path],
  directory: (path: string): Step => ['mkdir', path],
  symlink: (target: string, path: string): Step => ['symlink', target, path],
  /** Removes a file or a link in the root, if it is there. */
  unlink: (path: string): Step => ['unlink', path],
  chdir: (path: string): Step => ['chdir', path],
  /** Creates a device node in the root. An optional one is skipped if a file is already there. */
  device: (node: DeviceNode, options: { optional?: boolean } = {}): Step => {
    return ['device', node.path, node.mode, node.rdev, node.uid, node.gid, flags(options)];
  },
  /** For these two, a relative path starts in the target's directory in /proc. `tryWrite` ignores failure. */
  write: (path: string, value: string | number): Step => ['write', path, value],
  tryWrite: (path: string, value: string | number): Step => ['try-write', path, value],

  /** Chooses the process whose namespaces `enter` joins, and whose exit the shim waits for. Fails if it has exited. */
  target: ({ pid, startTicks }: ProcessId): Step => ['target', pid, startTicks],
  /** Chooses the target's root. */
  targetRoot: (): Step => ['root', 'root'],
  /** Sends a signal. Does nothing if the process has exited. */
  signal: ({ pid, startTicks }: ProcessId, signal: number): Step => ['signal', pid, startTicks, signal],
  enter: (...kinds: NamespaceKind[]): Step => ['enter', kinds.join(',')],
  /** Enters the target's mount, network, IPC and UTS namespaces until `leaveTarget`. Bind sources stay the host's. */
  enterTarget: (): Step => ['enter', 'mnt,net,ipc,uts,visit'],
  leaveTarget: (): Step => ['leave'],
  /** Chooses the target's user namespace, for ID-mapped mounts and for `enterUserNamespace` to join as root. */
  targetUserNamespace: (): Step => ['user-namespace', 'ns/user'],
  /** Chooses a user namespace by a bare PID. The caller must check afterwards that the PID wasn't reused. */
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
  /** Mounts an overlay. Without `dev`, its device nodes can't be opened. */
  overlay: (target: string, options: string, mountFlags: { dev?: boolean } = {}): Step => {
    return ['overlay', target, options, flags(mountFlags)];
  },
  /** Bind-mounts a path of the host in the root, recursively. */
  bind: (source: string, target: string, options: BindOptions = {}): Step => {
    return ['bind', source, options.subPath ?? '', target, flags(options)];
  },
  /** Bind-mounts an instance's root, ID-mapped so that root in the user namespace owns it. */
  bindRoot: (source: string, target: string): Step => ['bind-root', source, target],
  /** Verifies that these are the kernel's own, and keeps later mounts from hiding them from `mask` and `readOnly`. */
  pin: (paths: readonly ('/proc' | '/sys')[]): Step => ['pin', ...paths],
  /** These two skip paths that don't exist in the root. */
  mask: (paths: readonly string[]): Step => ['mask', ...paths],
  readOnly: (paths: readonly string[]): Step => ['read-only', ...paths],
  /** Keeps the mounts of this mount namespace from propagating to any other. They still receive. */
  stopSharing: (): Step => ['stop-sharing'],
  /** After `enterTarget`, makes a copy of the host's mounts the target's root, and moves its own root to `path` there. */
  pivotToHost: (path: string): Step => ['pivot-to-host', path],
  /** Undoes `pivotToHost`, which leaves the root's mount unshared. */
  pivotBack: (path: string, options: { shared?: boolean }): Step => ['pivot-back', path, flags(options)],
  unmount: (path: string): Step => ['unmount', path],
  /** Unmounts those of the paths that are mounted, and removes their mount points. */
  tryUnmount: (paths: readonly string[]): Step => ['try-unmount', ...paths],

  /** Chooses the cgroups that the next `detach`, `runShim` or `supervise` forks into. */
  cgroups: (entries: readonly string[]): Step => ['cgroups', ...entries],
  /** Continues in a child that outlives lxpod, and replies with its PID. `pid` makes it PID 1 of a new namespace. */
  detach: (options: { pid?: boolean }): Step => ['detach', flags(options)],
  /** Has the kernel kill this process when its parent, which has this PID, dies. */
  dieWithParent: (pid: number): Step => ['die-with-parent', pid],
  /** Drops all privileges and open files, and sleeps until it is killed. */
  pause: (uid?: number): Step => ['pause', uid ?? ''],

  streams: (options: StreamOptions, { uid, gid }: Owner): Step => ['streams', flags(options), uid, gid],
  /** With neither a terminal nor `stdin`, the input is the root's /dev/null. */
  useStreams: (options: StreamOptions): Step => ['use-streams', flags(options)],
  /** Connects to the target, which is lxpod's init waiting at the start barrier. */
  connectToInit: (): Step => ['connect-init'],
  /** Has lxpod's init run these steps. */
  inInit: (steps: readonly Step[]): Step => ['in-init', ...encodeSteps(steps)],
  sendStreams: (): Step => ['send-streams'],
  log: (path: string): Step => ['log', path],
  mirrorLog: (path: string): Step => ['mirror-log', path],
  /** Has the shim rotate the log. While `reader` is running, rotated files are left for it to delete. */
  rotateLog: (limits: { maxBytes: number; maxFiles: number }, reader?: ProcessId): Step => {
    return ['rotate-log', limits.maxBytes, limits.maxFiles, ...(reader ? [reader.pid, reader.startTicks] : [])];
  },
  /** Has the rotation go on from the files with these numbers. */
  resumeRotation: (oldest: number, newest: number): Step => ['resume-rotation', oldest, newest],
  listen: (socket: string): Step => ['listen', socket],
  /** Detaches, and serves the streams and the socket until the target exits. */
  runShim: (options: { 'stdin-once'?: boolean }): Step => ['shim', flags(options)],
  /** Runs the remaining steps in a child, serves its streams on the helper's own, and replies with its exit code. */
  supervise: (): Step => ['supervise'],
  /**
   * Runs the remaining steps in a child with this input. Replies with its exit code and its outputs, as `read` does.
   */
  capture: (input: string): Step => ['capture', input],
  /** Connects the helper's own input and output to a TCP port on loopback. */
  connect: (port: number): Step => ['connect', port],

  boundCapabilities: (mask: number): Step => ['bound-capabilities', mask],
  user: ({ uid, gid }: Owner, groups: readonly number[]): Step => ['user', uid, gid, ...groups],
  capabilities: (mask: number, ambient: number): Step => ['capabilities', mask, ambient],
  noNewPrivileges: (): Step => ['no-new-privileges'],
  /** Adds a filter to those that `exec` loads, in order. */
  seccomp: (filter: { flags: number; code: readonly number[] }): Step => ['seccomp', filter.flags, ...filter.code],
  /** Has `exec` run this file, so that the command's first word is only its name. */
  program: (path: string): Step => ['program', path],
  /** Resets the signals, the umask and the open files, then loads the filters, and runs the command. */
  exec: (command: readonly string[], env: readonly string[]): Step => ['exec', env.length, ...env, ...command],
};

/** Decodes the content that `read` or `capture` has replied with. */
export function decodeFileContent(value = ''): string {
  return Buffer.from(value, 'hex').toString();
}

/** Encodes steps for the helper: each is the number of its words, followed by those words. */
export function encodeSteps(steps: readonly Step[]): string[] {
  const words = steps.flatMap((each) => [each.length, ...each]).map(String);
  if (words.some((word) => word.includes('\0'))) {
    throw new LxpodError('invalid', 'a command, variable or path holds a NUL character, which Linux cannot pass on');
  }
  return words;
}

/** Returns the steps if the condition holds, and otherwise none. */
export function when(condition: unknown, ...steps: Step[]): Step[] {
  return condition ? steps : [];
}
