// A Pod can't reach a resolver on the host's loopback. The kernel passes it the queries that Pods send to the bridge's
// address, so they are answered while no lxpod process runs.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Paths } from '../../base/host/paths.ts';
import { runProgram, tryProgram } from '../../base/host/program.ts';
import { withLock } from '../../base/state/lock.ts';
import type { Bridge } from './bridge.ts';

const LOOPBACK = '127.0.0.0/8';

type IptablesRule = readonly [table: string, chain: string, ...match: string[]];

/** `resolver` is an IPv4 address on loopback. The rules are looked for each time, since reloading a firewall drops them. */
export async function addDnsForwarding(bridge: Bridge, resolver: string, paths: Paths): Promise<void> {
  const rules = dnsRules(bridge, resolver);
  const has = async (rule: IptablesRule): Promise<boolean> =>
    (await tryProgram('iptables', iptablesArgs('-C', bridge, rule))).status === 0;
  if ((await Promise.all(rules.slice(-1).map(has))).every(Boolean)) return;
  await withLock(join(paths.run, 'nat.lock'), {}, async () => {
    for (const rule of rules) if (!(await has(rule))) await runProgram('iptables', iptablesArgs('-I', bridge, rule));
  });
}

/** Lets the relayed packets through. Call it only once the relay's rules are there, as they keep all others out. */
export function enableRouteLocalnet({ name }: Bridge): Promise<void> {
  return writeFile(`/proc/sys/net/ipv4/conf/${name}/route_localnet`, '1');
}

/** Removes the rules, whichever resolver they were made for. */
export async function removeDnsForwarding(bridge: Bridge): Promise<void> {
  for (const table of ['nat', 'raw']) {
    const { stdout } = await tryProgram('iptables', ['--wait', '-t', table, '-S']);
    const own = stdout
      .split('\n')
      .filter((line) => line.includes(` -i ${bridge.name} `) && line.includes(' lxpod-dns '));
    for (const line of own) await runProgram('iptables', ['--wait', '-t', table, '-D', ...line.split(' ').slice(1)]);
  }
}

function dnsRules({ gateway }: Bridge, resolver: string): IptablesRule[] {
  return [
    // Nothing else on the host's loopback may come within a Pod's reach.
    ['raw', 'PREROUTING', '-d', LOOPBACK, '-j', 'DROP'],
    ['raw', 'PREROUTING', '-s', LOOPBACK, '-j', 'DROP'],
    // Such resolvers answer only clients on loopback.
    ['nat', 'INPUT', '-d', LOOPBACK, '-j', 'SNAT', '--to-source', '127.0.0.1'],
    ...['tcp', 'udp'].map((protocol): IptablesRule => [
      'nat',
      'PREROUTING',
      '-d',
      gateway,
      '-p',
      protocol,
      '--dport',
      '53',
      '-j',
      'DNAT',
      '--to',
      resolver,
    ]),
  ];
}

function iptablesArgs(action: '-C' | '-I', { name }: Bridge, [table, chain, ...match]: IptablesRule): string[] {
  return ['--wait', '-t', table, action, chain, '-i', name, '-m', 'comment', '--comment', 'lxpod-dns', ...match];
}
