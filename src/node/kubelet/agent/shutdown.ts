import { isSystemdRunning } from '../../../base/host/process.ts';
import { tryProgram } from '../../../base/host/program.ts';

/** Tells a shutdown from a restart of the daemon, which get the same signal. */
export async function isHostShuttingDown(): Promise<boolean> {
  if (!isSystemdRunning()) return false;
  const { stdout } = await tryProgram('systemctl', ['is-system-running']);
  return stdout.trim() === 'stopping';
}
