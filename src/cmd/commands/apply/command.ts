import { type Command, Option } from 'commander';
import { addApiCommand, dryRunOption, addFilenameFlags } from '../../cli/flags.ts';
import type { ApplyOptions } from './apply.ts';

export function register(program: Command): void {
  const validate = new Option('--validate [how]', 'whether an unknown field is refused, warned of or dropped');
  addFilenameFlags(
    addApiCommand(program, 'apply', [
      '-f web.yaml',
      '-R -f manifests/ --dry-run=server',
      '-f - < web.yaml',
      '--server-side --field-manager ci -f web.yaml',
    ]),
  )
    .description('Create or update the objects in manifests. If one is wrong, nothing changes.')
    .option('-l, --selector <labels>', 'apply only the objects with these labels')
    .option('-o, --output <format>', 'print the objects as json, yaml, name or jsonpath=TEMPLATE')
    .option('--force', "delete and create again an object that can't be changed in place")
    .option('--server-side', 'have the API merge the objects, and refuse to change fields that others own')
    .option('--force-conflicts', 'with --server-side, take such fields over')
    .option('--field-manager <name>', "who comes to own the fields (default: kubectl's name for this kind of apply)")
    .option('--show-managed-fields', 'keep metadata.managedFields in json and yaml')
    .addOption(dryRunOption())
    .addOption(validate.choices(['strict', 'true', 'warn', 'ignore', 'false']).preset('strict').default('strict'))
    .action(async (options: ApplyOptions) => {
      const { apply } = await import('./apply.ts');
      await apply(options);
    });
}
