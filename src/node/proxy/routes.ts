// Turns a Service and its EndpointSlices into routes. Addresses and numbers are parsed on the way, so no text from a
// manifest can reach the nftables script through them.
import type { SocketAddress } from '../../base/cluster-network.ts';
import { formatCidr, formatIp, type IpFamily, parseCidr, parseIpAddress } from '../../base/ip.ts';
import {
  getClusterIps,
  hasLoadBalancer,
  isApiService,
  isDnsService,
  type Service,
  type ServicePort,
} from '../../kube/types/core.ts';
import { type Endpoint, type EndpointSlice, isEndpointReady } from '../../kube/types/discovery.ts';
import type { Stored } from '../../kube/types/meta.ts';

/**
 * An address and port at which clients reach a Service: its cluster IP, an external IP, a node port or a load balancer.
 */
export interface Frontend {
  readonly kind: 'clusterIP' | 'externalIP' | 'nodePort' | 'loadBalancer';
  /** Undefined means every address of the host. */
  readonly address?: string;
  readonly port: number;
  /** Whether loopback addresses are excluded, because a program on the host listens on the port there. */
  readonly excludesLoopback?: boolean;
  /** If set, only clients in these ranges may connect. */
  readonly sourceRanges?: readonly string[];
}

/** One port of a Service, in one IP family. */
export interface Route {
  readonly service: Stored<Service>;
  readonly family: IpFamily;
  readonly protocol: (typeof PROTOCOLS)[number];
  readonly port: number;
  readonly frontends: readonly Frontend[];
  /** The endpoints that get new connections. */
  readonly targets: readonly SocketAddress[];
  /** With `sessionAffinity: ClientIP`, how long a client keeps its target after its last new connection. */
  readonly affinitySeconds?: number;
}

const PROTOCOLS = ['tcp', 'udp', 'sctp'] as const;
const SOURCE_RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';

/**
 * `slices` are the Service's own. `loopbackPorts` has the ports, such as `443/TCP`, on which the host's own programs
 * listen on loopback. The Services of the API and of DNS have no routes, because they lead to their listeners.
 */
export function routesOf(
  service: Stored<Service>,
  slices: readonly EndpointSlice[],
  family: IpFamily,
  loopbackPorts: ReadonlySet<string> = new Set(),
): Route[] {
  const { ports = [], sessionAffinityConfig } = service.spec ?? {};
  const [address] = addressesIn(family, getClusterIps(service));
  if (!address || isApiService(service) || isDnsService(service)) return [];
  const affinitySeconds = sessionAffinityConfig?.clientIP?.timeoutSeconds;
  return ports.flatMap((servicePort) => {
    const { port } = servicePort;
    const protocol = PROTOCOLS.find((each) => each.toUpperCase() === servicePort.protocol);
    if (!protocol || !isPort(port)) return [];
    const frontends: Frontend[] = [
      { kind: 'clusterIP', address, port },
      ...externalFrontendsOf(service, servicePort, family, loopbackPorts),
    ];
    const targets = targetsOf(slices, servicePort, family);
    return [{ service, family, protocol, port, frontends, targets, affinitySeconds }];
  });
}

function externalFrontendsOf(
  service: Service,
  { port, protocol, nodePort = 0 }: ServicePort,
  family: IpFamily,
  loopbackPorts: ReadonlySet<string>,
): Frontend[] {
  const { externalIPs = [], loadBalancerIP } = service.spec ?? {};
  const frontends = addressesIn(family, externalIPs).map((address): Frontend => ({
    kind: 'externalIP',
    address,
    port,
  }));
  if (isPort(nodePort)) frontends.push({ kind: 'nodePort', port: nodePort });
  const [address] = addressesIn(family, [loadBalancerIP]);
  if (hasLoadBalancer(service) && (address || !loadBalancerIP)) {
    const excludesLoopback = loopbackPorts.has(`${port}/${protocol}`);
    const sourceRanges = sourceRangesOf(service, family);
    frontends.push({ kind: 'loadBalancer', address, port, excludesLoopback, sourceRanges });
  }
  return frontends;
}

/** Ranges that are all of the other family admit nobody in this one. */
function sourceRangesOf({ spec, metadata }: Service, family: IpFamily): string[] | undefined {
  const annotated = metadata?.annotations?.[SOURCE_RANGES_ANNOTATION]?.trim();
  const ranges = spec?.loadBalancerSourceRanges ?? (annotated ? annotated.split(',') : undefined);
  return ranges
    ?.flatMap((text) => parseCidr(text.trim()) ?? [])
    .filter((range) => range.family === family)
    .map(formatCidr);
}

/** The ready endpoints or, if there are none, the terminating endpoints that are still serving. */
function targetsOf(
  slices: readonly EndpointSlice[],
  { name = '', protocol }: ServicePort,
  family: IpFamily,
): SocketAddress[] {
  const matching = (test: (endpoint: Endpoint) => boolean): SocketAddress[] => {
    const targets = slices.flatMap(({ addressType, ports, endpoints = [] }) => {
      const port =
        ports?.find((each) => (each.name ?? '') === name && (each.protocol ?? 'TCP') === protocol)?.port ?? 0;
      if (addressType !== family || !isPort(port)) return [];
      const firstAddresses = endpoints.filter(test).map(({ addresses }) => addresses?.[0]);
      return addressesIn(family, firstAddresses).map((address) => ({ address, port }));
    });
    // An endpoint must not lead Pods to the host's loopback.
    const valid = targets.filter(({ address }) => !/^(0\.|127\.|::1?$)/.test(address));
    return [...new Map(valid.map((target) => [`${target.address} ${target.port}`, target]))]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([, target]) => target);
  };
  const ready = matching(isEndpointReady);
  return ready.length > 0
    ? ready
    : matching(({ conditions }) => Boolean(conditions?.serving && conditions.terminating));
}

/** Those of the texts that are addresses of the family, in their canonical spelling. */
function addressesIn(family: IpFamily, texts: readonly (string | undefined)[]): string[] {
  const addresses = texts.flatMap((text = '') => parseIpAddress(text) ?? []);
  return addresses.filter((address) => address.family === family).map(formatIp);
}

function isPort(port: number): boolean {
  return Number.isInteger(port) && port > 0 && port < 2 ** 16;
}
