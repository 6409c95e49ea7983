import { type Command, Option } from 'commander';
import { addApiCommand, dryRunOption, parseDurationFlag, parseIntegerFlag, addSelectorFlags } from '../api-command.ts';
import type { DeleteFlags } from '../objects/delete.ts';

export function addDeleteCommand(program: Command): void {
  const cascade = new Option('--cascade [how]', 'what becomes of the objects that it owns');
  addSelectorFlags(addApiCommand(program, 'delete', ['pod web', '-f web.yaml', 'pods -l app=web --now']))
    .summary('delete objects')
    .description('Delete objects, and wait until they are gone.')
    .argument('[objects...]', 'TYPE[,TYPE...] [NAME...], or TYPE/NAME...')
    .option('--all', 'every object of the type in the namespace')
    .option('--grace-period <seconds>', 'how long a Pod may take to stop (default: its own period)', parseIntegerFlag)
    .option('--now', 'the same as --grace-period=1')
    .option('--force', 'remove the object at once, before its containers have stopped')
    .addOption(cascade.choices(['background', 'foreground', 'orphan', 'true', 'false']).preset('background'))
    .option('--wait', 'wait until the objects are gone', true)
    .option('--no-wait', 'return at once')
    .option('--timeout <duration>', 'give up waiting after this long, such as 30s', parseDurationFlag)
    .option('--ignore-not-found', 'succeed although an object is missing')
    .addOption(new Option('-o, --output <format>', 'print only the names').choices(['name']))
    .addOption(dryRunOption())
    .action(async (args: string[], options: DeleteFlags) => {
      const { deleteObjects } = await import('../objects/delete.ts');
      await deleteObjects(args, options);
    });
}
