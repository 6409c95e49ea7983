// Makes the kubelet's server reachable at the Node's addresses, for the host and its Pods alone.
//
// A real kubelet may start on this host at any time, and exits unless it can bind port 10250. So lxpod never binds that
// port. It listens where DNS and the API do, and nftables redirects the port there for as long as no program wants it.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import {
  type ClusterNetwork,
  DEFAULT_BRIDGE,
  KUBELET_PORTS,
  type SocketAddress,
} from '../../../base/cluster-network.ts';
import { ignoring } from '../../../base/errors.ts';
import { familyOf } from '../../../base/ip.ts';
import { type HostPort, joinHostPort } from '../../../base/net.ts';
import { type Controller, SINGLETON_KEY } from '../../../client/controller/controller.ts';
import type { Manager } from '../../../client/controller/manager.ts';
import type { Result } from '../../../client/controller/work-queue.ts';
import { areTablesIntact, replaceTables, runNft } from '../../../runtime/firewall/nft.ts';
import { NFT_FAMILIES, Table } from '../../../runtime/firewall/ruleset.ts';

export function kubeletTableId(bridge: string): string {
  return bridge === DEFAULT_BRIDGE ? 'inet lxpod-kubelet' : `inet lxpod-kubelet-${bridge}`;
}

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
/** The kernel ends the redirect unless each resync renews it, so a daemon that was killed doesn't keep the port. */
const LEASE_MS = 2 * RESYNC_MS;
/** The set that holds the redirected port for the time of the lease. */
const LEASED = 'leased';
/** The host answers itself at once, unless its firewall drops the packet. */
const CONNECT_TIMEOUT_MS = 1000;

/** Binds the address that the user has chosen. A daemon that was killed may have left a redirect in its way. */
export async function bindKubeletPort(
  listen: Listen,
  { bridge }: ClusterNetwork,
  address: HostPort,
): Promise<KubeletPort> {
  const listener = await listen(address);
  await removeRedirects(bridge);
  return { current: () => listener.port, verify() {}, close: () => listener.close() };
}

/** Redirects the first of `KUBELET_PORTS` that is free, and moves on to the next when another program takes that. */
export class RedirectedPort implements KubeletPort {
  readonly #bridge: string;
  readonly #redirects: readonly Redirect[];
  readonly #listeners: { close(): Promise<void> }[] = [];
  /** The ports that no other program has been seen to use. The first is the current one. */
  #ports: readonly number[] = KUBELET_PORTS;
  /** The port in the kernel's rules. */
  #installed: number | undefined;
  #controller: Controller | undefined;

  static async open(
    manager: Manager,
    listen: Listen,
    network: ClusterNetwork,
    nodeIps: readonly string[],
  ): Promise<KubeletPort> {
    const port = new RedirectedPort(network, nodeIps);
    try {
      for (const redirect of port.#redirects) {
        const address = { host: redirect.listener.address, port: redirect.listener.port };
        port.#listeners.push(await listen(address, (client) => port.#passToOwner(redirect, client)));
      }
    } catch (error) {
      await port.close();
      throw error;
    }
    await port.#skipTakenPorts();
    port.#controller = manager.controller({ subject: "the kubelet's port", reconcile: () => port.#reconcile() });
    port.verify();
    return port;
  }

  private constructor({ bridge, stacks }: ClusterNetwork, nodeIps: readonly string[]) {
    this.#bridge = bridge;
    this.#redirects = stacks.flatMap(({ family, listeners: { kubelet: listener } }) => {
      const nodeIp = nodeIps.find((ip) => familyOf(ip) === family);
      return nodeIp ? [{ nodeIp, listener, bypass: family === 'IPv4' ? listener.address : '::1' }] : [];
    });
  }

  current(): number {
    return this.#ports[0] ?? 0;
  }

  verify(): void {
    this.#controller?.queue.add(SINGLETON_KEY);
  }

  async close(): Promise<void> {
    await this.#controller?.close();
    await Promise.all(this.#listeners.map((listener) => listener.close()));
    if (this.#installed) await removeRedirects(this.#bridge);
  }

  async #reconcile(): Promise<Result> {
    await this.#skipTakenPorts();
    const port = this.current();
    const table = renderTable(this.#bridge, this.#redirects, port);
    if (port !== this.#installed || !(await areTablesIntact([table.id]))) await replaceTables([table]);
    else if (port) await runNft([`flush set ${table.id} ${LEASED}`, `add element ${table.id} ${LEASED} { ${port} }`]);
    this.#installed = port;
    return { requeueAfterMs: RESYNC_MS };
  }

  async #skipTakenPorts(): Promise<void> {
    for (const port of this.#ports) {
      for (const redirect of this.#redirects) (await this.#connectToOwner(redirect, port))?.destroy();
      if (port === this.current()) return;
    }
  }

  /** Until the rules change, a new owner's clients arrive here. They are passed on, so that none of them fails. */
  async #passToOwner(redirect: Redirect, client: Socket): Promise<boolean> {
    const owner = await this.#connectToOwner(redirect, this.#installed ?? this.current());
    if (!owner) return false;
    pipeline(client, owner, client, () => {});
    this.verify();
    return true;
  }

  /** Connects to the program that has bound the port, if any has, and gives the port up for good. */
  async #connectToOwner({ nodeIp, bypass }: Redirect, port: number): Promise<Socket | undefined> {
    const owner = connect({ host: nodeIp, port, localAddress: bypass });
    try {
      await once(owner, 'connect', { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
    } catch {
      return void owner.destroy();
    }
    this.#ports = this.#ports.filter((each) => each !== port);
    return owner;
  }
}

/**
 * Keeps the table, as deleting it would look like a reload of the firewall, after which all of lxpod's rules are rewritten.
 * The command fails if there is no table, and so nothing to remove.
 */
function removeRedirects(bridge: string): Promise<void> {
  return runNft([`flush chain ${kubeletTableId(bridge)} to-listener`]).catch(ignoring('failed', 'unavailable'));
}

function renderTable(bridge: string, redirects: readonly Redirect[], port: number): Table {
  const table = new Table(kubeletTableId(bridge));
  const rules = redirects.map(({ nodeIp, listener, bypass }) => {
    const { ip } = NFT_FAMILIES[familyOf(nodeIp)];
    const target = joinHostPort(listener.address, listener.port);
    return `${ip} daddr ${nodeIp} ${ip} saddr != ${bypass} tcp dport @${LEASED} dnat ${ip} to ${target}`;
  });
  table.set(LEASED, `type inet_service; timeout ${LEASE_MS / 1000}s`);
  if (port) table.add(LEASED, String(port));
  table.chain('to-listener', rules);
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
