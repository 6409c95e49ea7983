import { type Command, Option } from 'commander';
import { parseCountFlag } from '../api-command.ts';
import type { ResetFlags } from '../reset.ts';

const EXAMPLES = `
With neither --delete-volumes nor --keep-volumes, it asks if there are volumes,
kept roots or snapshots. Where no terminal can answer, it refuses and
changes nothing.

Examples:
  sudo lxpod reset --dry-run
  sudo lxpod reset
  sudo lxpod reset --keep-volumes`;

export function addResetCommand(program: Command): void {
  program
    .command('reset')
    .summary('remove all that lxpod has made')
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
    .action(async (flags: ResetFlags) => (await import('../reset.ts')).resetMachine(flags));
}
