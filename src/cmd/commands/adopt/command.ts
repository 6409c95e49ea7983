import type { Command } from 'commander';
import { addApiCommand, dryRunOption } from '../../cli/flags.ts';
import type { AdoptFlags } from './adopt.ts';

export function register(program: Command): void {
  const examples = ['nas && lxpod apply -f nas.yaml', 'nas --dry-run', 'web1 --project shop -n shop --name web'];
  addApiCommand(
    program,
    'adopt',
    examples,
    'the namespace, which is created if need be (default: "default", or that of LXE\'s Pod)',
  )
    .description(
      'Turn a stopped container of LXD, Incus or LXE into a manifest, and claims with copies of its root and volumes. ' +
        "Whatever can't be carried over is named. The instance stays as it is, and nothing is overwritten.",
    )
    .argument('<instance>', "the instance's name in the engine")
    .option('--project <name>', "the engine's project that has the instance", 'default')
    .option('--name <name>', "the machine's name in Kubernetes (default: the instance's, or that of LXE's Pod)")
    .option('-o, --output <file>', 'the manifest to write, or - for stdout (default: NAME.yaml)')
    .addOption(Object.assign(dryRunOption(), { description: 'print the manifest, and create nothing' }))
    .action(async (instance: string, flags: AdoptFlags) => (await import('./adopt.ts')).adoptInstance(instance, flags));
}
