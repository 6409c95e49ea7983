import { VERSION } from '../../base/version.ts';
import { type DaemonOptions, startDaemon } from './daemon.ts';

/** Runs the daemon until SIGTERM or SIGINT, and ends the process. Pods run on. */
export async function runDaemon(options: DaemonOptions): Promise<never> {
  const { name, socket, log } = options;
  // The handlers stay, so that a second signal doesn't cut the stop short.
  const signalled = new Promise<string>((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  process.on('uncaughtExceptionMonitor', (err) => log.fatal({ err }, 'the daemon has crashed; its Pods run on'));
  const daemon = await startDaemon(options);
  log.info({ socket, version: VERSION }, `${name} is serving`);
  log.info({ signal: await signalled }, 'stopping; Pods run on');
  await daemon.close();
  // A container that is within its grace period would keep the process up. The next daemon takes it over.
  process.exit(0);
}
