import { type Command, InvalidArgumentError } from 'commander';
import { parseAddress } from '../../../base/address.ts';
import type { KubeconfigOptions } from '../kubeconfig.ts';

const EXAMPLES = `
Examples:
  (umask 077 && sudo lxpod kubeconfig > ~/.kube/lxpod)
  lxpod kubeconfig --server pi.example.net`;

export function addKubeconfigCommand(program: Command): void {
  program
    .command('kubeconfig')
    .summary('print a configuration for kubectl')
    .description('Print a kubeconfig for the local API. Whoever holds it is root on this machine.')
    .option(
      '--server <host[:port]>',
      'where the client will reach this machine (default: where the API listens)',
      server,
    )
    .addHelpText('after', EXAMPLES)
    .action(async (options: KubeconfigOptions) => {
      const { printKubeconfig } = await import('../kubeconfig.ts');
      await printKubeconfig(options);
    });
}

function server(text: string): KubeconfigOptions['server'] {
  const parsed = parseAddress(text.trim().replace(/^https:\/\/(.*?)\/?$/, '$1'));
  if (!parsed?.host) throw new InvalidArgumentError('Write it as pi.example.net, 192.0.2.7:26443 or [2001:db8::7].');
  return parsed;
}
