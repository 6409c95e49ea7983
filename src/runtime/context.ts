import type { Paths } from '../base/host/paths.ts';
import type { CgroupDriver } from './cgroups/placement.ts';
import type { CgroupTree } from './cgroups/tree.ts';
import type { Network } from './cni/types.ts';
import type { Engine } from './engine/engine.ts';
import type { Images } from './image/types.ts';
import type { Instances } from './instance/instances.ts';
import type { ContainerRecord, SandboxRecord } from './records.ts';
import type { Store } from './registry.ts';
import type { Spawner } from './shim/spawner.ts';
import type { RuntimeEvent } from './types.ts';

export interface RuntimeOptions {
  /** Names a set of Pods. One process has it open at a time, and sees no Pod of another scope. */
  readonly scope: string;
  readonly paths: Paths;
  readonly engine: Engine;
  readonly images: Images;
  readonly network: Network;
  /** Without it: systemd where systemd runs the machine. */
  readonly cgroupDriver?: CgroupDriver;
  /** The engine's profiles that every container gets. */
  readonly profiles?: readonly string[];
  /** What a Pod's annotations may ask for. The default is nothing. */
  readonly allow?: { readonly profiles?: readonly string[]; readonly nesting?: boolean };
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
