import type { Command } from 'commander';
import { addApiCommand } from '../../cli/flags.ts';

const INSTALL_EXAMPLES = `
Examples:
  lxpod terraform install > versions.tf && tofu init
  lxpod terraform install --dir ./plugins && tofu init -plugin-dir=./plugins`;

export function register(program: Command): void {
  const terraform = program.command('terraform').description('use Pods from Terraform and OpenTofu');

  terraform
    .command('install')
    .description("lay lxpod's provider out as a file-system mirror, and print the block that selects it")
    .option('--dir <directory>', 'the mirror (default: ~/.terraform.d/plugins, where both programs look)')
    .addHelpText('after', INSTALL_EXAMPLES)
    .action(async (flags: { dir?: string }) => (await import('./install.ts')).install(flags));

  addApiCommand(terraform, 'export', ['pod.yaml > pod.tf', 'pod/web -n team', '- < pod.json'])
    .description('print Pods as kubernetes_pod resources')
    .argument('<source...>', 'a manifest, a directory of them, - for stdin, or pod/NAME on the local API')
    .action(async (sources: string[], flags: { namespace?: string }) =>
      (await import('./export.ts')).printResources(sources, flags),
    );
}
