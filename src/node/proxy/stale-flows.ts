// A busy UDP flow never expires from conntrack. It would keep going to a Pod that is gone or, if it began while its
// frontend had no rule, to no Pod at all.
import { networkInterfaces } from 'node:os';
import type { SocketAddress } from '../../base/cluster-network.ts';
import { familyOf, type IpFamily } from '../../base/ip.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { deleteFlows, type Flow, listUdpFlows } from '../../runtime/firewall/conntrack.ts';

/** What matters here of a UDP route. */
export interface UdpRoute {
  readonly family: IpFamily;
  readonly frontends: readonly { readonly address?: string; readonly port: number }[];
  readonly targets: readonly SocketAddress[];
}

/**
 * Returns a function to call with the routes that have come or gone. Their flows are examined in the background, as that
 * reads the whole conntrack table.
 */
export function startFlowCleaner(manager: Manager, current: () => UdpRoute[]): (changed: readonly UdpRoute[]) => void {
  const pending: UdpRoute[] = [];
  const reconcile = async (): Promise<void> => {
    const changed = [...pending];
    await deleteStaleFlows(changed, current());
    pending.splice(0, changed.length);
  };
  const { queue } = manager.controller({ subject: 'the UDP flows of Services', reconcile });
  return (changed) => {
    for (const route of changed) pending.push(route);
    if (changed.length > 0) queue.add(SINGLETON_KEY);
  };
}

/** Deletes the flows to a frontend of the `changed` routes, unless one of the `current` routes leads the same way. */
async function deleteStaleFlows(changed: readonly UdpRoute[], current: readonly UdpRoute[]): Promise<void> {
  const families = new Set(changed.map(({ family }) => family));
  const flows = (await Promise.all([...families].map(listUdpFlows))).flat();
  const hostAddresses = new Set(
    Object.values(networkInterfaces()).flatMap((addresses = []) => addresses.map(({ address }) => address)),
  );
  const [suspects, targets] = [targetsByFrontend(changed), targetsByFrontend(current)];
  const isStale = ({ destination, translated }: Flow): boolean => {
    const { address, port } = destination;
    const isLocal = hostAddresses.has(address) || address.startsWith('127.');
    const frontends = [destination, ...(isLocal ? [{ address: familyOf(address), port }] : [])].map(keyOf);
    return (
      frontends.some((frontend) => suspects.has(frontend)) &&
      !frontends.some((frontend) => targets.get(frontend)?.has(keyOf(translated)))
    );
  };

  // One filter deletes the flows of all clients that took the same path.
  const paths = new Map(flows.filter(isStale).map((flow) => [JSON.stringify(flow), flow]));
  for (const { destination, translated } of paths.values()) {
    const original = ['--orig-dst', destination.address, '--orig-port-dst', `${destination.port}`];
    const reply = ['--reply-src', translated.address, '--reply-port-src', `${translated.port}`];
    await deleteFlows(['--proto', 'udp', ...original, ...reply]);
  }
}

/** A frontend on every address of the host has its family in place of an address. */
function targetsByFrontend(routes: readonly UdpRoute[]): Map<string, Set<string>> {
  const index = new Map<string, Set<string>>();
  for (const { family, frontends, targets } of routes) {
    for (const { address = family, port } of frontends) {
      const key = keyOf({ address, port });
      index.set(key, new Set([...(index.get(key) ?? []), ...targets.map(keyOf)]));
    }
  }
  return index;
}

function keyOf({ address, port }: SocketAddress): string {
  return `${address} ${port}`;
}
