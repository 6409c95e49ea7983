import { resolve } from 'node:path';

export interface Paths {
  /** Outlives a reboot: images, records, volumes and logs. */
  readonly state: string;
  /** On tmpfs: sockets and locks. */
  readonly run: string;
}

export function defaultPaths(): Paths {
  return {
    state: resolve(process.env.LXPOD_STATE_DIR || '/var/lib/lxpod'),
    run: resolve(process.env.LXPOD_RUN_DIR || '/run/lxpod'),
  };
}
