// What the runtime keeps on disk. A record is written before the side effects that it names, so whatever a crash
// leaves behind can be found from it.
import { LxpodError } from '../../base/errors.ts';
import { isAlive, type ProcessId } from '../../base/host/process.ts';
import type { ContainerCgroups } from '../cgroups/paths.ts';
import type { Attachment, AttachResult } from '../cni/types.ts';
import { type ContainerConfig, type IdMap, isAtRoot, type SandboxConfig } from '../config.ts';
import type { EngineAddress } from '../engine/discover.ts';
import type { NewInstance } from '../engine/instance-api.ts';
import type { Exit, RootKind, User } from '../runtime.ts';
import type { Confinement } from '../security/confinement.ts';

export const RECORD_FORMAT = 2;

interface BaseRecord {
  readonly id: string;
  readonly createdAt: number;
  /** PIDs, mounts and cgroups mean nothing under another boot. */
  readonly bootId: string;
}

export interface SandboxRecord extends BaseRecord {
  /** `ended` has lost its holder or is being stopped; `stopped` has given everything back. */
  readonly state: 'starting' | 'ready' | 'ended' | 'stopped';
  readonly config: SandboxConfig;
  readonly cgroup: string;
  readonly holder?: ProcessId;
  readonly attachment?: Attachment;
  readonly attached?: AttachResult;
  /** The instances that are kept for as long as the Pod has a sandbox. */
  readonly keptRoots?: readonly { readonly container: string; readonly instance: string }[];
}

/** The processes of a container that liblxc has started. */
export interface ContainerProcesses {
  readonly init: ProcessId;
  readonly monitor: ProcessId;
  /** Where the monitor writes how `init` ended. */
  readonly lxcLog: string;
}

/** What a container runs, once its image has filled in what the caller left out. */
export interface Command {
  readonly argv: readonly string[];
  /** Entries of the form `NAME=value`. */
  readonly env: readonly string[];
  readonly workingDir: string;
  /** `user` or `user:group`, each a name or a number; empty for root. */
  readonly user: string;
  /** Without it, an init gets the signal that it listens for. */
  readonly stopSignal?: string;
  /** Whether it is a system image's own init. */
  readonly boots: boolean;
}

export interface ContainerRecord extends BaseRecord {
  /** `starting` lasts until the gate is about to open. */
  readonly state: 'creating' | 'created' | 'starting' | 'running' | 'exited';
  readonly sandboxId: string;
  readonly config: ContainerConfig;
  readonly engine: EngineAddress;
  readonly instance: string;
  /** Whether the instance outlives the container. */
  readonly keptInstance?: boolean;
  readonly cgroups: ContainerCgroups;
  readonly logPath?: string;
  readonly imageId: string;
  readonly imageRef: string;
  /** The name of the image that its root came from, if that had its files already. */
  readonly rootImage?: string;
  /** An OCI image's layers, the lowest first. A system container has none: its root is the instance's own, or a volume. */
  readonly layers?: readonly string[];
  /** The layers of each image that is mounted as a volume, by its place in `config.mounts`. */
  readonly volumeLayers: Readonly<Record<number, readonly string[]>>;
  readonly command: Command;
  readonly confinement: Confinement;
  /** How its users map to the host's, unless they are the host's. */
  readonly idMap?: IdMap;
  /** Whether it shares a PID namespace, so that its processes can outlive the first. */
  readonly sharesPids: boolean;
  /** Whether a profile has the engine give it devices. */
  readonly engineDevices?: boolean;
  /** The instance's `raw.lxc`, if the container can be started without the engine. */
  readonly rawLxc?: string;
  /** The instance that the engine has yet to make. It does so during a start that doesn't depend on it. */
  readonly dueInstance?: NewInstance;
  readonly processes?: ContainerProcesses;
  /** The AppArmor label that the engine gave it. */
  readonly engineLabel?: string;
  readonly user?: User;
  readonly home?: string;
  readonly startedAt?: number;
  readonly exit?: Exit;
}

/** The holder of a sandbox that can take containers. */
export function getReadyPause(sandbox: SandboxRecord): ProcessId {
  if (sandbox.state === 'ready' && isAlive(sandbox.holder)) return sandbox.holder;
  throw new LxpodError('wrong-state', `the sandbox of the Pod ${sandbox.config.name} is not running`);
}

/** Whether liblxc puts it in a user namespace. An OCI container enters its Pod's later, at the gate. */
export function isUnprivilegedSystem({ layers, config }: Pick<ContainerRecord, 'layers' | 'config'>): boolean {
  return !layers && !config.security?.privileged;
}

export function getRootKind({ layers, config, keptInstance }: ContainerRecord): RootKind {
  if (layers) return 'layers';
  if (config.mounts?.some(isAtRoot)) return 'volume';
  return keptInstance ? 'kept' : 'instance';
}
