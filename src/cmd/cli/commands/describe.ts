import type { Command } from 'commander';
import { addApiCommand, addSelectorFlags } from '../api-command.ts';
import type { DescribeOptions } from '../describe/describe.ts';

export function addDescribeCommand(program: Command): void {
  addSelectorFlags(addApiCommand(program, 'describe', ['pod web', 'pods -l app=web', 'node']))
    .summary('show objects in detail')
    .description("Show objects with their events, and say why a Pod isn't running.")
    .argument('[objects...]', 'TYPE [NAME or its beginning...], or TYPE/NAME...')
    .option('--show-events', "show each object's events", true)
    .option('--no-show-events', 'leave them out')
    .action(async (args: string[], options: DescribeOptions) => {
      const { describe } = await import('../describe/describe.ts');
      await describe(args, options);
    });
}
