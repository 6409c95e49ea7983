import { Argument, type Command, Option } from 'commander';
import { addApiCommand } from '../api-command.ts';
import type { TopOptions } from '../pods/top.ts';

export function addTopCommand(program: Command): void {
  addApiCommand(program, 'top', ['pods --sort-by memory', 'pod web --containers', 'node'])
    .summary('show the use of CPU and memory')
    .description('Show how much CPU and memory Pods or the host use.')
    .addArgument(new Argument('<type>').choices(['pod', 'pods', 'po', 'node', 'nodes', 'no']))
    .argument('[name]')
    .option('-A, --all-namespaces', 'look in every namespace')
    .option('-l, --selector <labels>', 'only objects with these labels')
    .option('--field-selector <fields>', 'only objects with this name or namespace')
    .option('--containers', 'a line for each container')
    .option('--sum', 'add a line with the totals')
    .addOption(new Option('--sort-by <resource>', 'the largest first').choices(['cpu', 'memory']))
    .option('--no-headers', 'leave out the line of headers')
    .action(async (type: string, name: string | undefined, options: TopOptions) => {
      const { topNodes, topPods } = await import('../pods/top.ts');
      await (type.startsWith('po') ? topPods : topNodes)(name, options);
    });
}
