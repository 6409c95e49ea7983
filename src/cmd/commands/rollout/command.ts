import type { Command } from 'commander';
import {
  addApiCommand,
  addFilenameFlags,
  dryRunOption,
  outputOption,
  parseCountFlag,
  parseDurationFlag,
  selectorOption,
} from '../../cli/flags.ts';
import { rolloutPause, rolloutRestart, rolloutResume, rolloutUndo } from './change.ts';
import { rolloutHistory } from './history.ts';
import { rolloutStatus } from './status.ts';

export function register(program: Command): void {
  const rollout = addApiCommand(program, 'rollout', ['status deployment/web', 'undo deployment/web']).description(
    'Manage the rollout of a Deployment, DaemonSet or StatefulSet.',
  );
  // `-n` may stand before the subcommand's name, so each action gets the parent's options too.
  const add = <Flags>(
    name: string,
    examples: string[],
    action: (args: readonly string[], flags: Flags) => Promise<void>,
  ): Command =>
    addFilenameFlags(addApiCommand(rollout, name, examples))
      .argument('[objects...]', 'TYPE [NAME...], or TYPE/NAME...')
      .addOption(selectorOption())
      .action((args: string[], _, command: Command) => action(args, command.optsWithGlobals() as Flags));

  add('status', ['deployment/web --timeout=2m'], rolloutStatus)
    .description('wait for a rollout to finish, and say what holds it up')
    .option('-w, --watch', 'wait until the rollout is done', true)
    .option('--no-watch', 'print its state and exit')
    .option('--revision <number>', 'fail if another revision is being rolled out', parseCountFlag)
    .option('--timeout <duration>', 'give up after this long (default: never)', parseDurationFlag);
  add('history', ['deployment/web', 'daemonset/agent --revision=3'], rolloutHistory)
    .description('list the revisions')
    .option('--revision <number>', "show this revision's template", parseCountFlag)
    .addOption(outputOption());
  add('undo', ['deployment/web', 'statefulset/db --to-revision=3'], rolloutUndo)
    .description('go back to an earlier revision')
    .option('--to-revision <number>', 'the revision (default: the one before the latest)', parseCountFlag)
    .addOption(dryRunOption())
    .addOption(outputOption());
  add('restart', ['deployment/web', 'deployment -l tier=front'], rolloutRestart)
    .description('replace the Pods, as an update would')
    .addOption(outputOption());
  add('pause', ['deployment/web'], rolloutPause)
    .description("stop rolling out changes to a Deployment's template")
    .addOption(outputOption());
  add('resume', ['deployment/web'], rolloutResume)
    .description('roll out the changes to a paused Deployment')
    .addOption(outputOption());
}
