import { type Command, Option } from 'commander';
import { addApiCommand, parseCountFlag, dryRunOption, parseDurationFlag, addFilenameFlags } from '../../cli/flags.ts';

export function register(program: Command): void {
  const rollout = addApiCommand(program, 'rollout', ['status deployment/web', 'undo deployment/web']).description(
    'Manage the rollout of a Deployment, DaemonSet or StatefulSet.',
  );
  const subcommand = (name: string, description: string, examples: string[]): Command =>
    addFilenameFlags(addApiCommand(rollout, name, examples))
      .description(description)
      .argument('[objects...]', 'TYPE [NAME...], or TYPE/NAME...')
      .option('-l, --selector <labels>', 'only objects with these labels, such as app=web,tier!=db');
  const output = (): Option =>
    new Option('-o, --output <format>', 'print the objects as json, yaml, name or jsonpath=TEMPLATE');

  // `rollout` takes `-n` wherever it stands, so the subcommands read its options too.
  subcommand('status', 'wait for a rollout to finish, and say what holds it up', ['deployment/web --timeout=2m'])
    .option('-w, --watch', 'wait until the rollout is done', true)
    .option('--no-watch', 'print its state and exit')
    .option('--revision <number>', 'fail if another revision is rolled out', parseCountFlag)
    .option('--timeout <duration>', 'give up after this long (default: never)', parseDurationFlag)
    .action(async (args: string[], _, command: Command) => {
      const { rolloutStatus } = await import('./status.ts');
      await rolloutStatus(args, command.optsWithGlobals());
    });
  subcommand('history', 'list the revisions', ['deployment/web', 'daemonset/agent --revision=3'])
    .option('--revision <number>', "show this revision's template", parseCountFlag)
    .addOption(output())
    .action(async (args: string[], _, command: Command) => {
      const { rolloutHistory } = await import('./history.ts');
      await rolloutHistory(args, command.optsWithGlobals());
    });
  const changes = {
    undo: subcommand('undo', 'go back to an earlier revision', ['deployment/web', 'statefulset/db --to-revision=3'])
      .option('--to-revision <number>', 'the revision (default: the one before the latest)', parseCountFlag)
      .addOption(dryRunOption()),
    restart: subcommand('restart', 'replace the Pods, as an update would', [
      'deployment/web',
      'deployment -l tier=front',
    ]),
    pause: subcommand('pause', "hold back changes to a Deployment's template", ['deployment/web']),
    resume: subcommand('resume', 'roll out what a paused Deployment has held back', ['deployment/web']),
  };
  for (const [name, change] of Object.entries(changes)) {
    change.addOption(output()).action(async (args: string[], _, command: Command) => {
      const { changeRollout } = await import('./change.ts');
      await changeRollout(name as keyof typeof changes, args, command.optsWithGlobals());
    });
  }
}
