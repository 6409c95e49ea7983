import type { SocketAddress } from '../../base/cluster-network.ts';
import { ignoring } from '../../base/errors.ts';
import { type ProgramRunner, tryProgram } from '../../base/host/program.ts';
import type { IpFamily } from '../../base/ip.ts';

export interface Flow {
  /** Where the client sends its packets. */
  readonly destination: SocketAddress;
  /** Where they go, which is the same unless the kernel translates them. */
  readonly translated: SocketAddress;
}

/** Lists none if `conntrack` is not installed. */
export async function listUdpFlows(family: IpFamily): Promise<Flow[]> {
  const args = ['--dump', '--family', family.toLowerCase(), '--proto', 'udp'];
  const listing = await tryProgram('conntrack', args).catch(ignoring('unavailable'));
  // A line has the addresses and ports of the original direction, and then those of the reply.
  const lines = listing?.stdout.matchAll(/ dst=(\S+) sport=\d+ dport=(\d+) .*?src=(\S+) dst=\S+ sport=(\d+)/g) ?? [];
  return [...lines].map(([, address = '', port, replyAddress = '', replyPort]) => ({
    destination: { address, port: Number(port) },
    translated: { address: replyAddress, port: Number(replyPort) },
  }));
}

/**
 * Deletes the flows that match conntrack's `filter`, so that their next packets meet today's rules. The kernel judges
 * and translates only a flow's first packet, and a busy flow never expires.
 */
export async function deleteFlows(filter: readonly string[], run: ProgramRunner = tryProgram): Promise<void> {
  // The exit code is 1 if nothing matches.
  await run('conntrack', ['--delete', ...filter]).catch(ignoring('unavailable'));
}
