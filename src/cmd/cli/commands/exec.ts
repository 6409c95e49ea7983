import type { Command } from 'commander';
import { addApiCommand } from '../api-command.ts';
import type { SessionFlags } from '../pods/session.ts';

export function addExecCommand(program: Command): void {
  const exec = withSessionFlags(addApiCommand(program, 'exec', ['web -- ls /', '-it web -c app -- sh']))
    .summary('run a command in a container')
    .description('Run a command in a container, and exit with its code.')
    .usage('[options] <pod> -- <command...>')
    .argument('<pod>', 'NAME or TYPE/NAME')
    .argument('<command...>')
    .action(async (pod: string, command: string[], options: SessionFlags) => {
      // Without the dashes, a flag that is meant for the command could be taken for one of ours.
      if (process.argv.at(-command.length - 1) !== '--') exec.error('error: put -- between the Pod and the command');
      const { runSession } = await import('../pods/session.ts');
      await runSession(pod, command, options);
    });
}

export function addAttachCommand(program: Command): void {
  withSessionFlags(addApiCommand(program, 'attach', ['web', '-it shell']))
    .summary("connect to a container's main process")
    .description("Connect to a container's main process. In a terminal, Ctrl-P Ctrl-Q detaches.")
    .argument('<pod>', 'NAME or TYPE/NAME')
    .action(async (pod: string, options: SessionFlags) => {
      const { runSession } = await import('../pods/session.ts');
      await runSession(pod, undefined, options);
    });
}

function withSessionFlags(command: Command): Command {
  return command
    .option('-c, --container <name>', 'the container (default: the first)')
    .option('-i, --stdin', 'pass the standard input on')
    .option('-t, --tty', 'the input is a terminal')
    .option('-q, --quiet', "print only the container's output");
}
