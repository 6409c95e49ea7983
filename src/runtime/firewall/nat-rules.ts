// The rules that connect Pods to the host and to the outside: masquerading, host ports, and the way to a resolver on the
// host's loopback.
import { formatIp, type IpFamily, parseIpAddress } from '../../base/ip.ts';
import { NFT_FAMILIES, type Table } from './ruleset.ts';
import type { Endpoint } from './types.ts';

/** This comes just before the usual priority, so that a host port wins over a Service's port. */
const HOST_PORT_PRIORITY = -101;

export function addNatRules(table: Table, family: IpFamily, bridge: string): void {
  const { ip, addressType: address, loopback } = NFT_FAMILIES[family];
  table.set('pods', `type ${address}`);
  table.set('hairpins', `type ${address} . ${address}`);
  table.map('host-ports', `type inet_proto . inet_service : ${address} . inet_service`);
  table.map('host-ip-ports', `type ${address} . inet_proto . inet_service : ${address} . inet_service`);

  table.baseChain('guard', 'filter', 'prerouting', -300, [
    // Another machine must not pass for a Pod.
    `${ip} saddr @pods iifname != "${bridge}" drop`,
    // With `route_localnet`, the bridge carries loopback addresses. Only translation may put them into a packet.
    `iifname "${bridge}" ${ip} saddr ${loopback} drop`,
    `iifname "${bridge}" ${ip} daddr ${loopback} drop`,
  ]);
  // Routing a packet back to the bridge makes the kernel suggest the direct way, which the Pod has already tried.
  const redirect = family === 'IPv4' ? 'icmp type redirect' : 'icmpv6 type nd-redirect';
  table.baseChain('no-redirects', 'filter', 'output', 0, [`oifname "${bridge}" ${redirect} drop`]);

  table.chain('to-host-port', [
    `dnat ${ip} addr . port to ${ip} daddr . meta l4proto . th dport map @host-ip-ports`,
    `dnat ${ip} addr . port to meta l4proto . th dport map @host-ports`,
  ]);
  const toHostPort = 'fib daddr type local goto to-host-port';
  table.baseChain('nat-prerouting', 'nat', 'prerouting', HOST_PORT_PRIORITY, [
    `${ip} daddr != ${loopback} ${toHostPort}`,
  ]);
  // Only IPv4 can route a packet from loopback to a Pod.
  table.baseChain('nat-output', 'nat', 'output', HOST_PORT_PRIORITY, [
    family === 'IPv4' ? toHostPort : `ip6 daddr != ${loopback} ${toHostPort}`,
  ]);
  table.baseChain('nat-postrouting', 'nat', 'postrouting', 100, [
    `${ip} saddr @pods oifname != "${bridge}" masquerade`,
    // A Pod would answer its own address, or a loopback one, without sending the reply back through the host.
    `${ip} saddr . ${ip} daddr @hairpins masquerade`,
    `${ip} saddr ${loopback} oifname "${bridge}" masquerade`,
  ]);
  if (family === 'IPv4') addResolverRules(table, bridge);
}

function addResolverRules(table: Table, bridge: string): void {
  const query = `iifname "${bridge}" meta l4proto { tcp, udp } th dport 53`;
  table.map('resolvers', 'type ipv4_addr . ipv4_addr : ipv4_addr');
  table.baseChain('to-resolver', 'nat', 'prerouting', HOST_PORT_PRIORITY - 1, [
    `${query} dnat to ip saddr . ip daddr map @resolvers`,
  ]);
  // A resolver on loopback answers only clients on loopback.
  table.baseChain('nat-input', 'nat', 'input', 100, [
    `${query} ip daddr ${NFT_FAMILIES.IPv4.loopback} snat to 127.0.0.1`,
  ]);
}

/** `ip` is the endpoint's address in the table's family. */
export function addEndpointNat(table: Table, family: IpFamily, ip: string, endpoint: Endpoint): void {
  const { hostPorts, dnsForwarding } = endpoint;
  table.add('pods', ip);
  table.add('hairpins', `${ip} . ${ip}`);
  if (dnsForwarding && family === 'IPv4')
    table.add('resolvers', `${ip} . ${dnsForwarding.gateway}`, dnsForwarding.resolver);
  for (const { protocol, hostPort, containerPort, hostIp } of hostPorts) {
    const [port, target] = [`${protocol} . ${hostPort}`, `${ip} . ${containerPort}`];
    // No `hostIp` means every address of the host. `0.0.0.0` and `::` mean every address of their family.
    const address = hostIp ? parseIpAddress(hostIp) : { family, bits: 0n };
    if (address?.family !== family) continue;
    if (address.bits === 0n) table.add('host-ports', port, target);
    else table.add('host-ip-ports', `${formatIp(address)} . ${port}`, target);
  }
}
