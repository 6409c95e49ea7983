import { type Command, Option } from 'commander';
import { collect } from '../../cli/flags.ts';
import type { CheckFlags } from './check.ts';

const EXAMPLES = `
It exits with 1 if there is an error. Warnings are for what no API server would see.

Examples:
  lxpod check pod.yaml manifests/
  helm template ./chart | lxpod check -
  lxpod check --crd crds/ database.yaml
  lxpod check --policy policies/ manifests/
  lxpod check -o sarif . > lxpod.sarif`;

export function register(program: Command): void {
  program
    .command('check')
    .description('Validate manifests as kube-apiserver 1.34 does, with no root, engine or network.')
    .argument('<path...>', 'YAML or JSON files, directories of them, or - for standard input')
    .option('--crd <path>', 'a file or directory of CustomResourceDefinitions (repeatable)', collect)
    .option('--policy <path>', 'a file or directory of policies that the objects must pass (repeatable)', collect)
    .addOption(
      new Option('-o, --output <format>', 'how to print the findings')
        .choices(['text', 'json', 'sarif'])
        .default('text'),
    )
    .addHelpText('after', EXAMPLES)
    .action(async (paths: string[], flags: CheckFlags) => (await import('./check.ts')).check(paths, flags));
}
