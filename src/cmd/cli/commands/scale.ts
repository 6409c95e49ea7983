import type { Command } from 'commander';
import { addApiCommand, parseCountFlag, dryRunOption, parseDurationFlag, addFilenameFlags } from '../api-command.ts';
import type { ScaleOptions } from '../workloads/scale.ts';

export function addScaleCommand(program: Command): void {
  const examples = ['deployment/web --replicas=3', 'statefulset db --current-replicas=2 --replicas=3 --timeout=1m'];
  addFilenameFlags(addApiCommand(program, 'scale', examples))
    .summary("set a workload's number of Pods")
    .description('Set the size of a Deployment, ReplicaSet, ReplicationController or StatefulSet.')
    .argument('[objects...]', 'TYPE [NAME...], or TYPE/NAME...')
    .requiredOption('--replicas <count>', 'the new number of Pods', parseCountFlag)
    .option('--current-replicas <count>', 'only if this is the present number', parseCountFlag)
    .option('--resource-version <version>', 'only if the object is still at this version')
    .option('--timeout <duration>', 'wait this long for the Pods to be there', parseDurationFlag)
    .option('-l, --selector <labels>', 'only objects with these labels, such as app=web,tier!=db')
    .option('--all', 'every object of the type in the namespace')
    .option('-o, --output <format>', 'print the objects as json, yaml, name or jsonpath=TEMPLATE')
    .addOption(dryRunOption())
    .action(async (args: string[], options: ScaleOptions) => {
      const { scale } = await import('../workloads/scale.ts');
      await scale(args, options);
    });
}
