// Renders the script for lxpod's nftables table. It replaces all rules in one transaction. Open connections keep their
// targets, because the kernel translates by a connection's first packet.
import type { IpStack } from '../../base/cluster-network.ts';
import { formatCidr, rangeContains } from '../../base/ip.ts';
import type { Frontend, Route, Target } from './routes.ts';

export const TABLE = 'ip lxpod';

interface RulesConfig {
  readonly bridge: { name: string };
  readonly services: IpStack;
  /** Where lxpod's DNS server listens. */
  readonly dns: Target;
  /** The `kubernetes` Service, and where the daemon listens for it. */
  readonly api?: { readonly service: Target; readonly listener: Target };
}

const LOOPBACK = '127.0.0.0/8';

export function renderRules(routes: readonly Route[], config: RulesConfig): string {
  const { bridge, services, dns, api } = config;
  const apiRules = api ? [`ip daddr ${api.service.address} tcp dport ${api.service.port} ${dnat(api.listener)}`] : [];
  const chains = {
    // The bridge carries loopback addresses for DNS and for node ports on localhost. Drop those that a Pod sends
    // itself.
    guard: [
      hook('filter', 'prerouting', -300),
      ...['daddr', 'saddr'].map((side) => `iifname "${bridge.name}" ip ${side} ${LOOPBACK} drop`),
    ],
    // Another host may have a route to the Service range, but only this host's Pods may reach the API through it.
    arriving: [
      hook('nat', 'prerouting', -100),
      ...apiRules.map((rule) => `iifname "${bridge.name}" ${rule}`),
      `ip daddr != ${LOOPBACK} jump services`,
    ],
    leaving: [hook('nat', 'output', -100), ...apiRules, 'jump services'],
    services: [
      ...['udp', 'tcp'].map((protocol) => `ip daddr ${services.dns} ${protocol} dport 53 ${dnat(dns)}`),
      ...routes.flatMap((route, index) =>
        route.frontends.flatMap((frontend) => frontendRules(route, frontend, `port${index}`)),
      ),
      `ip daddr ${formatCidr(services.services)} goto refuse`,
    ],
    refuse: ['meta l4proto tcp reject with tcp reset', 'reject'],
    ...Object.fromEntries(routes.map((route, index) => [`port${index}`, targetRules(route)])),
    replies: [hook('nat', 'postrouting', 100), ...masqueradeRules(routes, config)],
  };
  const body = Object.entries(chains).map(
    ([name, rules]) => `  chain ${name} {\n${rules.map((rule) => `    ${rule}\n`).join('')}  }\n`,
  );
  // Flush the table rather than delete it. Deleting would replace its hooks too, and a packet could slip through
  // meanwhile.
  return `table ${TABLE}\nflush table ${TABLE}\ntable ${TABLE} {\n${body.join('')}}\n`;
}

function dnat({ address, port }: Target): string {
  return `dnat to ${address}:${port}`;
}

function hook(type: string, name: string, priority: number): string {
  return `type ${type} hook ${name} priority ${priority};`;
}

function frontendRules({ protocol }: Route, frontend: Frontend, chain: string): string[] {
  const { address, port, excludesLoopback, sourceRanges } = frontend;
  const place = address ? `ip daddr ${address}` : 'fib daddr type local';
  const match = `${protocol} dport ${port} ${place}${excludesLoopback ? ` ip daddr != ${LOOPBACK}` : ''}`;
  if (!sourceRanges) return [`${match} goto ${chain}`];
  return [...sourceRanges.map((range) => `${match} ip saddr ${range} goto ${chain}`), `${match} drop`];
}

/** Spreads connections evenly: with N targets remaining, a rule takes one in N of the connections that reach it. */
function targetRules({ protocol, targets, sticky }: Route): string[] {
  const rules = targets.map((target, index) => {
    const left = targets.length - index;
    const match = sticky ? `jhash ip saddr mod ${left} seed ${left} 0 ` : `numgen random mod ${left} 0 `;
    return `meta l4proto ${protocol} ${left > 1 ? match : ''}${dnat(target)}`;
  });
  return [...rules, 'goto refuse'];
}

/**
 * A reply must pass through the host to be translated back. Masquerade only the connections whose replies otherwise
 * wouldn't.
 */
function masqueradeRules(routes: readonly Route[], { services }: RulesConfig): string[] {
  const addresses = [...new Set(routes.flatMap(({ targets }) => targets.map(({ address }) => address)))];
  const podAddresses = addresses.filter((address) => rangeContains(services.pods, address));
  const externalAddresses = addresses.filter((address) => !podAddresses.includes(address));
  const matches = externalAddresses.map((address) => `ip daddr ${address}`);
  return matches.map((match) => `ct status dnat ${match} masquerade`);
}
