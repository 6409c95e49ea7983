import type { Command } from 'commander';
import { addApiCommand } from '../api-command.ts';
import type { CopyOptions } from '../pods/copy.ts';

export function addCpCommand(program: Command): void {
  addApiCommand(program, 'cp', ['site/. web:/usr/share/nginx/html', 'web:/etc/nginx/nginx.conf nginx.conf -c app'])
    .summary('copy files to or from a container')
    .description('Copy files to or from a container, which must have tar.')
    .argument('<source>', 'a local path, or [NAMESPACE/]POD:PATH')
    .argument('<destination>', 'the other of the two')
    .option('-c, --container <name>', 'the container (default: the first)')
    .option('--no-preserve', "don't keep owners and modes in the container")
    .action(async (source: string, destination: string, options: CopyOptions) => {
      const { copy } = await import('../pods/copy.ts');
      await copy(source, destination, options);
    });
}
