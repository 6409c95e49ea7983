import { join } from 'node:path';
import type { Command } from 'commander';

import { waitUntil } from '../../../base/concurrency.ts';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { withLock } from '../../../base/state/lock.ts';
import { printLine, printWarning } from '../../cli/messages.ts';
import { lockDaemon } from '../../daemon/daemon.ts';
import { findEngines } from '../reset/inventory.ts';
import { recoverStore, type RecoveryReport } from './recover.ts';

const EXAMPLES = `
The daemon must not be running. Pods keep running, and nothing is deleted.

Examples:
  sudo lxpod recover --dry-run
  sudo lxpod recover && sudo lxpod apply -f manifests/`;

export function register(program: Command): void {
  program
    .command('recover')
    .description(
      "Repair the API's store when it is missing, damaged or an older copy. It keeps the objects that can be read, " +
        "recreates Pods from their records, and recreates claims and PersistentVolumes from the engine's volumes.",
    )
    .option('--dry-run', 'only print what would be recovered')
    .addHelpText('after', EXAMPLES)
    .action(recover);
}

interface RecoverFlags {
  readonly dryRun?: boolean;
}

/** systemd restarts a failing daemon every second, and each one holds the lock until it has rejected the store. */
const LOCK_TIMEOUT_MS = 5000;

export async function recover({ dryRun = false }: RecoverFlags): Promise<void> {
  if (process.geteuid?.() !== 0) throw new LxpodError('failed', 'only root can recover', { hint: 'Run it with sudo.' });
  const paths = pathsFromEnv();
  const { running, down } = await findEngines();
  const [engine, ...others] = running;
  if (!engine) {
    const hint = 'The volumes are found through it. `lxpod doctor` says how to start one.';
    throw new LxpodError('unavailable', 'no engine is running', { hint });
  }
  for (const { title } of down) printWarning(`${title} is not running, so no volume is looked for in it`);
  // Holding the start lock and the daemon's lock keeps every command from starting a daemon meanwhile.
  await withLock(join(paths.run, 'start.lock'), {}, async () => {
    const attempt = (): ReturnType<typeof lockDaemon> => lockDaemon(paths);
    const lock = (await waitUntil(() => attempt().catch(ignoring('exists')), LOCK_TIMEOUT_MS)) ?? (await attempt());
    try {
      printReport(await recoverStore(paths, { engines: [engine, ...others], dryRun }), dryRun);
    } finally {
      await lock.close();
    }
  });
}

function printReport({ problem, salvaged, recovered, lost, warnings, keptAt }: RecoveryReport, dryRun: boolean): void {
  if (problem) printLine(`Found that ${problem}. ${salvaged} of its objects can be read.`);
  for (const name of recovered) printLine(`${name} recovered${dryRun ? ' (dry run)' : ''}`);
  for (const name of lost) printLine(`${name} lost`);
  for (const message of warnings) printWarning(message);
  if (!problem && recovered.length === 0) return printLine('There is nothing to recover.');
  if (keptAt) printLine(`The old file is kept as ${keptAt}.`);
  if (!dryRun) printLine('Now apply your manifests again. They find their claims, and take over the Pods that run.');
}
