import { createInterface } from 'node:readline';
import { type Command, Option } from 'commander';

import { LxpodError } from '../../../base/errors.ts';
import { type Paths, pathsFromEnv } from '../../../base/host/paths.ts';
import { Client } from '../../../client/client.ts';
import { apiSocket, unixTransport } from '../../../client/transport.ts';
import { PERSISTENT_VOLUMES } from '../../../kube/types/core.ts';
import { dataDirectory } from '../../../runtime/storage/pools.ts';
import { parseCountFlag } from '../../cli/flags.ts';
import { printLine, printNotice, printWarning } from '../../cli/messages.ts';
import { hasState } from './files.ts';
import { findEngines, type Inventory, takeInventory } from './inventory.ts';
import { reset } from './reset.ts';

const EXAMPLES = `
With neither --delete-volumes nor --keep-volumes, it asks if there are volumes,
kept roots or snapshots. Where no terminal can answer, it refuses and
changes nothing.

Examples:
  sudo lxpod reset --dry-run
  sudo lxpod reset
  sudo lxpod reset --keep-volumes`;

export function register(program: Command): void {
  program
    .command('reset')
    .description(
      'Stop the daemon, and remove all that lxpod has made on this machine: Pods, objects, images, its bridge, ' +
        'its firewall rules and its folders. lxpod itself stays installed.',
    )
    .addOption(
      new Option('--delete-volumes', "delete claims' volumes, kept roots and all snapshots, without asking").conflicts(
        'keepVolumes',
      ),
    )
    .option('--keep-volumes', 'leave them in the engine, without asking')
    .option('--grace-period <seconds>', 'how long containers get to stop', parseCountFlag, 10)
    .option('--without-engine', 'go on even if an engine is not running, and leave what is in it')
    .option('--dry-run', 'only say what would go')
    .addHelpText('after', EXAMPLES)
    .action(runReset);
}

export interface ResetFlags {
  readonly deleteVolumes?: boolean;
  readonly keepVolumes?: boolean;
  readonly gracePeriod: number;
  readonly withoutEngine?: boolean;
  readonly dryRun?: boolean;
}

const API_TIMEOUT_MS = 3000;

export async function runReset(flags: ResetFlags): Promise<void> {
  if (process.getuid?.() !== 0) throw new LxpodError('unavailable', 'a reset needs root', { hint: 'Use sudo.' });
  const paths = pathsFromEnv();
  const { running: engines, down } = await findEngines();
  const hasAllEngines = engines.length > 0 && down.length === 0;
  const absent = engines.length > 0 ? `${down[0]?.title} is not running` : 'no engine is running';
  if (!hasAllEngines && !flags.withoutEngine && (await hasState(paths))) {
    const hint = 'Start it first, or add --without-engine to remove only the rest.';
    throw new LxpodError('unavailable', `${absent}, so lxpod's instances and volumes there cannot be removed`, {
      hint,
    });
  }
  for (const { title } of down) printWarning(`whatever lxpod has in ${title} stays, as it is not running`);
  const inventories = await Promise.all(engines.map((engine) => takeInventory(engine, paths)));
  const data = await describeData(inventories, paths);
  const lines = [...data.values()].map((line) => `  ${line}`).join('\n');
  if (flags.dryRun) return printDryRun(inventories, { paths, lines, flags });

  const deletes = flags.deleteVolumes ?? (data.size > 0 && !flags.keepVolumes && (await askToDelete(lines)));
  const dataToDelete = new Set(deletes ? data.keys() : []);
  const keepsData = !deletes && data.size > 0;
  await reset({
    paths,
    engines,
    hasAllEngines,
    dataToDelete,
    keepsData,
    graceSeconds: flags.gracePeriod,
    onProgress: printNotice,
    onWarning: printWarning,
  });
  printLine(keepsData ? `lxpod is reset. These are kept:\n${lines}` : 'lxpod is reset.');
}

function printDryRun(
  inventories: readonly Inventory[],
  { paths, lines, flags }: { paths: Paths; lines: string; flags: ResetFlags },
): void {
  for (const { engine, containers, reservations } of inventories) {
    const names = [...containers.map(({ instance }) => instance), ...reservations];
    if (names.length > 0) printLine(`It would remove these instances from ${engine.title}:\n  ${names.join('\n  ')}`);
  }
  printLine(
    `It would remove lxpod's images, its bridge and firewall rules, and its files in ${paths.state} and ${paths.run}.`,
  );
  if (lines)
    printLine(`It would ${flags.deleteVolumes ? 'delete' : flags.keepVolumes ? 'keep' : 'ask about'} these:\n${lines}`);
}

/** A line for each volume, by its folder, and for each kept root and each snapshot of a root, by its name. */
async function describeData(inventories: readonly Inventory[], paths: Paths): Promise<Map<string, string>> {
  const claims = await claimsByVolume(paths);
  const data = new Map<string, string>();
  for (const { engine, volumes, roots, keptRoots } of inventories) {
    for (const volume of volumes) {
      const claim = claims.get(volume.name);
      const directory = await dataDirectory(engine, volume);
      data.set(directory, `${claim ? `the claim ${claim}` : 'a volume'}, in ${directory}`);
    }
    for (const { name, owner } of keptRoots) data.set(name, `the root of ${owner}, as the instance ${name}`);
    for (const { name, snapshot } of roots)
      if (snapshot) data.set(name, `the snapshot ${snapshot}, as the instance ${name}`);
  }
  return data;
}

/** Only a daemon that answers can tell. */
async function claimsByVolume(paths: Paths): Promise<Map<string | undefined, string | undefined>> {
  const client = new Client(unixTransport(apiSocket(paths)));
  const { items } = await client
    .resource(PERSISTENT_VOLUMES)
    .list({ signal: AbortSignal.timeout(API_TIMEOUT_MS) })
    .catch(() => ({ items: [] }));
  client.close();
  return new Map(
    items.map(({ metadata, spec: { claimRef } = {} }) => [
      metadata?.name,
      claimRef && `${claimRef.namespace}/${claimRef.name}`,
    ]),
  );
}

/** Whether to delete them. It throws unless the answer is plain. */
async function askToDelete(lines: string): Promise<boolean> {
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    const hint = 'Add --delete-volumes or --keep-volumes.';
    throw new LxpodError(
      'wrong-state',
      `nothing was changed, as there is no terminal to ask what becomes of these:\n${lines}`,
      { hint },
    );
  }
  printNotice(`A reset removes every Pod and object. These hold data:\n${lines}`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    terminal.once('close', () => resolve(''));
    terminal.question('Type "delete" to delete them for good, "keep" to keep them, or nothing to stop: ', resolve);
  });
  terminal.close();
  const word = answer.trim().toLowerCase();
  if (word !== 'delete' && word !== 'keep') throw new LxpodError('cancelled', 'nothing was changed');
  return word === 'delete';
}
