// What a caller asks the runtime for. These follow CRI's messages, and are stored as they are in the runtime's records.
import { posix } from 'node:path';

export type Labels = Readonly<Record<string, string>>;

/** Whose namespace a container joins. `target` names another container of the Pod. */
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

/** A limit that is left out is no limit. In an update, it stays as it is. */
export interface Resources {
  readonly cpuPeriod?: number;
  /** Microseconds in each period; -1 lifts the limit. */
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
  /** Containers' `logPath` is relative to it. */
  readonly logDirectory?: string;
  /** Without it, containers get the host's `resolv.conf`. */
  readonly dns?: DnsConfig;
  readonly ports?: readonly PortMapping[];
  /** A cgroup path; with the systemd driver, it ends in a slice. Without it, the runtime chooses. */
  readonly cgroupParent?: string;
  /** Limits for all containers together. Kubelet sets its own on `cgroupParent` instead. */
  readonly limits?: Resources;
  readonly sysctls?: Readonly<Record<string, string>>;
  readonly hostNetwork?: boolean;
  readonly hostIpc?: boolean;
  /** `pod` makes a PID namespace for containers to share. */
  readonly pid?: 'container' | 'pod' | 'host';
  /** Puts the whole Pod in a user namespace, as `hostUsers: false` asks. */
  readonly idMap?: IdMap;
  /**
   * Says that no unprivileged system container is expected, so the network needs no user namespace. One that comes all
   * the same has no rights over the network.
   */
  readonly noSystemContainers?: boolean;
  /** Whether the Pod may have privileged containers. */
  readonly privileged?: boolean;
}

export interface Mount {
  /** A path on the host, or an OCI image that is mounted read-only. */
  readonly source: string | { readonly image: string };
  /** Mounts only this path of the source, which can't lead out of it. A missing folder is made. */
  readonly subPath?: string;
  readonly target: string;
  readonly readOnly?: boolean;
  /** Makes the mounts below the source read-only too. */
  readonly recursiveReadOnly?: boolean;
  readonly propagation?: 'private' | 'host-to-container' | 'bidirectional';
  /** Shows the source's owners through the Pod's `idMap`. */
  readonly idMapped?: boolean;
}

/** lxpod's own directory in a root volume. The container can't see it. */
export const ROOT_METADATA_DIRECTORY = '.lxpod';

export function isAtRoot({ target }: Pick<Mount, 'target'>): boolean {
  return posix.resolve('/', target) === '/';
}

export interface Device {
  readonly source: string;
  readonly target: string;
  /** Some of the letters `rwm`. */
  readonly permissions: string;
}

/** `localhost` is the path of a seccomp profile, or the name of a loaded AppArmor profile. */
export type SecurityProfile = 'unconfined' | 'default' | { readonly localhost: string };

export interface Security {
  /** A number or a name. Without it, the image decides. */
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
  /** Without these two, Kubernetes' default lists apply. */
  readonly maskedPaths?: readonly string[];
  readonly readOnlyPaths?: readonly string[];
  /** Unconfined unless it is set. */
  readonly seccomp?: SecurityProfile;
  /** The default profile unless it is set. */
  readonly appArmor?: SecurityProfile;
}

/** A full file is renamed to `logPath`, a dot and a rising number. */
export interface LogRotation {
  readonly maxBytes: number;
  /** The current one included. */
  readonly maxFiles: number;
  /** If true, the process that starts the container removes each file once it has read it. `maxFiles` counts when that has gone. */
  readonly keepsUnread?: boolean;
}

export interface ContainerConfig {
  readonly name: string;
  readonly attempt?: number;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  /** The name or ID of an image that is on this machine. */
  readonly image: string;
  /** The image's name as the user wrote it. */
  readonly imageName?: string;
  readonly command?: readonly string[];
  readonly args?: readonly string[];
  readonly workingDir?: string;
  /** Of two with one name, the later counts. */
  readonly env?: readonly { readonly name: string; readonly value: string }[];
  /** One whose target is `/` is a system container's root. */
  readonly mounts?: readonly Mount[];
  /** An instance that `keepRoot` has kept. The container runs in it, on the root that it has. */
  readonly rootInstance?: string;
  /** Whether a system container goes on with the root of its Pod's last one of this name. That root goes with the Pod. */
  readonly keepsRootForPod?: boolean;
  readonly devices?: readonly Device[];
  /** Where its output goes, in CRI's log format. Without it, output is dropped. */
  readonly logPath?: string;
  /** Without it, the caller rotates the log, with `reopenLog`. */
  readonly logRotation?: LogRotation;
  readonly stdin?: boolean;
  readonly stdinOnce?: boolean;
  readonly tty?: boolean;
  /** A name such as `SIGTERM`. Without it, the image decides. */
  readonly stopSignal?: string;
  readonly resources?: Resources;
  readonly security?: Security;
  /** Without it, the container follows its sandbox; one that boots an init gets its own. */
  readonly pid?: PidNamespace;
}
