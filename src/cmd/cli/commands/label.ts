import type { Command } from 'commander';
import { addApiCommand, dryRunOption, addSelectorFlags } from '../api-command.ts';
import type { LabelOptions } from '../objects/label.ts';

export function addLabelCommand(program: Command): void {
  addSelectorFlags(
    addApiCommand(program, 'label', ['node --all disk=ssd', 'pod web tier=front --overwrite', 'pod web tier-']),
  )
    .summary('set or remove labels')
    .description("Set or remove labels, on the host's Node too.")
    .argument('[arguments...]', 'the objects, then KEY=VALUE to set a label and KEY- to remove one')
    .option('--all', 'every object of the type in the namespace')
    .option('--overwrite', 'change a label that has a value already')
    .option('--list', 'print the labels')
    .option('-o, --output <format>', 'print the objects as json, yaml, name or jsonpath=TEMPLATE')
    .addOption(dryRunOption())
    .action(async (args: string[], options: LabelOptions) => {
      const { label } = await import('../objects/label.ts');
      await label(args, options);
    });
}
