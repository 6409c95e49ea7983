// The addresses of the Pods and Services on one host, which three environment variables choose.
import { LxpodError } from './errors.ts';
import { addressAt, formatCidr, type IpFamily, type IpRange, isUnicastRange, parseCidr, rangesOverlap } from './ip.ts';

export interface ClusterNetwork {
  /** The name of the bridge that Pods join. */
  readonly bridge: string;
  /** One for each IP family. The first is the primary family, to which `podIP` and a Service's default belong. */
  readonly stacks: readonly [IpStack, ...IpStack[]];
}

/** The addresses in one IP family. */
export interface IpStack {
  readonly family: IpFamily;
  readonly pods: IpRange;
  /** The host's address on the bridge, and the first in `pods`. */
  readonly gateway: string;
  readonly services: IpRange;
  /** The cluster IP of the DNS server, and the tenth in `services`. */
  readonly dns: string;
  /**
   * Where the DNS server, the API and the kubelet listen for Pods. nftables translates the addresses that Pods know to
   * these. Only root can bind the ports, so no other user can answer in their place. IPv4 uses loopback, and IPv6, which
   * can't route there, the gateway.
   */
  readonly listeners: Readonly<Record<'dns' | 'api' | 'kubelet', SocketAddress>>;
}

export interface SocketAddress {
  readonly address: string;
  readonly port: number;
}

export const DEFAULT_BRIDGE = 'lxpod0';
/** The first addresses of a Service range are reserved for the API and DNS. */
export const RESERVED_SERVICE_ADDRESSES = 11;
/** The kubelet's port at the Node's addresses, and the one that it takes while another program has that. */
export const KUBELET_PORTS = [10250, 26250] as const;
export const KUBELET_LISTENER_PORT = 650;

const DEFAULT_POD_RANGE = '10.173.0.0/16';
const DEFAULT_SERVICE_RANGES = { IPv4: '10.174.0.0/16', IPv6: 'fd6c:7870:6f64:174::/112' };
/** The shortest and the longest prefix that each variable may have. */
const PREFIXES = {
  LXPOD_POD_RANGE: { IPv4: [8, 30], IPv6: [48, 126] },
  LXPOD_SERVICE_RANGE: { IPv4: [12, 27], IPv6: [64, 123] },
} as const;

type RangeVariable = keyof typeof PREFIXES;

/** Reads `LXPOD_BRIDGE`, `LXPOD_POD_RANGE` and `LXPOD_SERVICE_RANGE`. */
export function clusterNetwork(env: NodeJS.ProcessEnv = process.env): ClusterNetwork {
  const bridge = env.LXPOD_BRIDGE || DEFAULT_BRIDGE;
  if (!/^\w[\w.-]{0,14}$/.test(bridge))
    throw invalid('LXPOD_BRIDGE', `${JSON.stringify(bridge)} is not a name for a network interface`);
  const [primary, ...others] = parseRanges('LXPOD_POD_RANGE', env.LXPOD_POD_RANGE || DEFAULT_POD_RANGE);
  const given = env.LXPOD_SERVICE_RANGE ? parseRanges('LXPOD_SERVICE_RANGE', env.LXPOD_SERVICE_RANGE) : [];
  const extra = given.find(({ family }) => ![primary, ...others].some((pods) => pods.family === family));
  if (extra) throw invalid('LXPOD_SERVICE_RANGE', `it has an ${extra.family} range, and LXPOD_POD_RANGE has none`);
  if (given.length > 1 && given[0]?.family !== primary.family)
    throw invalid('LXPOD_SERVICE_RANGE', `its ${primary.family} range must come first, as in LXPOD_POD_RANGE`);

  const stackOf = (pods: IpRange): IpStack => {
    const services = given.find(({ family }) => family === pods.family);
    return createStack(pods, services ?? parseRange('LXPOD_SERVICE_RANGE', DEFAULT_SERVICE_RANGES[pods.family]));
  };
  return { bridge, stacks: [stackOf(primary), ...others.map(stackOf)] };
}

/** Returns `undefined` if the host's Pods don't have that family. */
export function findStack(family: string): IpStack | undefined {
  return clusterNetwork().stacks.find((stack) => stack.family === family);
}

export function serviceRanges(): string[] {
  return clusterNetwork().stacks.map(({ services }) => formatCidr(services));
}

function createStack(pods: IpRange, services: IpRange): IpStack {
  const { family } = pods;
  // An IPv4 Pod range as wide as 10.0.0.0/8 holds the default Service range, and works. `doctor` warns of it.
  if (family === 'IPv6' && rangesOverlap(pods, services))
    throw invalid('LXPOD_SERVICE_RANGE', `${formatCidr(services)} overlaps the Pods' ${formatCidr(pods)}`);
  const gateway = addressAt(pods, 1);
  const listener = (offset: number, port: number): SocketAddress => ({
    address: family === 'IPv4' ? addressAt(services, offset).replace(/^\d+/, '127') : gateway,
    port,
  });
  // Another DNS server may hold port 53 on every address.
  const listeners = { dns: listener(10, 553), api: listener(1, 643), kubelet: listener(1, KUBELET_LISTENER_PORT) };
  return { family, pods, gateway, services, dns: addressAt(services, 10), listeners };
}

function parseRanges(variable: RangeVariable, text: string): [IpRange, ...IpRange[]] {
  const [first = '', ...others] = text.split(',');
  const ranges: [IpRange, ...IpRange[]] = [
    parseRange(variable, first),
    ...others.map((each) => parseRange(variable, each)),
  ];
  if (new Set(ranges.map(({ family }) => family)).size < ranges.length)
    throw invalid(variable, 'it may have one IPv4 range and one IPv6 range');
  return ranges;
}

function parseRange(variable: RangeVariable, text: string): IpRange {
  const range = parseCidr(text.trim());
  if (!range) throw invalid(variable, `${JSON.stringify(text)} is not a range such as 10.0.0.0/16 or fd00::/64`);
  const [shortest, longest] = PREFIXES[variable][range.family];
  if (range.prefix < shortest || range.prefix > longest)
    throw invalid(variable, `the prefix must be from /${shortest} to /${longest} for ${range.family}`);
  if (!isUnicastRange(range))
    throw invalid(variable, `${formatCidr(range)} has loopback, link-local, multicast or reserved addresses`);
  return range;
}

function invalid(variable: string, reason: string): LxpodError {
  return new LxpodError('invalid', `${variable}: ${reason}`);
}
