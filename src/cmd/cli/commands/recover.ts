import type { Command } from 'commander';
import type { RecoverFlags } from '../recover.ts';

const EXAMPLES = `
The daemon must not be running. Pods run on, and nothing is deleted.

Examples:
  sudo lxpod recover --dry-run
  sudo lxpod recover && sudo lxpod apply -f manifests/`;

export function addRecoverCommand(program: Command): void {
  program
    .command('recover')
    .summary("repair the API's store")
    .description(
      "Repair the API's store when it is missing, damaged or an older copy. It keeps the objects that can be read, " +
        "makes Pods again from their records, and makes claims and PersistentVolumes again from the engine's volumes.",
    )
    .option('--dry-run', 'only say what would be recovered')
    .addHelpText('after', EXAMPLES)
    .action(async (flags: RecoverFlags) => (await import('../recover.ts')).recover(flags));
}
