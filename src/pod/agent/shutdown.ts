import { existsSync } from 'node:fs';
import { tryProgram } from '../../host/program.ts';

/** Tells a shutdown from a restart of the daemon, which get the same signal. */
export async function machineIsStopping(): Promise<boolean> {
  if (!existsSync('/run/systemd/system')) return false;
  const { stdout } = await tryProgram('systemctl', ['is-system-running']);
  return stdout.trim() === 'stopping';
}
