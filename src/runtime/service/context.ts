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
  /** Names a set of Pods. One process has it open at a time, and sees no Pod of another scope. */
  readonly scope: string;
  readonly paths: Paths;
  readonly engine: Engine;
  readonly images: Images;
  readonly network: Network;
  /** Without it: systemd where systemd runs the machine. */
  readonly cgroupDriver?: CgroupDriver;
  /** Hears of failures in the background, which no caller is waiting for. */
  readonly onWarning: (error: unknown) => void;
}

/** What the runtime's operations work with. */
export interface Context extends RuntimeOptions {
  readonly cgroupDriver: CgroupDriver;
  /** How many processes and threads a Pod may have. */
  readonly podPids: number;
  readonly spawner: Spawner;
  readonly cgroups: CgroupTree;
  readonly instances: Instances;
  readonly sandboxes: Store<SandboxRecord>;
  readonly containers: Store<ContainerRecord>;
  /** For each running container, what resolves once its exit is recorded. */
  readonly exits: Map<string, Promise<void>>;
  /** Aborted when the runtime closes. */
  readonly closing: AbortSignal;
  emit(event: RuntimeEvent): void;
}

/**
 * The `createdAt` of a Pod's next sandbox or container. Kubelet and lxpod tell the latest by that time, so it keeps rising
 * when the clock is set back.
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
  throw new LxpodError('wrong-state', `the container ${container.config.name} is not running`);
}
