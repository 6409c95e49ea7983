// CRI's operations as a plain interface. All times are milliseconds since the epoch, and failures are LxpodErrors.
import type { Duplex } from 'node:stream';
import type { ExecOptions, Session, SessionOptions } from '../base/session.ts';
import type { ContainerConfig, Resources, SandboxConfig } from './config.ts';
import type { DiskUsage, Images } from './images.ts';

export interface Sandbox {
  readonly id: string;
  readonly config: SandboxConfig;
  readonly createdAt: number;
  /** False once it is stopped, its holder has died, or the machine has rebooted. */
  readonly ready: boolean;
  /** Empty on the host's network. */
  readonly ips: readonly string[];
}

export interface Exit {
  readonly code: number;
  readonly reason: 'Completed' | 'Error' | 'OOMKilled' | 'StartError' | 'Unknown';
  readonly message?: string;
  readonly finishedAt: number;
  /** Set on a `StartError` that is no fault of the container's. Its command never ran, and another may take its place. */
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
 * What a container's root is. An overlay of `layers` and an `instance` of its own go with it. A `kept` instance and a
 * `volume` outlive it.
 */
export type RootKind = 'layers' | 'instance' | 'kept' | 'volume';

/** The image that a root was filled from. */
export interface RootOrigin {
  /** As the Pod named it. */
  readonly image: string;
  readonly imageId: string;
}

export interface RootInfo extends RootOrigin {
  /** An instance's pool, and its quota in the engine's notation. */
  readonly pool?: string;
  readonly size?: string;
}

export interface Container {
  readonly id: string;
  readonly sandboxId: string;
  /** Its `resources` follow `updateResources`. */
  readonly config: ContainerConfig;
  /** The name under which the engine lists it. */
  readonly instance: string;
  readonly root: RootKind;
  /** Set if it went on with an earlier root. That came from the image of this name, and `config.image` was not used. */
  readonly rootImage?: string;
  readonly imageId: string;
  /** `repository@digest` where the image has one, else its ID. */
  readonly imageRef: string;
  /** The absolute path of its log. */
  readonly logPath?: string;
  readonly stopSignal: string;
  readonly state: 'created' | 'running' | 'exited';
  readonly createdAt: number;
  readonly startedAt?: number;
  /** Known once it has started. */
  readonly user?: User;
  /** Set if and only if it has exited. */
  readonly exit?: Exit;
}

export interface RuntimeEvent {
  readonly type: 'created' | 'started' | 'stopped' | 'deleted';
  readonly sandboxId: string;
  /** Left out when the event is the sandbox's own. */
  readonly containerId?: string;
}

export interface Usage {
  readonly time: number;
  readonly cpuNanoseconds: number;
  readonly memory: {
    readonly usageBytes: number;
    readonly workingSetBytes: number;
    readonly rssBytes: number;
    readonly swapBytes: number;
    readonly limitBytes?: number;
    readonly pageFaults: number;
    readonly majorPageFaults: number;
  };
  readonly processes: number;
}

export interface ContainerStats {
  /** Left out unless it is running. */
  readonly usage?: Usage;
  readonly writableLayer: DiskUsage & { readonly time: number };
}

export interface InterfaceStats {
  readonly name: string;
  readonly rxBytes: number;
  readonly rxErrors: number;
  readonly txBytes: number;
  readonly txErrors: number;
}

export interface SandboxStats {
  /** Left out unless it is ready. */
  readonly usage?: Usage;
  readonly interfaces: readonly InterfaceStats[];
}

/** Why Pods can't run. A part that is ready is left out. */
export interface RuntimeStatus {
  readonly engineError?: string;
  readonly networkError?: string;
}

/**
 * Stopping and removing succeed when there is nothing left to do, and force what still runs. Every other call throws
 * `not-found` for an unknown ID. An unambiguous prefix of an ID stands for it.
 */
export interface Runtime {
  readonly images: Images;
  readonly cgroupDriver: 'systemd' | 'cgroupfs';
  status(): Promise<RuntimeStatus>;
  /** Calls `listener` after each change, until the returned function is called. */
  subscribe(listener: (event: RuntimeEvent) => void): () => void;

  runSandbox(config: SandboxConfig): Promise<Sandbox>;
  /** Kills its containers and gives up its addresses. */
  stopSandbox(id: string): Promise<void>;
  removeSandbox(id: string): Promise<void>;
  getSandbox(id: string): Sandbox;
  listSandboxes(): Sandbox[];
  sandboxStats(id: string): Promise<SandboxStats>;
  updateSandboxResources(id: string, limits: Resources): Promise<void>;
  /** Connects to a TCP port on the Pod's loopback, IPv4 or IPv6. */
  portForward(sandboxId: string, port: number): Promise<Duplex>;

  createContainer(sandboxId: string, config: ContainerConfig): Promise<Container>;
  /** If it fails, the container has exited with the reason `StartError`. */
  startContainer(id: string): Promise<void>;
  /** Sends the stop signal, and kills after the grace period. A later call with less grace takes effect at once. */
  stopContainer(id: string, graceSeconds: number): Promise<void>;
  removeContainer(id: string): Promise<void>;
  getContainer(id: string): Container;
  /** A container counts as exited only once its log is complete. */
  listContainers(): Container[];
  /** Makes a container's `instance` root outlive it, at once and in any state. Later ones name it as `rootInstance`. */
  keepRoot(id: string): Promise<void>;
  /** Describes the root that such a container would go on with. Without one, its root comes from its image. */
  inspectRoot(config: Pick<ContainerConfig, 'mounts' | 'rootInstance'>): Promise<RootInfo | undefined>;
  containerStats(id: string): Promise<ContainerStats>;
  updateContainerResources(id: string, resources: Resources): Promise<void>;
  reopenContainerLog(id: string): Promise<void>;
  /** Throws if the command can't be started. */
  exec(id: string, options: ExecOptions): Promise<Session>;
  attach(id: string, options: SessionOptions): Promise<Session>;

  /** Lets go of the scope, whose Pods run on. A scope that has none leaves no trace. */
  close(): Promise<void>;
}
