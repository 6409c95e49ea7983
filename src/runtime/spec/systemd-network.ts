// The files that tell a system container's network managers about the Pod's network, which is up before the system boots.
// They leave the Pod's links alone, and still manage any link that the system makes for itself.
import { isIP } from 'node:net';
import { readResolvConf, RESOLVED_UPSTREAM_FILE, SYSTEMD_RESOLVED_STUB } from '../cni/host-dns.ts';
import type { DnsConfig } from '../config.ts';

/** The names of the links in a Pod's network namespace: that of the Pod network, and those of its network cards. */
export interface PodLinks {
  readonly pod: string;
  readonly cards: readonly string[];
}

/** Where each file is mounted. systemd-networkd takes the first unit that matches a link, so these outrank netplan's. */
export const NETWORK_FILES = {
  'pod.network': '/run/systemd/network/00-lxpod.network',
  'cards.network': '/run/systemd/network/00-lxpod-cards.network',
  'networkd.conf': '/run/systemd/networkd.conf.d/00-lxpod.conf',
  'wait-online.conf': '/run/systemd/system/systemd-networkd-wait-online.service.d/zz-lxpod.conf',
  'resolved.conf': '/run/systemd/resolved.conf.d/00-lxpod.conf',
  'NetworkManager.conf': '/run/NetworkManager/conf.d/zz-lxpod.conf',
  'netplan.yaml': '/run/netplan/zz-lxpod.yaml',
} as const;

export type NetworkFile = keyof typeof NETWORK_FILES;

type NetworkFiles = Partial<Record<NetworkFile, string>>;

/** `links` is undefined on the host's network. */
export function networkFiles(dns: DnsConfig, links: PodLinks | undefined): NetworkFiles {
  return links ? podNetworkFiles(dns, links) : hostNetworkFiles(dns);
}

function podNetworkFiles(dns: DnsConfig, { pod, cards }: PodLinks): NetworkFiles {
  return {
    // System images ask for an address by DHCP, and drop the Pod's. systemd-resolved takes its servers from this unit too.
    'pod.network': `[Match]\nName=${pod}\n\n[Network]\nKeepConfiguration=yes\nDHCP=no\nIPv6AcceptRA=no\n${dnsSettings(dns)}`,
    // This is for images that don't run networkd.
    'resolved.conf': `[Resolve]\n${dnsSettings(dns)}`,
    'NetworkManager.conf': networkManagerDropIn([pod, ...cards]),
    'netplan.yaml': netplanOverride([pod, ...cards]),
    ...(cards.length > 0 && {
      'cards.network': unmanagedUnit(cards),
      'networkd.conf': '[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n',
    }),
  };
}

function hostNetworkFiles(dns: DnsConfig): NetworkFiles {
  // resolved takes the address of the host's stub for its own, and ignores it.
  const behindStub = (server: string): readonly string[] =>
    server === SYSTEMD_RESOLVED_STUB ? readResolvConf(RESOLVED_UPSTREAM_FILE).servers : [server];
  const hostPortsUnused = 'DNSStubListener=no\nLLMNR=no\nMulticastDNS=no\n';
  return {
    'pod.network': unmanagedUnit(['*']),
    // With no link to manage, it would hold the boot up for two minutes, and then fail.
    'wait-online.conf': '[Service]\nExecStart=\nExecStart=-true\n',
    'resolved.conf': `[Resolve]\n${dnsSettings({ ...dns, servers: dns.servers.flatMap(behindStub) })}${hostPortsUnused}`,
    'NetworkManager.conf': networkManagerDropIn(['*']),
  };
}

function unmanagedUnit(names: readonly string[]): string {
  return `[Match]\nName=${names.join(' ')}\n\n[Link]\nUnmanaged=yes\n`;
}

/** An image's files in /etc are read later and may reset `unmanaged-devices`, so the links have a section of their own too. */
function networkManagerDropIn(names: readonly string[]): string {
  const devices = names.map((name) => `interface-name:${name}`).join(';');
  return [
    '[main]\nrc-manager=unmanaged\nhostname-mode=none\n',
    `[keyfile]\nunmanaged-devices+=${devices}\n`,
    // Elsewhere, udev keeps NetworkManager from taking a nested engine's links.
    `[device-lxpod]\nmatch-device=${devices};interface-name:veth*\nmanaged=0\n`,
  ].join('\n');
}

/** `netplan apply` flushes the addresses of each link that it renders for NetworkManager, even an unmanaged one. */
function netplanOverride(names: readonly string[]): string {
  const ethernets = Object.fromEntries(names.map((name) => [name, { renderer: 'networkd', optional: true }]));
  return `${JSON.stringify({ network: { version: 2, ethernets } })}\n`;
}

/** Leaves out what is no address or domain, as a C library does. In a unit, it could be systemd's own syntax. */
function dnsSettings({ servers, searches }: DnsConfig): string {
  const domains = searches.filter((name) => /^\w[\w.-]*$/.test(name));
  return `DNS=${servers.filter((server) => isIP(server)).join(' ')}\nDomains=${domains.join(' ')}\n`;
}
