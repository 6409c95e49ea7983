import { join } from 'node:path';
import type { Paths } from '../../base/host/paths.ts';
import type { ContainerRecord } from './records.ts';
import { Store } from './store.ts';

/** The places that belong to one container. */
export interface ContainerPaths {
  /** An OCI container's writable layer, and overlayfs's scratch space. */
  readonly upper: string;
  readonly work: string;
  /** Holds what is mounted on the host during a start. A running container needs none of it. */
  readonly staging: string;
  readonly oomCopy: string;
  /** On tmpfs, where a user namespace's root can reach it. */
  readonly runDirectory: string;
  /** It exists once the gate has opened. */
  readonly shimSocket: string;
  /** For a start without the engine. On tmpfs, so that a full disk loses no exit code. */
  readonly lxcConfig: string;
  readonly lxcLog: string;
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
    staging: join(directory, 'staging'),
    oomCopy: join(directory, 'oom'),
    runDirectory,
    shimSocket: join(runDirectory, 'relay'),
    lxcConfig: join(runDirectory, 'lxc.conf'),
    lxcLog: join(runDirectory, 'lxc.log'),
    systemRoot: join(runDirectory, 'root'),
    ociRoot: join(directory, 'staging/root'),
  };
}
