import type { Command } from 'commander';
import { addApiCommand, parseListFlag, addSelectorFlags } from '../api-command.ts';
import type { GetOptions } from '../objects/get.ts';

export function addGetCommand(program: Command): void {
  const command = addApiCommand(program, 'get', [
    'pods -o wide',
    'pods,configmaps -A -l app=web',
    "pod web -o jsonpath='{.status.podIP}'",
    'events --sort-by .lastTimestamp',
  ]);
  addSelectorFlags(command)
    .summary('list objects')
    .description('List objects, or print them in full.')
    .argument('[objects...]', 'TYPE[,TYPE...] [NAME...], or TYPE/NAME...')
    .option('-o, --output <format>', 'wide, json, yaml, name, jsonpath=TEMPLATE or custom-columns=HEADER:PATH,...')
    .option('-w, --watch', 'go on, and print each change')
    .option('--watch-only', 'print only the changes')
    .option('--output-watch-events', 'say whether each change added, modified or deleted its object')
    .option('--sort-by <path>', 'sort by a field, such as .metadata.creationTimestamp')
    .option('-L, --label-columns <keys>', 'add a column for each of these labels', parseListFlag)
    .option('--show-labels', 'add a column with all labels')
    .option('--show-managed-fields', 'keep metadata.managedFields in json and yaml')
    .option('--show-kind', 'put the kind before each name')
    .option('--no-headers', 'leave out the line of headers')
    .option('--ignore-not-found', 'succeed although an object is missing')
    .option('--raw <path>', "print the API's answer at this path, such as /version")
    .action(async (args: string[], options: GetOptions) => {
      const { get } = await import('../objects/get.ts');
      await get(args, options);
    });
}
