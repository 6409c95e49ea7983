// The records that the runtime stores, so their keys must not change. A record is written before the side effects that
// it names, so whatever a crash leaves behind can be found from it.
import { LxpodError } from '../../base/errors.ts';
import { isAlive, type ProcessId } from '../../base/host/process.ts';
import type { Card, CardState } from '../cards/types.ts';
import type { ContainerCgroups } from '../cgroups/paths.ts';
import type { Attachment, AttachResult } from '../cni/types.ts';
import { type ContainerConfig, type IdMap, isAtRoot, type SandboxConfig } from '../config.ts';
import type { EngineAddress } from '../engine/discover.ts';
import type { NewInstance } from '../engine/instance-api.ts';
import type { InstanceSettings } from '../engine/instance-settings.ts';
import type { Exit, RootKind, User } from '../runtime.ts';
import type { Confinement } from '../security/confinement.ts';

export const RECORD_FORMAT = 2;

interface BaseRecord {
  readonly id: string;
  readonly createdAt: number;
  /** The boot that it was created in. PIDs, mounts and cgroups mean nothing in another boot. */
  readonly bootId: string;
}

export type KeptRoot = { readonly container: string; readonly instance: string };

export interface SandboxRecord extends BaseRecord {
  /** `ended` has lost its pause process or is being stopped. `stopped` has released its network and cgroups. */
  readonly state: 'starting' | 'ready' | 'ended' | 'stopped';
  readonly config: SandboxConfig;
  readonly cgroup: string;
  /** The pause process. The key is stored, so it keeps this name. */
  readonly holder?: ProcessId;
  readonly attachment?: Attachment;
  readonly attached?: AttachResult;
  readonly cards?: readonly Card[];
  readonly cardState?: CardState;
  /** The instances that are kept for as long as the Pod has a sandbox. */
  readonly keptRoots?: readonly KeptRoot[];
}

/** The processes of a container that liblxc has started. */
export interface ContainerProcesses {
  readonly init: ProcessId;
  readonly monitor: ProcessId;
  /** The log to which liblxc's monitor writes how `init` exited. */
  readonly lxcLog: string;
}

/** What a container runs, with its image's defaults applied. */
export interface Command {
  readonly argv: readonly string[];
  /** Entries of the form `NAME=value`. */
  readonly env: readonly string[];
  readonly workingDir: string;
  /** `user` or `user:group`, each a name or a number; empty for root. */
  readonly user: string;
  /** If this is unset, the system's init gets whichever halt signal it handles. */
  readonly stopSignal?: string;
  /** Whether the command is a system image's own init. */
  readonly boots: boolean;
}

export type VolumeLayers = Readonly<Record<number, readonly string[]>>;

export interface ContainerRecord extends BaseRecord {
  /** A start stores only `starting`. Recovery finds out from the shim's socket whether the container is running. */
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
  /** If it reuses an existing root, the name of the image that this root was filled from. */
  readonly rootImage?: string;
  /** An OCI image's layers, the lowest first. Unset for a system container. */
  readonly layers?: readonly string[];
  /** The layers of each image that is mounted as a volume, by its index in `config.mounts`. */
  readonly volumeLayers: VolumeLayers;
  /** The paths at which it gets the volumes that its image declares. */
  readonly anonymousVolumes?: readonly string[];
  readonly command: Command;
  readonly confinement: Confinement;
  /** How its users map to the host's, if it has a user namespace. */
  readonly idMap?: IdMap;
  /** Whether it shares a PID namespace, in which case its other processes can outlive the first. */
  readonly sharesPids: boolean;
  /** Whether it must be started through the engine, because a profile gives it devices or settings. */
  readonly engineDevices?: boolean;
  /** The instance's `raw.lxc`, if the container can be started without the engine. */
  readonly rawLxc?: string;
  /** An instance that is yet to be created. That happens in parallel with a direct start, which doesn't need it. */
  readonly dueInstance?: NewInstance;
  /** What its instance was given, by which changes through the engine are undone. */
  readonly instanceSettings?: InstanceSettings;
  /** Whether the engine has frozen it. Its cgroup is the authority on that. */
  readonly paused?: boolean;
  readonly processes?: ContainerProcesses;
  /** The AppArmor label that the engine gave it. */
  readonly engineLabel?: string;
  readonly user?: User;
  readonly home?: string;
  readonly startedAt?: number;
  /** How often its system has asked for a reboot, and how many of its last boots in a row were short. */
  readonly reboots?: number;
  readonly shortBoots?: number;
  /** Set from a system's request for a reboot until it runs again. The state stays `running`. */
  readonly rebooting?: boolean;
  readonly rebootedAt?: number;
  readonly exit?: Exit;
}

/** Returns a sandbox's pause process. Throws `wrong-state` unless the sandbox can take containers. */
export function getReadyPause(sandbox: SandboxRecord): ProcessId {
  if (sandbox.state === 'ready' && isAlive(sandbox.holder)) return sandbox.holder;
  throw new LxpodError('wrong-state', `the sandbox of the Pod ${sandbox.config.name} is not running`);
}

/** Whether liblxc starts it in a user namespace. An OCI container enters its Pod's only later, at the start barrier. */
export function isUnprivilegedSystem({ layers, config }: Pick<ContainerRecord, 'layers' | 'config'>): boolean {
  return !layers && !config.security?.privileged;
}

export function getRootKind({ layers, config, keptInstance }: ContainerRecord): RootKind {
  if (layers) return 'layers';
  if (config.mounts?.some(isAtRoot)) return 'volume';
  return keptInstance ? 'kept' : 'instance';
}
