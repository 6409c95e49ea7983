import { type Command, Option } from 'commander';
import { addApiCommand } from '../../cli/flags.ts';
import { NO_FREEZE } from '../backup/command.ts';

const work = (): Promise<typeof import('./snapshot.ts')> => import('./snapshot.ts');

const SOURCE = "pvc/NAME for a claim, or pod/NAME for a system container's root";

export function register(program: Command): void {
  const snapshot = addApiCommand(program, 'snapshot', ['create pvc/data before-upgrade', 'list -n shop']).description(
    "make, list, restore and delete snapshots of a claim or of a system container's root",
  );
  // `snapshot` takes `-n` wherever it stands, so the subcommands read its options too.
  const add = (name: string, description: string, examples: string[]): Command =>
    addApiCommand(snapshot, name, examples)
      .description(description)
      .option('-c, --container <name>', 'the system container, if the Pod has several');

  add('create', 'take a snapshot, and pause the writers if it needs that', [
    'pvc/data before-upgrade',
    'pod/machine -c system',
  ])
    .argument('<source>', SOURCE)
    .argument('[name]', "the snapshot's name (default: the date and time, in UTC)")
    .option('--no-freeze', NO_FREEZE)
    .action(async (source: string, name: string | undefined, _, command: Command) =>
      (await work()).createSnapshot(source, name, command.optsWithGlobals()),
    );

  add('list', 'show snapshots, the oldest first', ['-n shop', 'pvc/data -o json'])
    .alias('ls')
    .argument('[source]', `${SOURCE} (default: all in the namespace)`)
    .addOption(new Option('-o, --output <format>', 'in place of the table').choices(['json', 'name']))
    .action(async (source: string | undefined, _, command: Command) =>
      (await work()).listSnapshots(source, command.optsWithGlobals()),
    );

  add('restore', 'go back to a snapshot, and lose what was written since', ['pvc/data before-upgrade --restart'])
    .argument('<source>', SOURCE)
    .argument('<name>', "the snapshot's name")
    .option('--restart', 'if it is in use, kill the containers that use it, which start again on the restored files')
    .action(async (source: string, name: string, _, command: Command) =>
      (await work()).restoreSnapshot(source, name, command.optsWithGlobals()),
    );

  add('delete', 'delete a snapshot', ['pvc/data before-upgrade'])
    .alias('rm')
    .argument('<source>', SOURCE)
    .argument('<name>', "the snapshot's name")
    .action(async (source: string, name: string, _, command: Command) =>
      (await work()).deleteSnapshot(source, name, command.optsWithGlobals()),
    );
}
