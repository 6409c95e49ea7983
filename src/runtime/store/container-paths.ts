import { join } from 'node:path';
import type { Paths } from '../../base/host/paths.ts';
import type { ContainerRecord } from './records.ts';
import type { Store } from './store.ts';

/** The files and directories that belong to one container. */
export interface ContainerPaths {
  /** An OCI container's writable layer, and overlayfs's scratch space. */
  readonly upper: string;
  readonly work: string;
  /** Holds the volumes that its image declares. */
  readonly volumes: string;
  /** Holds the mounts that a start makes on the host. A running container needs none of them. */
  readonly staging: string;
  readonly oomCopy: string;
  /** On tmpfs, where root in a user namespace can reach it. */
  readonly runDirectory: string;
  /** The shim's socket, which exists once the start barrier is released. Running shims use the file name `relay`. */
  readonly shimSocket: string;
  /** These two are for the direct start. They are on tmpfs, so that a full disk loses no exit code. */
  readonly lxcConfig: string;
  readonly lxcLog: string;
  /** Lets the engine start the instance once. */
  readonly startPermit: string;
  readonly systemRoot: string;
  readonly ociRoot: string;
}

export function containerPaths(
  context: { containers: Store<ContainerRecord>; paths: Paths },
  id: string,
): ContainerPaths {
  const directory = context.containers.directoryOf(id);
  const runDirectory = join(context.paths.run, 'containers', id.slice(0, 16));
  return {
    upper: join(directory, 'upper'),
    work: join(directory, 'work'),
    volumes: join(directory, 'volumes'),
    staging: join(directory, 'staging'),
    oomCopy: join(directory, 'oom'),
    runDirectory,
    shimSocket: join(runDirectory, 'relay'),
    lxcConfig: join(runDirectory, 'lxc.conf'),
    lxcLog: join(runDirectory, 'lxc.log'),
    startPermit: join(runDirectory, 'permit'),
    systemRoot: join(runDirectory, 'root'),
    ociRoot: join(directory, 'staging/root'),
  };
}
