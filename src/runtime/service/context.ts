import { LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { isAlive } from '../../base/host/process.ts';
import type { CgroupDriver } from '../cgroups/paths.ts';
import type { CgroupTree } from '../cgroups/tree.ts';
import type { Network } from '../cni/types.ts';
import type { Engine } from '../engine/engine.ts';
import type { Instances } from '../engine/instances.ts';
import type { Images } from '../images.ts';
import type { RuntimeEvent, User } from '../runtime.ts';
import type { Spawner } from '../shim/spawner.ts';
import type { FeaturePolicy } from '../spec/engine-features.ts';
import type { ContainerProcesses, ContainerRecord, SandboxRecord } from '../store/records.ts';
import type { Store } from '../store/store.ts';

export interface RuntimeOptions extends FeaturePolicy {
  /** Names a set of Pods. Only one process can have a scope open, and it sees no Pods of other scopes. */
  readonly scope: string;
  readonly paths: Paths;
  readonly engine: Engine;
  readonly images: Images;
  readonly network: Network;
  /** The default is `systemd` if systemd runs the host, and otherwise `cgroupfs`. */
  readonly cgroupDriver?: CgroupDriver;
  /** Whether to resume a paused container at once. CRI has no such state, so kubelet would keep its Pod Ready. */
  readonly refusesPause?: boolean;
  /** Receives errors from background work, for which no caller is waiting. */
  readonly onWarning: (error: unknown) => void;
}

interface Supervision {
  /** Resolves once the container's exit is recorded. */
  readonly exited: Promise<void>;
  /** From now on, a system that reboots exits instead. The caller holds the container's lock. */
  readonly preventReboot: () => void;
}

/** The state of an open runtime. Every operation in this directory takes it as its first argument. */
export interface Context extends RuntimeOptions {
  readonly cgroupDriver: CgroupDriver;
  /** Each Pod's limit on processes and threads. */
  readonly podPids: number;
  readonly spawner: Spawner;
  /** The path of the library that makes the direct start. */
  readonly startLibrary: string;
  readonly cgroups: CgroupTree;
  readonly instances: Instances;
  readonly sandboxes: Store<SandboxRecord>;
  readonly containers: Store<ContainerRecord>;
  /** The running containers, by ID. */
  readonly supervised: Map<string, Supervision>;
  /** Aborted when the runtime closes. */
  readonly closing: AbortSignal;
  emit(event: RuntimeEvent): void;
}

/**
 * Returns the `createdAt` of a Pod's next sandbox or container. Kubelet and lxpod find the latest one by that time, so
 * it keeps increasing even when the clock is set back.
 */
export function nextCreationTime({ sandboxes, containers }: Context, podUid: string): number {
  const own = sandboxes.list().filter(({ config }) => config.uid === podUid);
  const inside = containers.list().filter(({ sandboxId }) => own.some(({ id }) => id === sandboxId));
  return Math.max(Date.now(), ...[...own, ...inside].map(({ createdAt }) => createdAt + 1));
}

export type RunningContainer = ContainerRecord & {
  readonly processes: ContainerProcesses;
  readonly user: User;
  readonly home: string;
};

export function getRunningContainer(context: Context, id: string): RunningContainer {
  const container = context.containers.get(id);
  const { state, processes, user, home } = container;
  if (state === 'running' && isAlive(processes?.init) && user && home) return { ...container, processes, user, home };
  throw new LxpodError(
    'wrong-state',
    `the container ${container.config.name} is ${container.rebooting ? 'rebooting' : 'not running'}`,
  );
}
