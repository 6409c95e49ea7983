import { type Command, Option } from 'commander';
import { addApiCommand, parseDurationFlag, parseIntegerFlag } from '../api-command.ts';
import type { LogsOptions } from '../pods/logs.ts';

export function addLogsCommand(program: Command): void {
  const since = new Option('--since <duration>', 'only lines newer than this, such as 10m');
  addApiCommand(program, 'logs', ['web', 'web -c sidecar -f --tail 20', '-l app=web --all-containers --prefix'])
    .summary("print a container's output")
    .description("Print a container's output.")
    .argument('[pod]', 'NAME or TYPE/NAME')
    .argument('[container]', 'the same as -c')
    .option('-c, --container <name>', 'the container (default: the first)')
    .option('--all-containers', "all the Pod's containers")
    .option('-l, --selector <labels>', 'all Pods with these labels')
    .option('-f, --follow', 'go on until the container exits')
    .option('-p, --previous', 'the run before the current one')
    .option('--tail <lines>', 'only the last lines (default: all, or 10 with -l)', parseIntegerFlag)
    .addOption(since.argParser(parseDurationFlag).conflicts('sinceTime'))
    .option('--since-time <time>', 'only lines from this time on, such as 2030-01-31T12:00:00Z')
    .option('--limit-bytes <bytes>', 'stop after this many bytes', parseIntegerFlag)
    .option('--timestamps', 'put the time before each line')
    .option('--prefix', 'put the Pod and the container before each line')
    .option('--ignore-errors', "succeed although a log can't be read")
    .option('--max-log-requests <count>', 'follow at most this many logs', parseIntegerFlag, 5)
    .action(async (pod: string | undefined, container: string | undefined, options: LogsOptions) => {
      const { logs } = await import('../pods/logs.ts');
      await logs({ pod, container }, options);
    });
}
