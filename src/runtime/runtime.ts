import type { Duplex } from 'node:stream';
import type { InterfaceStats } from '../base/host/net-dev.ts';
import type { ExecOptions, Session, SessionOptions } from '../base/session.ts';
import type { InterfaceStatus } from '../kube/machinery/interfaces.ts';
import type { ContainerConfig, Resources, SandboxConfig } from './config.ts';
import type { DiskUsage, Images } from './images.ts';

/**
 * Runs sandboxes and containers. It is CRI's RuntimeService as a TypeScript interface, and the one seam between the code
 * that decides what runs and the code that runs it. lxpod's own kubelet calls it directly, and a real kubelet through the
 * CRI server. `openRuntime` in service/open.ts returns one, and each operation has a file in that directory.
 *
 * A Pod's life is `runSandbox`, then `createContainer` and `startContainer` for each container, and at the end
 * `stopContainer`, `stopSandbox` and `removeSandbox`. The runtime restarts no container: that is the kubelet's job. It
 * does boot a system again that asks for a reboot, and that container stays `running` throughout.
 *
 * These rules hold for every operation:
 *
 * - A runtime sees only the Pods of its scope. They keep running when it is closed or its process dies, and the next
 *   runtime that opens the scope finds them again.
 * - Stopping and removing are idempotent: they succeed for an unknown ID, and kill what is still running. Every other
 *   operation throws `not-found` for an unknown ID. An unambiguous prefix of an ID works as that ID.
 * - Operations may be called concurrently. Those that change the same sandbox or container run one after the other.
 * - The synchronous operations answer from memory, and never call the engine.
 * - Failures are `LxpodError`s, whose codes are quoted below. Times are milliseconds since the epoch.
 */
export interface Runtime {
  readonly images: Images;
  /** Kubelet must use the same driver. */
  readonly cgroupDriver: 'systemd' | 'cgroupfs';
  /** Checks whether the engine and the network are ready for Pods. It never throws. */
  status(): Promise<RuntimeStatus>;
  /** Calls `listener` after each change of state, until the returned function is called. */
  subscribe(listener: (event: RuntimeEvent) => void): () => void;
  /**
   * Starts to undo the changes that the engine's users make to the instances, also those made earlier. Each is reported
   * as a `notice`, so subscribe first.
   */
  watchEngine(): void;

  /**
   * Creates a Pod's cgroup and namespaces, and attaches its network. If it fails, it removes what it has created.
   * Throws `exists` if a sandbox with the same name, namespace, UID and attempt exists.
   */
  runSandbox(config: SandboxConfig): Promise<Sandbox>;
  /** Kills the sandbox's containers with no grace period, and releases its addresses. It can't be started again. */
  stopSandbox(id: string): Promise<void>;
  /** Removes the sandbox and its containers. A Pod's last sandbox takes the roots of `keepsRootForPod` with it. */
  removeSandbox(id: string): Promise<void>;
  getSandbox(id: string): Sandbox;
  /** Lists the sandboxes, except those for which `runSandbox` has not returned yet. */
  listSandboxes(): Sandbox[];
  sandboxStats(id: string): Promise<SandboxStats>;
  /** Changes the limits on all of the Pod's containers together. Throws `wrong-state` unless the sandbox is ready. */
  updateSandboxResources(id: string, limits: Resources): Promise<void>;
  /** Connects to a TCP port on the Pod's loopback, over IPv4 or IPv6. */
  portForward(sandboxId: string, port: number): Promise<Duplex>;

  /**
   * Creates a container without starting it. It pulls nothing, and throws `not-found` if the image is not on the host.
   * Throws `wrong-state` unless the sandbox is ready, and `exists` if that has a container with this name and attempt.
   */
  createContainer(sandboxId: string, config: ContainerConfig): Promise<Container>;
  /**
   * Starts a container, and resolves once its command runs. If that fails, the container has exited with the reason
   * `StartError`. A container starts only once: in any state but `created`, this throws `wrong-state`.
   */
  startContainer(id: string): Promise<void>;
  /**
   * Sends the stop signal, kills the container after the grace period, and resolves once its exit is recorded. A later
   * call with a shorter grace period takes effect at once.
   */
  stopContainer(id: string, graceSeconds: number): Promise<void>;
  /** Removes the container with its writable layer or its instance. Its log, a kept root and a root volume stay. */
  removeContainer(id: string): Promise<void>;
  getContainer(id: string): Container;
  /** Lists the containers, except those for which `createContainer` has not returned yet. */
  listContainers(): Container[];
  /** The size of the writable layer is from an earlier call, unless `fresh` is set. */
  containerStats(id: string, options?: { fresh?: boolean }): Promise<ContainerStats>;
  /** Changes the given limits, at once if the container is running. If the kernel refuses them, the old ones stay. */
  updateContainerResources(id: string, resources: Resources): Promise<void>;
  /** Opens the log file anew, after the caller has renamed it. Throws `wrong-state` unless the container is running. */
  reopenContainerLog(id: string): Promise<void>;
  /** Runs a command with a running container's user, environment and confinement. Throws if it can't start. */
  exec(id: string, options: ExecOptions): Promise<Session>;
  /** Connects to the streams of a running container's first process. Earlier output is only in the log. */
  attach(id: string, options: SessionOptions): Promise<Session>;

  /**
   * Makes a system container's `instance` root outlive it. It works in any state, and takes effect at once. A later
   * container runs on that root by naming `Container.instance` as its `rootInstance`. CRI has no such operation.
   */
  keepRoot(id: string): Promise<void>;
  /** Describes the existing root that a container would reuse. Returns undefined if it would need its image instead. */
  inspectRoot(config: Pick<ContainerConfig, 'mounts' | 'rootInstance'>): Promise<RootInfo | undefined>;

  /** Waits for the operations in progress, and releases the scope. A scope that has no Pods is removed from disk. */
  close(): Promise<void>;
}

/** A Pod's cgroup and the namespaces that its containers share. A pause process keeps those alive. */
export interface Sandbox {
  readonly id: string;
  readonly config: SandboxConfig;
  readonly createdAt: number;
  /** False once the sandbox is stopped, its pause process has died, or the host has rebooted. */
  readonly ready: boolean;
  /** The Pod's addresses, the primary one first. Empty on the host's network. */
  readonly ips: readonly string[];
  /** The network cards that its profiles give it. An `updated` event announces a change. */
  readonly cards?: readonly InterfaceStatus[];
}

export interface Exit {
  /** 128 plus the signal's number if a signal killed it, 128 for a `StartError`, and 255 if it is `Unknown`. */
  readonly code: number;
  readonly reason: 'Completed' | 'Error' | 'OOMKilled' | 'StartError' | 'Unknown';
  readonly message?: string;
  readonly finishedAt: number;
  /** Set on a `StartError` that lxpod or the host caused. The command never ran, so the container can be replaced. */
  readonly interrupted?: boolean;
}

export function wasInterrupted({ exit }: Pick<Container, 'exit'>): boolean {
  return exit?.interrupted === true;
}

export interface User {
  readonly uid: number;
  readonly gid: number;
  readonly groups: readonly number[];
}

/**
 * What holds a container's root file system. An OCI container has an overlay of `layers`, and a system container the root
 * of its own `instance`. Both are removed with the container. A `kept` instance and a `volume` at `/` outlive it.
 */
export type RootKind = 'layers' | 'instance' | 'kept' | 'volume';

/** The image that a root was filled from. */
export interface RootOrigin {
  /** The image's name as the Pod wrote it. */
  readonly image: string;
  readonly imageId: string;
}

export interface RootInfo extends RootOrigin {
  /** For a kept instance: its pool, and its quota in the engine's notation. */
  readonly pool?: string;
  readonly size?: string;
}

export interface Container {
  readonly id: string;
  readonly sandboxId: string;
  /** As it was passed to `createContainer`, but with the latest `resources`. */
  readonly config: ContainerConfig;
  /** The name of its instance in the engine. */
  readonly instance: string;
  readonly root: RootKind;
  /** Set if it reuses an existing root: the image that this root was filled from. `config.image` was then not used. */
  readonly rootImage?: string;
  readonly imageId: string;
  /** `repository@digest` if the image has a digest, and otherwise its ID. */
  readonly imageRef: string;
  /** The absolute path of its log. */
  readonly logPath?: string;
  readonly stopSignal: string;
  /** It becomes `exited` only once the log is complete. */
  readonly state: 'created' | 'running' | 'exited';
  readonly createdAt: number;
  readonly startedAt?: number;
  /** The user that it runs as, once it has started. */
  readonly user?: User;
  /** Set if it boots a system, and runs no command of its own. */
  readonly system?: true;
  /** Set once its system has asked for a reboot, or the engine's `restart` has. */
  readonly reboot?: RebootStatus;
  /** True while the engine's `pause` has frozen it. Its state stays `running`. */
  readonly paused?: boolean;
  /** Set if and only if it has exited. */
  readonly exit?: Exit;
}

export interface RebootStatus {
  readonly reboots: number;
  /** If true, the container has shut down for a reboot, and has no process yet. */
  readonly rebooting: boolean;
  readonly rebootedAt?: number;
}

/** `reboot-delayed` takes the place of `rebooting` if the system is in a reboot loop. */
type RebootEventType = 'rebooting' | 'reboot-delayed' | 'rebooted';

/** These follow from a command that a user gave to the engine. */
type EngineEventType = 'paused' | 'resumed' | 'notice';

export interface RuntimeEvent {
  readonly type: 'created' | 'started' | 'updated' | 'stopped' | 'deleted' | RebootEventType | EngineEventType;
  readonly sandboxId: string;
  /** Unset if the event is about the sandbox itself. */
  readonly containerId?: string;
  /** In a `notice`: what lxpod has done about the command, and what to use instead. */
  readonly notice?: string;
}

/** A cgroup's use of resources at one time. */
export interface Usage {
  readonly time: number;
  /** The cgroup's path. */
  readonly cgroup: string;
  readonly cpuNanoseconds: number;
  readonly userNanoseconds: number;
  readonly systemNanoseconds: number;
  /** The periods of its CPU limit in which it ran, those in which it reached the limit, and how long it then waited. */
  readonly throttling: { readonly periods: number; readonly throttledPeriods: number; readonly nanoseconds: number };
  readonly memory: {
    readonly usageBytes: number;
    readonly workingSetBytes: number;
    readonly rssBytes: number;
    readonly cacheBytes: number;
    readonly mappedFileBytes: number;
    readonly swapBytes: number;
    /** It is 0 where the kernel doesn't record it. */
    readonly peakBytes: number;
    readonly limitBytes?: number;
    readonly limitHits: number;
    readonly oomKills: number;
    readonly pageFaults: number;
    readonly majorPageFaults: number;
  };
  readonly io: readonly BlockIo[];
  /** Those of all its processes. Each takes a process ID. */
  readonly threads: number;
}

export interface BlockIo {
  /** The major and the minor number, such as `8:0`. */
  readonly device: string;
  readonly readBytes: number;
  readonly writtenBytes: number;
  readonly reads: number;
  readonly writes: number;
}

export interface ContainerStats {
  /** Set only while the container is running. */
  readonly usage?: Usage;
  readonly writableLayer: DiskUsage & { readonly time: number };
}

export interface SandboxStats {
  /** Set only while the sandbox is ready. */
  readonly usage?: Usage;
  readonly interfaces: readonly InterfaceStats[];
  /** The name of the Pod network's interface. */
  readonly defaultInterface: string;
}

/** Why Pods can't run. An error is unset if that part is ready. */
export interface RuntimeStatus {
  readonly engineError?: string;
  readonly networkError?: string;
}
