// lxpod's own bridge network: its CNI configuration, its NAT rule, and the forwarding of Pods' DNS queries.
import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { clusterNetwork } from '../../base/cluster-network.ts';
import { ignoring, wrapError } from '../../base/errors.ts';
import { readSmallFile } from '../../base/host/files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { type ProgramRunner, runProgram, tryProgram } from '../../base/host/program.ts';
import { hostRoutes } from '../../base/host/routes.ts';
import { formatCidr } from '../../base/ip.ts';
import { withLock } from '../../base/state/lock.ts';
import type { NetworkConfig } from './types.ts';

export interface Bridge {
  readonly name: string;
  /** The Pods' addresses, such as `10.173.0.0/16`. */
  readonly range: string;
  /** The host's own address in that range. */
  readonly gateway: string;
}

const DEFAULT_NAME = 'lxpod0';
/** The interface alias by which lxpod recognizes a bridge that it created under a name of the user's choice. */
const OWN_ALIAS = 'made by lxpod';

/** Returns the bridge that `LXPOD_BRIDGE` and `LXPOD_POD_RANGE` describe. */
export function localBridge(env: NodeJS.ProcessEnv = process.env): Bridge {
  const { bridge: name, stacks } = clusterNetwork(env);
  return { name, range: formatCidr(stacks[0].pods), gateway: stacks[0].gateway };
}

export async function bridgeConfig(bridge: Bridge, paths: Paths): Promise<NetworkConfig> {
  const ipam = {
    type: 'host-local',
    dataDir: join(paths.state, 'networks'),
    ranges: [[{ subnet: bridge.range, gateway: bridge.gateway }]],
  };
  const mtu = await outboundMtu();
  return {
    // The newest version that Ubuntu 22.04's plugins support.
    cniVersion: '0.4.0',
    name: bridge.name,
    plugins: [
      { type: 'bridge', bridge: bridge.name, isDefaultGateway: true, hairpinMode: true, mtu, ipam },
      { type: 'portmap', capabilities: { portMappings: true } },
      { type: 'bandwidth', capabilities: { bandwidth: true } },
    ],
  };
}

/**
 * Adds one masquerading rule for the whole range. The bridge plugin's `ipMasq` would run iptables many times for each
 * Pod. The rule is checked at every Pod's start, because reloading a firewall drops it.
 */
export async function ensureNat(bridge: Bridge, paths: Paths, run: ProgramRunner = tryProgram): Promise<void> {
  const exists = (): Promise<boolean> => succeeds('iptables', natRule('-C', bridge), run);
  if (await exists()) return;
  await withLock(join(paths.run, 'nat.lock'), {}, async () => {
    if (await exists()) return;
    await runProgram('iptables', natRule('-A', bridge)).catch((cause: unknown) => {
      throw wrapError('failed', `cannot set up NAT for ${bridge.range}`, cause);
    });
  });
}

/** Runs `attach`, in which the CNI plugin creates a missing bridge, and marks such a bridge as lxpod's. */
export async function withBridgeAlias<T>({ name }: Bridge, attach: () => Promise<T>): Promise<T> {
  if (name === DEFAULT_NAME || existsSync(`/sys/class/net/${name}`)) return attach();
  return attach().finally(() => tryProgram('ip', ['link', 'set', 'dev', name, 'alias', OWN_ALIAS]));
}

/** Whether the bridge exists and was not created by lxpod. */
export function isForeignBridge({ name }: Bridge): boolean {
  const alias = readSmallFile(`/sys/class/net/${name}/ifalias`);
  return name !== DEFAULT_NAME && alias !== undefined && alias.trim() !== OWN_ALIAS;
}

/** Removes the bridge's firewall rules, and the bridge too if lxpod created it. No Pod may be using them. */
export async function removeBridge(bridge: Bridge): Promise<void> {
  if (await succeeds('iptables', natRule('-C', bridge))) await runProgram('iptables', natRule('-D', bridge));
  if (!isForeignBridge(bridge) && (await succeeds('ip', ['link', 'show', 'dev', bridge.name])))
    await runProgram('ip', ['link', 'delete', 'dev', bridge.name, 'type', 'bridge']);
  await removeDnsForwarding(bridge);
}

async function succeeds(program: string, args: string[], run: ProgramRunner = tryProgram): Promise<boolean> {
  return (await run(program, args)).status === 0;
}

function natRule(action: '-C' | '-A' | '-D', { name, range }: Bridge): string[] {
  const match = ['-s', range, '!', '-o', name, '-m', 'comment', '--comment', 'lxpod'];
  return ['--wait', '-t', 'nat', action, 'POSTROUTING', ...match, '-j', 'MASQUERADE'];
}

const LOOPBACK = '127.0.0.0/8';

type IptablesRule = readonly [table: string, chain: string, ...match: string[]];

/**
 * Forwards the DNS queries that Pods send to the bridge's address to `resolver`, an IPv4 address on the host's
 * loopback, which Pods can't reach. The kernel does the forwarding, so it works while no lxpod process runs. The rules
 * are checked on every call, because reloading a firewall drops them.
 */
export async function addDnsForwarding(bridge: Bridge, resolver: string, paths: Paths): Promise<void> {
  const rules = dnsRules(bridge, resolver);
  const has = (rule: IptablesRule): Promise<boolean> => succeeds('iptables', iptablesArgs('-C', bridge, rule));
  // The rules are added in order, so if the last one exists, all do.
  const last = rules.at(-1);
  if (last && (await has(last))) return;
  await withLock(join(paths.run, 'nat.lock'), {}, async () => {
    for (const rule of rules) if (!(await has(rule))) await runProgram('iptables', iptablesArgs('-I', bridge, rule));
  });
}

/** Lets forwarded packets reach loopback. Call it after `addDnsForwarding`, whose rules keep all others out. */
export function enableRouteLocalnet({ name }: Bridge): Promise<void> {
  return writeFile(`/proc/sys/net/ipv4/conf/${name}/route_localnet`, '1');
}

/** Removes the forwarding rules, whichever resolver they name. */
async function removeDnsForwarding({ name }: Bridge): Promise<void> {
  for (const table of ['nat', 'raw']) {
    const { stdout } = await tryProgram('iptables', ['--wait', '-t', table, '-S']);
    const own = stdout.split('\n').filter((line) => line.includes(` -i ${name} `) && line.includes(' lxpod-dns '));
    for (const line of own) await runProgram('iptables', ['--wait', '-t', table, '-D', ...line.split(' ').slice(1)]);
  }
}

function dnsRules({ gateway }: Bridge, resolver: string): IptablesRule[] {
  const toResolver = ['-d', gateway, '--dport', '53', '-j', 'DNAT', '--to', resolver];
  return [
    // Pods must not reach anything else on the host's loopback.
    ['raw', 'PREROUTING', '-d', LOOPBACK, '-j', 'DROP'],
    ['raw', 'PREROUTING', '-s', LOOPBACK, '-j', 'DROP'],
    // Resolvers on loopback answer only clients on loopback.
    ['nat', 'INPUT', '-d', LOOPBACK, '-j', 'SNAT', '--to-source', '127.0.0.1'],
    ['nat', 'PREROUTING', '-p', 'tcp', ...toResolver],
    ['nat', 'PREROUTING', '-p', 'udp', ...toResolver],
  ];
}

function iptablesArgs(action: '-C' | '-I', { name }: Bridge, [table, chain, ...match]: IptablesRule): string[] {
  return ['--wait', '-t', table, action, chain, '-i', name, '-m', 'comment', '--comment', 'lxpod-dns', ...match];
}

const ETHERNET_MTU = 1500;

/** Returns the default route's MTU, at most 1500. Clouds and VPNs often have a smaller one, and drop larger packets. */
async function outboundMtu(): Promise<number> {
  const route = hostRoutes().find(({ range }) => range.prefix === 0);
  const text = route && (await readFile(`/sys/class/net/${route.device}/mtu`, 'utf8').catch(ignoring('ENOENT')));
  return Math.min(Number(text) || ETHERNET_MTU, ETHERNET_MTU);
}
