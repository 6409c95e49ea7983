// The inputs of `Runtime`. They follow CRI's PodSandboxConfig and ContainerConfig. The runtime's records store them as
// they are, so their keys must not change.
import { posix } from 'node:path';

export type Labels = Readonly<Record<string, string>>;

/** The PID namespace that a container joins. `target` is the ID of another container of the Pod. */
export type PidNamespace = 'container' | 'pod' | 'host' | { readonly target: string };

export interface IdRange {
  readonly containerId: number;
  readonly hostId: number;
  readonly length: number;
}

export interface IdMap {
  readonly uids: readonly IdRange[];
  readonly gids: readonly IdRange[];
}

export interface PortMapping {
  readonly protocol: 'tcp' | 'udp' | 'sctp';
  readonly containerPort: number;
  readonly hostPort: number;
  readonly hostIp?: string;
}

export interface DnsConfig {
  readonly servers: readonly string[];
  readonly searches: readonly string[];
  readonly options: readonly string[];
}

/** A limit that is left out means no limit. In an update, it means that the limit stays as it is. */
export interface Resources {
  readonly cpuPeriod?: number;
  /** Microseconds of CPU time in each period. -1 removes the limit. */
  readonly cpuQuota?: number;
  readonly cpuShares?: number;
  readonly cpusetCpus?: string;
  readonly cpusetMems?: string;
  readonly memoryBytes?: number;
  /** Memory and swap together. */
  readonly memorySwapBytes?: number;
  /** Bytes for each page size, such as `2MB`. */
  readonly hugepages?: Readonly<Record<string, number>>;
  /** cgroup v2 files and their values. */
  readonly unified?: Readonly<Record<string, string>>;
  readonly oomScoreAdj?: number;
}

export interface SandboxConfig {
  readonly name: string;
  readonly namespace: string;
  readonly uid: string;
  readonly attempt?: number;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly runtimeHandler?: string;
  readonly hostname?: string;
  /** The directory that containers' `logPath` is relative to. */
  readonly logDirectory?: string;
  /** The default is the host's `resolv.conf`. */
  readonly dns?: DnsConfig;
  readonly ports?: readonly PortMapping[];
  /** A cgroup path, which ends in a slice under the systemd driver. If it is unset, the runtime chooses. */
  readonly cgroupParent?: string;
  /** Limits for all containers together. Kubelet sets its own on `cgroupParent` instead. */
  readonly limits?: Resources;
  readonly sysctls?: Readonly<Record<string, string>>;
  /** What the MAC addresses of the Pod's cards are derived from, beside its name. The default is the host's own seed. */
  readonly macSeed?: string;
  readonly hostNetwork?: boolean;
  readonly hostIpc?: boolean;
  /** `pod` creates a PID namespace that the containers share. */
  readonly pid?: 'container' | 'pod' | 'host';
  /** Puts the whole Pod in a user namespace, as `hostUsers: false` asks. */
  readonly idMap?: IdMap;
  /**
   * Promises that the Pod gets no unprivileged system container, so that its network needs no user namespace. If one is
   * created anyway, it can't configure the network.
   */
  readonly noSystemContainers?: boolean;
  /** Whether the Pod may have privileged containers. */
  readonly privileged?: boolean;
}

export interface Mount {
  /** A path on the host, or an OCI image that is mounted read-only. */
  readonly source: string | { readonly image: string };
  /** Mounts only this path within the source, which no link can lead out of. A missing directory is created. */
  readonly subPath?: string;
  readonly target: string;
  readonly readOnly?: boolean;
  /** Makes the mounts below the source read-only too. */
  readonly recursiveReadOnly?: boolean;
  readonly propagation?: 'private' | 'host-to-container' | 'bidirectional';
  /** Makes it an ID-mapped mount, with the Pod's `idMap`. */
  readonly idMapped?: boolean;
  /** Its files are meant to outlive the Pod, so no `VOLUME` of the image covers a part of it. */
  readonly persistent?: boolean;
  readonly flags?: MountFlags;
}

export interface MountFlags {
  readonly nosuid?: boolean;
  readonly nodev?: boolean;
  readonly noexec?: boolean;
}

/** A new, empty file system, such as a tmpfs. */
export interface FileSystem {
  readonly type: string;
  readonly target: string;
  readonly readOnly?: boolean;
  readonly flags: MountFlags;
  /** The file system's own options, such as `size`. */
  readonly options: Readonly<Record<string, string>>;
}

/** lxpod's own directory in a root volume. The container can't see it. */
export const ROOT_METADATA_DIRECTORY = '.lxpod';

export function isAtRoot({ target }: Pick<Mount, 'target'>): boolean {
  return posix.resolve('/', target) === '/';
}

/** Of the mounts or the devices at one path, keeps only the last. */
export function lastAtEachTarget<T extends { readonly target: string }>(items: readonly T[]): T[] {
  return [...new Map(items.map((item) => [posix.resolve('/', item.target), item])).values()];
}

/** Returns the deepest mount above a path. The path and the targets must be absolute and normalized. */
export function findMountAbove<T extends Pick<Mount, 'target'>>(mounts: readonly T[], path: string): T | undefined {
  const above = mounts.filter(({ target }) => path.startsWith(`${target}/`));
  return above.sort((a, b) => a.target.length - b.target.length).at(-1);
}

export interface Device {
  readonly source: string;
  readonly target: string;
  /** Any of the letters `rwm`, or `none`. */
  readonly permissions: string;
  /** The node to create, in place of a copy of `source`. Its default owner is the container's user. */
  readonly node?: { readonly mode: number; readonly rdev: number; readonly uid?: number; readonly gid?: number };
}

/** A program that runs at a point in a container's life, as the OCI runtime specification defines it. */
export interface Hook {
  readonly hookName: 'prestart' | 'createRuntime' | 'createContainer' | 'startContainer' | 'poststart' | 'poststop';
  readonly path: string;
  /** As for `execv`, the first is the program's name. */
  readonly args?: readonly string[];
  /** Entries of the form `NAME=value`. */
  readonly env?: readonly string[];
  /** In seconds. */
  readonly timeout?: number;
}

/** `localhost` is the path of a seccomp profile, or the name of a loaded AppArmor profile. */
export type SecurityProfile = 'unconfined' | 'default' | { readonly localhost: string };

export interface Security {
  /** A number or a name. The default is the image's user. */
  readonly user?: number | string;
  readonly group?: number;
  readonly supplementalGroups?: readonly number[];
  /** Leaves out the groups that the image's `/etc/group` gives the user. */
  readonly strictGroups?: boolean;
  /** Names with or without `CAP_`, or `ALL`. */
  readonly capabilities?: {
    readonly add?: readonly string[];
    readonly drop?: readonly string[];
    readonly ambient?: readonly string[];
  };
  readonly privileged?: boolean;
  readonly readOnlyRoot?: boolean;
  readonly noNewPrivileges?: boolean;
  /** These two default to Kubernetes' lists. */
  readonly maskedPaths?: readonly string[];
  readonly readOnlyPaths?: readonly string[];
  /** The default is `unconfined`. */
  readonly seccomp?: SecurityProfile;
  /** The default is `default`. */
  readonly appArmor?: SecurityProfile;
}

/** Rotation by the shim. A full file is renamed to `logPath` with a dot and an increasing number. */
export interface LogRotation {
  readonly maxBytes: number;
  /** This counts the current file too. */
  readonly maxFiles: number;
  /**
   * If true, the process that started the container deletes each rotated file after reading it. `maxFiles` applies only
   * once that process has exited.
   */
  readonly keepsUnread?: boolean;
}

export interface ContainerConfig {
  readonly name: string;
  readonly attempt?: number;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  /** The name or ID of an image that is on this host. */
  readonly image: string;
  /** The image's name as the user wrote it. */
  readonly imageName?: string;
  readonly command?: readonly string[];
  readonly args?: readonly string[];
  readonly workingDir?: string;
  /** If a name occurs twice, the later value wins. A value that isn't UTF-8 is as `toByteString` returns it. */
  readonly env?: readonly { readonly name: string; readonly value: string }[];
  /** A mount at `/` is a system container's root volume. */
  readonly mounts?: readonly Mount[];
  /** The name of an instance that `Runtime.keepRoot` has kept. The container runs in it, on its existing root. */
  readonly rootInstance?: string;
  /** If true, a system container reuses the root of the Pod's previous container of this name. */
  readonly keepsRootForPod?: boolean;
  readonly devices?: readonly Device[];
  /** Names such as `vendor.example/gpu=0`. The runtime adds what their CDI specs say to the other fields. */
  readonly cdiDevices?: readonly string[];
  readonly fileSystems?: readonly FileSystem[];
  readonly hooks?: readonly Hook[];
  /** The file that gets the container's output, in CRI's log format. If it is unset, output is discarded. */
  readonly logPath?: string;
  /** If this is unset, the caller rotates the log, with `Runtime.reopenContainerLog`. */
  readonly logRotation?: LogRotation;
  /** An absolute path at which the log appears too, if its directory exists. Only one rotated file is kept there. */
  readonly logMirrorPath?: string;
  readonly stdin?: boolean;
  readonly stdinOnce?: boolean;
  readonly tty?: boolean;
  /** A name such as `SIGTERM`. The default is the image's. */
  readonly stopSignal?: string;
  readonly resources?: Resources;
  readonly security?: Security;
  /** By default, an OCI container follows its sandbox's `pid`, and a system container gets its own namespace. */
  readonly pid?: PidNamespace;
}
