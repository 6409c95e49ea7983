// The keys `security.*_filtering`: rules on the host that pass only the frames that come from a card's own addresses.
// Each sandbox that has such a card has one table in nftables' bridge family.
import type { ProgramRunner } from '../../base/host/program.ts';
import { familyOf, type IpFamily, parseIpAddress } from '../../base/ip.ts';
import { ADVERTISED_ADDRESS, linkLocalAddress } from '../firewall/bridge-rules.ts';
import { listTables, runNft } from '../firewall/nft.ts';
import { portName } from './links.ts';
import { withoutPrefix } from './plan.ts';
import type { Card } from './types.ts';

/** It must not start with `lxpod`, or the daemon would take its deletion for a flush of the firewall. */
const TABLE_PREFIX = 'bridge cards-of-lxpod-';
const INTERFACE_ID = (1n << 64n) - 1n;

export function hasFilter({ link }: Card): boolean {
  return link.type === 'bridged' && link.filter !== undefined;
}

/** Creates or replaces the sandbox's table, in one transaction. */
export async function writeFilters(sandboxId: string, cards: readonly Card[], run: ProgramRunner): Promise<void> {
  const table = tableOf(sandboxId);
  const rules = cards.flatMap((card, index) =>
    filterRules(card).map(
      (rule) => `add rule ${table} prerouting iifname "${portName(sandboxId, card, index)}" ${rule}`,
    ),
  );
  if (rules.length === 0) return;
  const chain = `add chain ${table} prerouting { type filter hook prerouting priority -300; }`;
  await runNft([`add table ${table}`, chain, `flush table ${table}`, ...rules], run);
}

/** Deletes the tables of these sandboxes, or of all. */
export async function deleteFilters(sandboxIds: readonly string[] | 'all'): Promise<void> {
  const isOwn = (table: string): boolean =>
    sandboxIds === 'all' ? table.startsWith(TABLE_PREFIX) : sandboxIds.map(tableOf).includes(table);
  await runNft((await listTables()).filter(isOwn).map((table) => `delete table ${table}`));
}

function filterRules({ link, mac, addresses }: Card): string[] {
  if (link.type !== 'bridged' || !link.filter) return [];
  const ipsOf = (family: IpFamily): string[] => addresses.map(withoutPrefix).filter((ip) => familyOf(ip) === family);
  return [
    `ether saddr != ${mac} drop`,
    `arp saddr ether != ${mac} drop`,
    // A VLAN tag would hide a packet from the rules below.
    ...(link.filter.length > 0 ? ['ether type != { arp, ip, ip6 } drop'] : []),
    ...link.filter.flatMap((family) => (family === 'IPv4' ? ipv4Rules(ipsOf(family)) : ipv6Rules(ipsOf(family), mac))),
  ];
}

function ipv4Rules(ips: readonly string[]): string[] {
  if (ips.length === 0) return ['ether type { arp, ip } drop'];
  return [`arp saddr ip != { ${ips.join(', ')} } drop`, `ip saddr != { ${ips.join(', ')} } drop`];
}

/** The card's own addresses are its fixed ones, and those that SLAAC derives from its MAC address. */
function ipv6Rules(ips: readonly string[], mac: string): string[] {
  const hex = (bits = 0n): string => `0x${bits.toString(16)}`;
  const isForeign = (address: string, interfaceId: string): string =>
    [
      ...ips.map((ip) => `${address} != ${hex(parseIpAddress(ip)?.bits)}`),
      `${interfaceId} != ${hex(linkLocalAddress(mac) & INTERFACE_ID)}`,
    ].join(' ');
  return [
    'icmpv6 type { nd-router-advert, nd-redirect } drop',
    'ip6 saddr :: icmpv6 type { nd-neighbor-solicit, nd-router-solicit, mld2-listener-report } accept',
    `icmpv6 type nd-neighbor-advert ${isForeign(ADVERTISED_ADDRESS, '@th,128,64')} drop`,
    `ether type ip6 ${isForeign('@nh,64,128', '@nh,128,64')} drop`,
  ];
}

function tableOf(sandboxId: string): string {
  return `${TABLE_PREFIX}${sandboxId.slice(0, 16)}`;
}
