import { join } from 'node:path';
import type { Context } from '../context.ts';

/** The places that belong to one container. */
export interface Places {
  /** An OCI container's writable layer, and overlayfs's scratch space. */
  readonly upper: string;
  readonly work: string;
  /** Holds what is mounted on the host during a start. A running container needs none of it. */
  readonly staging: string;
  readonly oomCopy: string;
  /** On tmpfs, where a user namespace's root can reach it. */
  readonly shared: string;
  /** It exists once the gate has opened. */
  readonly relaySocket: string;
  /** For a start without the engine. On tmpfs, so that a full disk loses no exit code. */
  readonly lxcConfig: string;
  readonly lxcLog: string;
  readonly systemRoot: string;
  readonly ociRoot: string;
}

export function placesOf(context: Pick<Context, 'containers' | 'paths'>, id: string): Places {
  const directory = context.containers.directoryOf(id);
  const shared = join(context.paths.run, 'containers', id.slice(0, 16));
  return {
    upper: join(directory, 'upper'),
    work: join(directory, 'work'),
    staging: join(directory, 'staging'),
    oomCopy: join(directory, 'oom'),
    shared,
    relaySocket: join(shared, 'relay'),
    lxcConfig: join(shared, 'lxc.conf'),
    lxcLog: join(shared, 'lxc.log'),
    systemRoot: join(shared, 'root'),
    ociRoot: join(directory, 'staging/root'),
  };
}
