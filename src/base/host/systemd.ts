import { existsSync } from 'node:fs';

/** Whether systemd runs this machine, as opposed to being merely installed. */
export function isSystemdRunning(): boolean {
  return existsSync('/run/systemd/system');
}
