// The daemon that a command has started by itself.
import { readFileSync } from 'node:fs';
import { run } from './host.ts';

/** Stops the daemon by the PID in its lock file, and waits until it has released the lock. */
export function stopDaemon({ signal = 'SIGTERM', runDir = '/run/lxpod' } = {}) {
  const lock = `${runDir}/daemon.lock`;
  const pid = Number(readFileSync(lock, 'utf8'));
  if (!(pid > 1)) throw new Error(`${lock} names no process`);
  process.kill(pid, signal);
  run('flock', '--timeout=60', lock, 'true');
}
