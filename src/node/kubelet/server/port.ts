// Makes the kubelet's server reachable at the Node's addresses, for the host and its Pods alone.
//
// A real kubelet may start on this host at any time, and exits unless it can bind port 10250. So lxpod never binds that
// port. It listens where DNS and the API do, and nftables redirects the port there for as long as no program wants it.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { type ClusterNetwork, KUBELET_PORTS, type SocketAddress } from '../../../base/cluster-network.ts';
import { familyOf } from '../../../base/ip.ts';
import { type HostPort, joinHostPort } from '../../../base/net.ts';
import { SINGLETON_KEY } from '../../../client/controller/controller.ts';
import type { Manager } from '../../../client/controller/manager.ts';
import type { Result } from '../../../client/controller/work-queue.ts';
import { areTablesIntact, replaceTables, runNft } from '../../../runtime/firewall/nft.ts';
import { NFT_FAMILIES, Table } from '../../../runtime/firewall/ruleset.ts';

export const KUBELET_TABLE = 'inet lxpod-kubelet';

/** Serves TLS at an address. `intercept` sees each connection first, and returns true if it has taken it over. */
export type Listen = (
  address: HostPort,
  intercept?: (client: Socket) => Promise<boolean>,
) => Promise<HostPort & { close(): Promise<void> }>;

export interface KubeletPort {
  /** The port to advertise, or 0 if there is none. */
  current(): number;
  /** Restores the rules if they were flushed. It is a listener for `watchFlushes`. */
  verify(): void;
  close(): Promise<void>;
}

/** One of the Node's addresses, and the listener that it leads to. */
interface Redirect {
  readonly nodeIp: string;
  readonly listener: SocketAddress;
  /** The daemon's own connections from this address are not redirected. */
  readonly bypass: string;
}

const RESYNC_MS = 30_000;
/** The host answers itself at once, unless its firewall drops the packet. */
const CONNECT_TIMEOUT_MS = 1000;

/** Binds the address that the user has chosen, which needs no rules. */
export async function bindKubeletPort(listen: Listen, address: HostPort): Promise<KubeletPort> {
  const listener = await listen(address);
  return { current: () => listener.port, verify() {}, close: () => listener.close() };
}

/** Redirects the first of `KUBELET_PORTS` that is free, and moves on to the next when another program takes that. */
export async function redirectKubeletPort(
  manager: Manager,
  listen: Listen,
  { network, nodeIps }: { network: ClusterNetwork; nodeIps: readonly string[] },
): Promise<KubeletPort> {
  const redirects = network.stacks.flatMap(({ family, listeners: { kubelet: listener } }): Redirect[] => {
    const nodeIp = nodeIps.find((ip) => familyOf(ip) === family);
    return nodeIp ? [{ nodeIp, listener, bypass: family === 'IPv4' ? listener.address : '::1' }] : [];
  });
  let port: number = KUBELET_PORTS[0];
  let installedPort: number | undefined;

  /** Connects to the program that has bound the port, if any has, and then leaves the port to it. */
  const connectToOwner = async ({ nodeIp, bypass }: Redirect, tried: number): Promise<Socket | undefined> => {
    const owner = connect({ host: nodeIp, port: tried, localAddress: bypass });
    try {
      await once(owner, 'connect', { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
    } catch {
      return void owner.destroy();
    }
    if (tried === port) port = KUBELET_PORTS[KUBELET_PORTS.findIndex((each) => each === tried) + 1] ?? 0;
    return owner;
  };
  const skipTakenPorts = async (): Promise<void> => {
    for (const redirect of redirects)
      for (let owner; port && (owner = await connectToOwner(redirect, port));) owner.destroy();
  };
  const reconcile = async (): Promise<Result> => {
    await skipTakenPorts();
    const wanted = port;
    if (wanted !== installedPort || !(await areTablesIntact([KUBELET_TABLE])))
      await replaceTables([renderTable(network.bridge, redirects, wanted)]);
    installedPort = wanted;
    return { requeueAfterMs: RESYNC_MS };
  };
  const controller = manager.controller({ subject: "the kubelet's port", reconcile });
  const verify = (): void => controller.queue.add(SINGLETON_KEY);

  // Until the rules change, a new owner's clients arrive here. They are passed on, so that none of its requests fails.
  const passToOwner = async (redirect: Redirect, client: Socket): Promise<boolean> => {
    const owner = await connectToOwner(redirect, installedPort ?? port);
    if (!owner) return false;
    pipeline(client, owner, client, () => {});
    verify();
    return true;
  };
  const listeners: { close(): Promise<void> }[] = [];
  const close = async (): Promise<void> => {
    await controller.close();
    await Promise.all(listeners.map((listener) => listener.close()));
    // Deleting the table would look like a reload of the firewall, after which all of lxpod's rules are rewritten.
    if (installedPort) await runNft([`flush chain ${KUBELET_TABLE} to-listener`]).catch(() => {});
  };
  try {
    for (const redirect of redirects) {
      const { address: host, port } = redirect.listener;
      listeners.push(await listen({ host, port }, (client) => passToOwner(redirect, client)));
    }
  } catch (error) {
    await close();
    throw error;
  }
  await skipTakenPorts();
  verify();
  return { current: () => port, verify, close };
}

function renderTable(bridge: string, redirects: readonly Redirect[], port: number): Table {
  const table = new Table(KUBELET_TABLE);
  const rules = redirects.map(({ nodeIp, listener, bypass }) => {
    const { ip } = NFT_FAMILIES[familyOf(nodeIp)];
    const target = joinHostPort(listener.address, listener.port);
    return `${ip} daddr ${nodeIp} ${ip} saddr != ${bypass} tcp dport ${port} dnat ${ip} to ${target}`;
  });
  table.chain('to-listener', port ? rules : []);
  // The priority comes after that of host ports and Services, which may want the same port.
  table.baseChain('nat-prerouting', 'nat', 'prerouting', -99, [`iifname "${bridge}" goto to-listener`]);
  table.baseChain('nat-output', 'nat', 'output', -99, ['goto to-listener']);
  // An IPv6 listener is at the bridge's address, which the LAN may be able to reach.
  const guards = redirects
    .filter(({ nodeIp }) => familyOf(nodeIp) === 'IPv6')
    .map(
      ({ listener }) =>
        `ip6 daddr ${listener.address} tcp dport ${listener.port} ct status ! dnat reject with tcp reset`,
    );
  if (guards.length > 0) table.baseChain('guard', 'filter', 'input', 0, guards);
  return table;
}
