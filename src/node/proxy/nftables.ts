// The rules of the tables `ip lxpod` and `ip6 lxpod`. A connection's first packet finds its Service's chain in a verdict
// map, and conntrack translates the others, so a change never moves an open connection.
//
// No rule has an anonymous set. `nft` reads every set of the host before each change, which would make all changes slow.
import type { IpStack, SocketAddress } from '../../base/cluster-network.ts';
import { familyOf, formatCidr, type IpFamily, rangeContains } from '../../base/ip.ts';
import { API_SERVICE, CLUSTER_DNS } from '../../kube/types/core.ts';
import { keyOf } from '../../kube/types/meta.ts';
import { NFT_FAMILIES, type Table } from '../../runtime/firewall/ruleset.ts';
import type { Frontend, Route } from './routes.ts';

export const SERVICE_TABLES = { IPv4: 'ip lxpod', IPv6: 'ip6 lxpod' } as const satisfies Record<IpFamily, string>;

export interface TableConfig {
  readonly bridge: string;
  readonly stack: IpStack;
  /** The cluster IP of the `kubernetes` Service. Only the table of its family redirects it. */
  readonly apiAddress?: string;
}

/** An element that a route wants in one of the shared sets. Other routes may want the same key. */
export interface Claim {
  readonly route: Route;
  /** Claims can conflict only if they are in the same group. */
  readonly group: string;
  readonly set: 'cluster-ips' | 'external-ips' | 'node-ports' | 'external-endpoints';
  readonly key: string;
  readonly verdict?: string;
}

/** The priorities `dstnat`, `filter` and `srcnat`. */
const PRIORITIES = { dnat: -100, filter: 0, snat: 100 };

/** Adds the chains and sets that don't depend on any Service. */
export function renderBase(table: Table, config: TableConfig): void {
  const { family, services } = config.stack;
  const { ip, addressType, loopback } = NFT_FAMILIES[family];
  const [port, portType] = ['meta l4proto . th dport', 'inet_proto . inet_service'];
  const [destination, destinationType] = [`${ip} daddr . ${port}`, `${addressType} . ${portType}`];
  for (const name of ['cluster-ips', 'external-ips', 'shadowed-external-ips'])
    table.map(name, `type ${destinationType} : verdict`);
  table.map('node-ports', `type ${portType} : verdict`);
  table.set('external-endpoints', `type ${destinationType}`);

  const unlessLoopback = `${ip} daddr != ${loopback} jump services`;
  // Another host may have a route to the Service range, but only this host's Pods may reach the listeners through it.
  table.baseChain('nat-prerouting', 'nat', 'prerouting', PRIORITIES.dnat, [
    `iifname "${config.bridge}" jump listeners`,
    unlessLoopback,
  ]);
  // IPv6 can't route from loopback to a Pod. A client that is refused at ::1 goes on to 127.0.0.1.
  table.baseChain('nat-output', 'nat', 'output', PRIORITIES.dnat, [
    'jump listeners',
    family === 'IPv4' ? 'jump services' : unlessLoopback,
  ]);
  // A reply must pass through the host to be translated back. A Pod's always does, and another machine's may not.
  table.baseChain('nat-postrouting', 'nat', 'postrouting', PRIORITIES.snat, [
    `ct status dnat ${destination} @external-endpoints masquerade`,
  ]);
  table.chain('services', [
    `${destination} vmap @cluster-ips`,
    `${destination} vmap @external-ips`,
    `fib daddr type local ${port} vmap @node-ports`,
    `${destination} vmap @shadowed-external-ips`,
    `${ip} daddr ${formatCidr(services)} goto refuse`,
  ]);
  table.chain('refuse', ['meta l4proto tcp reject with tcp reset', 'reject']);
  renderListeners(table, config);
}

/** Leads the cluster IPs of DNS and of the API to their listeners. */
function renderListeners(table: Table, { bridge, stack, apiAddress }: TableConfig): void {
  const { family, dns, gateway, listeners } = stack;
  const { ip } = NFT_FAMILIES[family];
  const entries = [
    ...CLUSTER_DNS.ports.map(({ protocol, port }) => ({ address: dns, protocol, port, listener: listeners.dns })),
    { address: apiAddress, protocol: 'TCP', port: API_SERVICE.port, listener: listeners.api },
  ].map((entry) => ({ ...entry, dport: `${entry.protocol.toLowerCase()} dport` }));
  const redirects = entries.filter(({ address }) => address && familyOf(address) === family);
  table.chain(
    'listeners',
    redirects.map(({ address, dport, port, listener }) => `${ip} daddr ${address} ${dport} ${port} ${dnat(listener)}`),
  );
  if (family === 'IPv4') return;

  // Unlike loopback, the gateway's address can be reached from the LAN, and by a Pod that avoids the cluster IP.
  table.baseChain('filter-input', 'filter', 'input', PRIORITIES.filter, [
    `${ip} daddr ${gateway} iifname != "lo" jump listeners-guard`,
  ]);
  table.chain('listeners-guard', [
    ...redirects.map(
      ({ address, dport, listener }) =>
        `iifname "${bridge}" ${dport} ${listener.port} ct original ${ip} daddr ${address} return`,
    ),
    ...entries.map(({ dport, listener }) => `${dport} ${listener.port} goto refuse`),
  ]);
}

/** Adds the chains and sets that belong to the route alone. */
export function renderRoute(table: Table, route: Route): void {
  const { family, protocol, frontends, targets, affinitySeconds } = route;
  const { ip, addressType, loopback } = NFT_FAMILIES[family];
  const translate = (target: SocketAddress): string => `meta l4proto ${protocol} ${dnat(target)}`;
  const chain = nameOf('service', route);
  if (affinitySeconds === undefined) {
    table.chain(chain, pickOne(targets.map(translate)));
  } else {
    const endpoints = targets.map((target) => {
      const [name, clients] = [nameOf('endpoint', route, target), nameOf('affinity', route, target)];
      // The timeout is in the rule, so that the set and its clients outlive a change of it. If the set is full, the
      // first rule fails and the second still runs.
      table.set(clients, `type ${addressType}; flags dynamic,timeout`);
      table.chain(name, [`update @${clients} { ${ip} saddr timeout ${affinitySeconds}s }`, translate(target)]);
      return { clients, verdict: `goto ${name}` };
    });
    table.chain(chain, [
      ...endpoints.map(({ clients, verdict }) => `${ip} saddr @${clients} ${verdict}`),
      ...pickOne(endpoints.map(({ verdict }) => verdict)),
    ]);
  }

  for (const { excludesLoopback, sourceRanges } of frontends.filter(hasFirewall)) {
    table.chain(nameOf('firewall', route), [
      ...(excludesLoopback ? [`${ip} daddr ${loopback} return`] : []),
      ...(sourceRanges?.map((range) => `${ip} saddr ${range} goto ${chain}`) ?? []),
      sourceRanges ? 'drop' : `goto ${chain}`,
    ]);
  }
}

export function claimsOf(route: Route, { pods }: IpStack): Claim[] {
  const { protocol, frontends, targets } = route;
  const frontendClaims = frontends.map((frontend): Claim => {
    const port = `${protocol} . ${frontend.port}`;
    const key = frontend.address ? `${frontend.address} . ${port}` : port;
    const verdict = `goto ${nameOf(hasFirewall(frontend) ? 'firewall' : 'service', route)}`;
    if (frontend.kind === 'clusterIP') return { route, group: key, set: 'cluster-ips', key, verdict };
    return { route, group: port, set: frontend.address ? 'external-ips' : 'node-ports', key, verdict };
  });
  const targetClaims = targets
    .filter(({ address }) => !rangeContains(pods, address))
    .map(({ address, port }): Claim => {
      const key = `${address} . ${protocol} . ${port}`;
      return { route, group: key, set: 'external-endpoints', key };
    });
  return [...frontendClaims, ...targetClaims];
}

/** Adds the elements of one group of claims. Where two conflict, the earlier one wins. */
export function renderClaims(table: Table, claims: readonly Claim[]): void {
  const granted = new Set<string>();
  let isHostTaken = false;
  for (const { set, key, verdict } of claims) {
    if (granted.has(`${set} ${key}`)) continue;
    granted.add(`${set} ${key}`);
    // An earlier claim on every address of the host goes first, in case this address is one of them.
    table.add(set === 'external-ips' && isHostTaken ? 'shadowed-external-ips' : set, key, verdict);
    isHostTaken ||= set === 'node-ports';
  }
}

/** Spreads connections evenly: with N statements remaining, a rule takes one in N of the connections that reach it. */
function pickOne(statements: readonly string[]): string[] {
  if (statements.length === 0) return ['goto refuse'];
  return statements.map((statement, index) => {
    const remaining = statements.length - index;
    return remaining > 1 ? `numgen random mod ${remaining} 0 ${statement}` : statement;
  });
}

function hasFirewall({ excludesLoopback, sourceRanges }: Frontend): boolean {
  return Boolean(excludesLoopback || sourceRanges);
}

function dnat({ address, port }: SocketAddress): string {
  return `dnat to ${familyOf(address) === 'IPv6' ? `[${address}]` : address}:${port}`;
}

/** Such as `service-default/web/tcp/80`. A name can't have the colons of an IPv6 address. */
function nameOf(prefix: string, { service, protocol, port }: Route, target?: SocketAddress): string {
  const parts = [keyOf(service), protocol, port, ...(target ? [target.address, target.port] : [])];
  return `${prefix}-${parts.join('/').replace(/[^\w./-]/g, '_')}`;
}
