import type { Command } from 'commander';
import { addApiCommand, parseListFlag } from '../api-command.ts';
import type { ForwardFlags } from '../pods/port-forward.ts';

export function addPortForwardCommand(program: Command): void {
  addApiCommand(program, 'port-forward', ['web 8080:80', 'web :http', 'web 80 443 --address 0.0.0.0'])
    .summary('forward local ports to a Pod')
    .description('Forward local TCP ports to a Pod, until Ctrl-C.')
    .argument('<pod>', 'NAME or TYPE/NAME')
    .argument('<ports...>', '[LOCAL:]REMOTE, or :REMOTE for a free local port; REMOTE may be a name')
    .option('--address <addresses>', 'the IP addresses to listen on (default: localhost)', parseListFlag)
    .action(async (pod: string, ports: string[], options: ForwardFlags) => {
      const { portForward } = await import('../pods/port-forward.ts');
      await portForward(pod, ports, options);
    });
}
