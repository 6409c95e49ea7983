import type { Command } from 'commander';
import { addApiCommand } from '../../cli/flags.ts';
import type { BackupFlags, RestoreFlags } from './archive.ts';

const work = (): Promise<typeof import('./archive.ts')> => import('./archive.ts');

export const NO_FREEZE = "don't pause Pods, even where a snapshot is then not consistent";

export function register(program: Command): void {
  addBackupCommand(program);
  addRestoreCommand(program);
}

function addBackupCommand(program: Command): void {
  addApiCommand(program, 'backup', ['-n shop shop.tar', '-n shop --force /srv/backups/shop-latest.tar'])
    .description(
      "Write a namespace's objects, its claims' files and its kept roots to one archive, while it runs. " +
        'Pods that write are paused while the snapshots are taken. The archive holds Secrets, and only its owner can read it.',
    )
    .argument('<file>', 'the archive to write')
    .option('--force', 'replace the file if it exists, once the new one is complete')
    .option('--no-freeze', NO_FREEZE)
    .action(async (file: string, flags: BackupFlags) => (await work()).backUpTo(file, flags));
}

function addRestoreCommand(program: Command): void {
  const examples = ['shop.tar', 'shop.tar -n shop-copy --pool ssd', 'shop.tar --verify'];
  addApiCommand(program, 'restore', examples, "the namespace to restore to (default: the backup's own)")
    .description(
      'Bring a backup back, into a namespace that is new or empty. All of the archive is checked first, ' +
        'nothing starts before its data is in place, and a restore that fails leaves nothing behind.',
    )
    .argument('<file>', 'an archive from `lxpod backup`')
    .option('--pool <name>', "the engine's pool for the restored data, in place of each claim's class's")
    .option('--verify', 'only check the archive; this needs no root and no engine')
    .action(async (file: string, flags: RestoreFlags) => (await work()).restoreFrom(file, flags));
}
