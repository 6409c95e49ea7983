import { resolve } from 'node:path';

export interface Paths {
  /** The directory for data that survives a reboot: images, records, volumes and logs. */
  readonly state: string;
  /** The directory for sockets and locks, on tmpfs. */
  readonly run: string;
}

export const DEFAULT_PATHS: Paths = { state: '/var/lib/lxpod', run: '/run/lxpod' };

export function pathsFromEnv(): Paths {
  return {
    state: resolve(process.env.LXPOD_STATE_DIR || DEFAULT_PATHS.state),
    run: resolve(process.env.LXPOD_RUN_DIR || DEFAULT_PATHS.run),
  };
}
