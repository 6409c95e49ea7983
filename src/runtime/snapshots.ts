// The runtime's operations for backups and snapshots. service/snapshots.ts implements them.
//
// They are a service beside `Runtime` and `Images` because they run where no `Runtime` can be open: in a command, while
// the daemon holds the scope's lock, and in a daemon that has found no engine yet. None of them changes a record.
import type { IdMap } from './config.ts';
import type { Container, RootInfo } from './runtime.ts';
import type { Pools, PoolVolume } from './volumes.ts';

export interface SnapshotService {
  readonly pods: PodFreezer;
  readonly volumes: VolumeSnapshots;
  readonly roots: RootCopies;
  /** Succeeds if the engine has no such profile. */
  deleteProfile(name: string): Promise<void>;
  /** Waits for the image that is being made of this instance, and deletes it unless it has an alias. */
  deleteUnfinishedImage(instance: string): Promise<void>;
  /** Returns `LXD` or `Incus`, for messages. */
  engineTitle(): string;
  /** Tells commands which engine has the daemon's volumes, since a host may run both. Throws while there is none. */
  publishEngine(): Promise<void>;
  /** Waits for the engine's work on this volume or instance. A copy continues after its client has been killed. */
  waitUntilIdle(name: string): Promise<void>;
  /** Measures the files of a volume or a kept root. Undefined on ZFS and LVM, where the host doesn't have them mounted. */
  measure(volume: PoolVolume): Promise<VolumeUsage | undefined>;
}

export interface VolumeUsage {
  readonly bytes: number;
  /** The pool's directory, from which this process can read the pool's free space. */
  readonly poolDirectory: string;
}

/** A container as its record on disk describes it. */
export interface RecordedContainer extends Pick<Container, 'id' | 'config' | 'instance' | 'root' | 'startedAt'> {
  readonly state: 'creating' | 'created' | 'starting' | 'running' | 'exited';
  /** The cgroup that holds its processes. */
  readonly cgroup: string;
}

export interface RecordedPods {
  /** Returns the cgroups that hold all processes of the Pod with this UID. */
  cgroupsOf(uid: string): string[];
  /** Returns the latest attempt of each of the Pod's containers. */
  containersOf(uid: string): RecordedContainer[];
}

/** These operations need no engine, and skip cgroups that are gone. */
interface PodFreezer {
  /** Reads the scope's records as they are now. */
  read(): Promise<RecordedPods>;
  /** Freezes every process in the cgroups, including those that start there later. */
  freeze(cgroups: readonly string[]): Promise<void>;
  thaw(cgroups: readonly string[]): Promise<void>;
  /** Sends SIGKILL without waiting. A frozen process dies when it is thawed, before it runs again. */
  kill(cgroups: readonly string[]): Promise<void>;
}

interface VolumeSnapshot {
  readonly name: string;
  /** Unknown for a snapshot that LXD 5.0's own client took. */
  readonly createdAt: string | undefined;
}

/** The engine's own snapshots of PVCs' volumes. */
export interface VolumeSnapshots extends Pick<Pools, 'place' | 'ensure' | 'remove'> {
  /** Returns a path through which this process can write the volume's files. It can't be stored or mounted. */
  open(volume: PoolVolume): Promise<string>;
  /** Lists the pools that can hold volumes. */
  usablePools(): Promise<string[]>;
  /** Throws `invalid`, with the reason, unless the pool is one of those. */
  checkPool(pool: string): Promise<unknown>;
  /** Whether a volume on the pool can't be given a size below what its files take. */
  mustFitFiles(pool: string): Promise<boolean>;
  /** Whether a snapshot is consistent even while the volume is being written to. */
  isAtomic(volume: PoolVolume): Promise<boolean>;
  takeSnapshot(volume: PoolVolume, name: string, signal: AbortSignal): Promise<void>;
  /** Stores the present time with a snapshot, which LXD 5.0 doesn't do by itself. */
  dateSnapshot(volume: PoolVolume, name: string): Promise<void>;
  listSnapshots(volume: PoolVolume): Promise<VolumeSnapshot[]>;
  /** Returns a path through which this process can read a snapshot's files, until `closeSnapshot`. */
  openSnapshot(volume: PoolVolume, name: string): Promise<string>;
  /** Succeeds if none of the volume's snapshots is open. */
  closeSnapshot(volume: PoolVolume): Promise<void>;
  /**
   * Does what can be done while the volume is in use, which may open the snapshot, and returns a function that rolls back.
   * Nothing may write to the volume while that runs. btrfs replaces the volume, so its users must mount it again.
   */
  prepareRollBack(volume: PoolVolume, name: string): Promise<() => Promise<void>>;
  /** Succeeds if the snapshot is gone. */
  deleteSnapshot(volume: PoolVolume, name: string): Promise<void>;
}

interface CopyRootOptions {
  /** The instance to copy. Freeze its container first if the copy must be consistent. */
  readonly source: string;
  readonly name: string;
  /** Puts the copy on a pool whose files the host can read, instead of on the source's, where it may be instant. */
  readonly readable?: boolean;
  /** Makes the copy a snapshot, which `listSnapshots` returns with this key. */
  readonly snapshotKey?: string;
  readonly signal: AbortSignal;
}

export interface RootFiles {
  readonly directory: string;
  /** How the owners on disk are shifted from those that the container sees. */
  readonly idMap: IdMap;
  /** cloud-init's meta-data. It must be restored with the files, or cloud-init runs again. */
  readonly metaData: string;
}

export interface ImportRootOptions extends Pick<RootFiles, 'metaData'>, Pick<RootInfo, 'image' | 'size'> {
  readonly name: string;
  readonly pool: string;
  readonly signal: AbortSignal;
  /** Called with the names of the instances that are about to be created, so that a failure can be cleaned up. */
  readonly beforeCreate: (instances: string[]) => Promise<void>;
  /** Writes the root's files to an empty directory, with the owners that the container sees. */
  readonly writeFiles: (directory: string) => Promise<void>;
}

/** Has one attempt of a system container start from a root copy instead of from its image. It is stored as it is. */
export interface Seed {
  readonly namespace: string;
  readonly pod: string;
  /** The Pod's UID. */
  readonly uid: string;
  readonly container: string;
  readonly attempt: number;
  /** The root copy. */
  readonly instance: string;
}

/**
 * Copies of system containers' roots. Each is a stopped instance of its own. The engine's snapshots wouldn't do: they
 * are deleted with the container's instance, and ZFS can roll back only to the latest.
 */
export interface RootCopies {
  /** Returns a new name for a copy, or for the kept root of the given container. */
  newName(owner?: { readonly pod: string; readonly container: string }): string;
  copy(options: CopyRootOptions): Promise<void>;
  isReadable(name: string): Promise<boolean>;
  /** Says where the files of a readable copy are. */
  files(name: string): Promise<RootFiles>;
  listSnapshots(): Promise<{ instance: string; key: string; createdAt: number }[]>;
  /** Deletes a copy, or a kept root that was made here. Succeeds if it is gone, or belongs to another lxpod. */
  delete(name: string): Promise<void>;

  /** Describes a kept root. Throws `not-found` if its instance is gone. */
  inspectKept(name: string): Promise<RootInfo>;
  /** Copies a snapshot to a new kept root, with the pool, quota and image name of `replaces`, if that still exists. */
  copyAsKept(options: Pick<CopyRootOptions, 'source' | 'name' | 'signal'> & { replaces: string }): Promise<void>;
  /** Returns `previous` if this host has such a pool, and otherwise the pool that a Pod with these profiles gets. */
  choosePool(hints: { previous?: string; profiles: readonly string[] }): Promise<string>;
  /** Creates a kept root from a backup's files. */
  importKept(options: ImportRootOptions): Promise<void>;
  /** Deletes a kept root that has been replaced, and kills the container that runs in it. */
  deleteReplaced(name: string): Promise<void>;

  listSeeds(): Promise<Seed[]>;
  /** Stores a seed, and returns the one that it replaces. */
  saveSeed(seed: Seed): Promise<Seed | undefined>;
  /** Deletes a seed and its root copy. */
  deleteSeed(seed: Seed): Promise<void>;
}
