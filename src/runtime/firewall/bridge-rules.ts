// The rules in nftables' bridge family, which see a frame before the bridge forwards it. They do two things.
//
// They stop forgery: a Pod's port passes only frames from the Pod's own addresses. Every other rule relies on that.
//
// They hand all unicast between Pods to the host's router. A bridged packet meets conntrack and the forward hook only if
// the module br_netfilter is on, which would affect every bridge of the host. A routed one always does, so policies
// hold, and a Service's reply is translated back without hiding the client behind the gateway's address.
import { familyOf, formatIp, parseIpAddress } from '../../base/ip.ts';
import type { Direction } from '../../kube/machinery/network-policy.ts';
import type { Table } from './ruleset.ts';
import type { Endpoint } from './types.ts';

export const NEIGHBOR_DISCOVERY = 'icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }';

/** The address that a neighbor advertisement is about. nft has a name for it only from version 1.0.9. */
export const ADVERTISED_ADDRESS = '@th,64,128';

export function addBridgeRules(table: Table, bridgeMac: string): void {
  table.map('ports', 'type ifname : verdict');
  table.set('macs', 'type ether_addr');
  table.set('ingress-isolated', 'type ifname');
  table.set('egress-isolated', 'type ifname');

  // The second rule is for the frames of ports that aren't Pods.
  table.baseChain('prerouting', 'filter', 'prerouting', -300, ['iifname vmap @ports', 'ether daddr @macs goto route']);
  table.chain('from-ipv6', ['icmpv6 type { nd-router-advert, nd-redirect, mld-listener-query } drop', 'goto route']);
  // Policies don't know link-local addresses, so those may only find neighbors.
  table.chain('from-link-local', [
    `${NEIGHBOR_DISCOVERY} accept`,
    'icmpv6 type { mld-listener-report, mld2-listener-report } accept',
    'drop',
  ]);
  table.chain('route', [
    'ether type arp accept',
    `${NEIGHBOR_DISCOVERY} accept`,
    `meta pkttype other meta pkttype set host ether daddr set ${bridgeMac}`,
  ]);

  // What the bridge still forwards is multicast and broadcast, for which policies have no rules. The exception is a
  // packet that br_netfilter has translated for a Pod, and that one meets the forward hook.
  table.baseChain('forward', 'filter', 'forward', -200, [
    'ether daddr @macs accept',
    'ether type arp accept',
    `${NEIGHBOR_DISCOVERY} accept`,
    'iifname @egress-isolated drop',
    'oifname @ingress-isolated drop',
  ]);
}

export function addPortRules(table: Table, { veth, mac, ips }: Endpoint, isolated: readonly Direction[]): void {
  const rules = ips.flatMap((ip) => (familyOf(ip) === 'IPv4' ? ipv4Rules(ip, mac) : ipv6Rules(ip, mac)));
  table.chain(`port/${veth}`, [`ether saddr != ${mac} drop`, ...rules, 'drop']);
  table.add('ports', `"${veth}"`, `goto port/${veth}`);
  table.add('macs', mac);
  for (const direction of isolated) table.add(`${direction}-isolated`, `"${veth}"`);
}

// Each rule names its `ether type`, which keeps out the frames that have a VLAN tag.
function ipv4Rules(ip: string, mac: string): string[] {
  return [`ether type ip ip saddr ${ip} goto route`, `ether type arp arp saddr ether ${mac} arp saddr ip ${ip} accept`];
}

function ipv6Rules(ip: string, mac: string): string[] {
  const linkLocal = linkLocalAddress(mac);
  const isNotOwn = [parseIpAddress(ip)?.bits ?? 0n, linkLocal].map(
    (bits) => `${ADVERTISED_ADDRESS} != 0x${bits.toString(16)}`,
  );
  return [
    `icmpv6 type nd-neighbor-advert ${isNotOwn.join(' ')} drop`,
    `ether type ip6 ip6 saddr ${ip} goto from-ipv6`,
    `ether type ip6 ip6 saddr ${formatIp({ family: 'IPv6', bits: linkLocal })} goto from-link-local`,
  ];
}

/** The address that the kernel derives from a MAC address: fe80:: with the modified EUI-64 of RFC 4291. */
export function linkLocalAddress(mac: string): bigint {
  const digits = mac.replaceAll(':', '');
  return BigInt(`0xfe80000000000000${digits.slice(0, 6)}fffe${digits.slice(6)}`) ^ (1n << 57n);
}
