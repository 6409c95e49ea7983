import { type Command, Option } from 'commander';
import { addApiCommand, parseDurationFlag, addSelectorFlags } from '../api-command.ts';
import type { WaitOptions } from '../objects/wait.ts';

export function addWaitCommand(program: Command): void {
  const command = addApiCommand(program, 'wait', [
    'pod/web --for=condition=Ready',
    "pod/job --for=jsonpath='{.status.phase}'=Succeeded --timeout=5m",
    'pods -l app=web --for=delete',
  ]);
  const timeout = new Option('--timeout <duration>', 'give up after this long; 0 looks once, and -1s waits a week');
  addSelectorFlags(command)
    .summary('wait for a condition')
    .description('Wait until objects meet a condition.')
    .argument('[objects...]', 'TYPE [NAME...], or TYPE/NAME...')
    .requiredOption(
      '--for <condition>',
      "create, delete, condition=TYPE[=STATUS] or jsonpath='{PATH}'[=VALUE]; may be repeated",
      (value: string, earlier: string[] | undefined) => [...(earlier ?? []), value],
    )
    .option('--all', 'every object of the type in the namespace')
    .addOption(timeout.argParser(parseDurationFlag).default(30_000, '30s'))
    .option('-o, --output <format>', 'print the objects as json, yaml, name or jsonpath=TEMPLATE')
    .action(async (args: string[], options: WaitOptions) => {
      const { wait } = await import('../objects/wait.ts');
      await wait(args, options);
    });
}
