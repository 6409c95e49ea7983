import { isIPv4 } from 'node:net';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { formatIpv4, formatIpv4Range, type Ipv4Range, parseIpv4Range } from '../../base/net.ts';
import { createOnAllMembers } from '../../runtime/engine/cluster.ts';
import type { Engine } from '../../runtime/engine/engine.ts';

/** One of the engine's bridges, as Pods use it. */
export interface Bridge {
  readonly name: string;
  readonly range: Ipv4Range;
  readonly gateway: string;
  readonly dhcp: boolean;
  /** If the bridge doesn't have the range that was asked for, the reason. */
  readonly mismatch?: string;
}

interface EngineNetwork {
  readonly type: string;
  readonly managed: boolean;
  readonly status: string;
  readonly config: Readonly<Record<string, string | undefined>>;
  readonly used_by: readonly string[] | null;
}

/** The config key that marks a bridge that `lxe` has created. No other bridge is ever changed. */
export const BRIDGE_KEY = 'user.lxpod.bridge';

export function parseBridgeRange(text: string): Ipv4Range {
  const range = parseIpv4Range(text);
  if (range.prefix < 8 || range.prefix > 30) throw new LxpodError('invalid', `${text} is not from a /8 to a /30`);
  return range;
}

export function networkPath(name: string): string {
  return `/1.0/networks/${encodeURIComponent(name)}`;
}

/** Creates the bridge if it is missing. One that `lxe` created moves to the `wanted` range, unless it is in use. */
export async function ensureBridge(engine: Engine, name: string, wanted: Ipv4Range | undefined): Promise<Bridge> {
  const address = wanted ? `${formatIpv4(wanted.first + 1)}/${wanted.prefix}` : 'auto';
  const read = (): Promise<EngineNetwork> => engine.call('GET', networkPath(name));
  let network = await read().catch(ignoring('not-found'));
  if (!network || network.status === 'Pending') {
    // Pods get their name servers from kubelet, so the bridge's dnsmasq needs no DNS.
    const config = { 'ipv4.address': address, 'ipv4.nat': 'true', 'ipv6.address': 'none', 'raw.dnsmasq': 'port=0' };
    const rest = { description: "Kubernetes' Pods", config: { ...config, [BRIDGE_KEY]: 'true' } };
    await createOnAllMembers(engine, '/1.0/networks', { perMember: { name, type: 'bridge' }, rest });
    network = await read();
  }

  const bridge = toBridge(engine, name, network);
  if (!wanted || formatIpv4Range(wanted) === formatIpv4Range(bridge.range)) return bridge;
  const stays = `the bridge ${name} keeps its range ${formatIpv4Range(bridge.range)} in place of ${formatIpv4Range(wanted)}`;
  if (!network.config[BRIDGE_KEY]) return { ...bridge, mismatch: `${stays}, as lxe did not make it` };
  if (network.used_by?.some((user) => user.startsWith('/1.0/instances/'))) {
    return { ...bridge, mismatch: `${stays} for as long as it is in use` };
  }
  await engine.callAndWait('PATCH', networkPath(name), { body: { config: { 'ipv4.address': address } } });
  return toBridge(engine, name, await read());
}

function toBridge(engine: Engine, name: string, { type, managed, config }: EngineNetwork): Bridge {
  const hint = 'Name another with --bridge-name, or use --network-plugin cni.';
  if (type !== 'bridge' || !managed) {
    throw new LxpodError('unavailable', `${name} is not a bridge that ${engine.title} manages`, { hint });
  }
  const address = config['ipv4.address'] ?? '';
  const [gateway = ''] = address.split('/');
  if (!isIPv4(gateway)) throw new LxpodError('unavailable', `the bridge ${name} has no IPv4 address`, { hint });
  const dhcp = !/^(false|no|off|0)$/i.test(config['ipv4.dhcp'] ?? '');
  return { name, range: parseIpv4Range(address), gateway: config['ipv4.dhcp.gateway'] || gateway, dhcp };
}
