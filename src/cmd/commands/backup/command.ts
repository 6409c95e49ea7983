import { type Command, Option } from 'commander';
import { addApiCommand, collect } from '../../cli/flags.ts';
import type { BackupFlags, RestoreFlags } from './archive.ts';

const work = (): Promise<typeof import('./archive.ts')> => import('./archive.ts');

export const NO_FREEZE = "don't pause Pods, even where a snapshot is then not consistent";

export function register(program: Command): void {
  addBackupCommand(program);
  addRestoreCommand(program);
}

function addBackupCommand(program: Command): void {
  const examples = ['-n shop shop.tar', '-A --force /srv/backups/latest.tar', '-A -R recipients.txt host.tar.age'];
  const recipients = ['recipient', 'recipientsFile'];
  addApiCommand(program, 'backup', examples)
    .description(
      "Write the objects, the claims' files and the kept roots of a namespace or of the whole host to one archive, " +
        'while they run. Pods that write are paused while the snapshots are taken. The archive holds Secrets: only its ' +
        'owner can read it, and it can be encrypted with age.',
    )
    .argument('<file>', 'the archive to write')
    .addOption(new Option('-A, --all-namespaces', 'save the whole host').conflicts('namespace'))
    .option('--force', 'replace the file if it exists, once the new one is complete')
    .option('--no-freeze', NO_FREEZE)
    .option('-r, --recipient <key>', 'encrypt to this public key of age (repeatable)', collect)
    .option('-R, --recipients-file <path>', 'encrypt to the public keys in this file (repeatable)', collect)
    .addOption(new Option('--passphrase', 'encrypt with a passphrase that you type').conflicts(recipients))
    .addOption(passphraseFileOption('encrypt').conflicts([...recipients, 'passphrase']))
    .action(async (file: string, flags: BackupFlags) => (await work()).backUpTo(file, flags));
}

function addRestoreCommand(program: Command): void {
  const examples = ['shop.tar', 'shop.tar -n shop-copy --pool ssd', 'shop.tar --verify', 'host.tar.age -i key.txt'];
  const namespaceHelp = "the namespace to restore to, or the one to pick from a whole host (default: the backup's own)";
  addApiCommand(program, 'restore', examples, namespaceHelp)
    .description(
      'Bring a backup back, into namespaces that are new or empty. All of the archive is checked first, ' +
        'nothing starts before its data is in place, and a restore that fails leaves nothing behind.',
    )
    .argument('<file>', 'an archive from `lxpod backup`')
    .option('--pool <name>', "the engine's pool for the restored data, in place of each claim's class's")
    .option('--verify', 'only check the archive; this needs no root and no engine')
    .option('-i, --identity <path>', 'decrypt with the secret keys in this file of age (repeatable)', collect)
    .addOption(passphraseFileOption('decrypt'))
    .action(async (file: string, flags: RestoreFlags) => (await work()).restoreFrom(file, flags));
}

function passphraseFileOption(verb: string): Option {
  return new Option('--passphrase-file <path>', `${verb} with the passphrase in this file, or - for stdin`);
}
