// What Services ask of the kernel, as data. Only checked addresses and numbers get through, so no text reaches nftables.
import { isIPv4 } from 'node:net';
import { formatIpv4Range, parseIpv4Range } from '../../base/net.ts';
import { getClusterIp, hasLoadBalancer, isApiService, type Service, type ServicePort } from '../../kube/types/core.ts';
import { type Endpoint, type EndpointSlice, isEndpointReady, slicesOf } from '../../kube/types/discovery.ts';

export interface Target {
  readonly address: string;
  readonly port: number;
}

export interface Frontend {
  /** Without it, any of the host's. */
  readonly address?: string;
  readonly port: number;
  /** Whether loopback is left out of those, as a program of the host has the port there. */
  readonly excludesLoopback?: boolean;
  /** The only ranges that may come in. */
  readonly sourceRanges?: readonly string[];
}

/** One port of a Service. */
export interface Route {
  readonly protocol: 'tcp' | 'udp' | 'sctp';
  readonly frontends: readonly Frontend[];
  readonly targets: readonly Target[];
  /** Whether a client keeps its target. */
  readonly sticky: boolean;
}

const PROTOCOLS = new Map<unknown, Route['protocol']>([
  ['TCP', 'tcp'],
  ['UDP', 'udp'],
  ['SCTP', 'sctp'],
]);

/** `onLoopback` has the ports, such as `443/TCP`, at which the host's own programs listen there. */
export function routesOf(
  services: readonly Service[],
  slices: readonly EndpointSlice[],
  onLoopback: ReadonlySet<string> = new Set(),
): Route[] {
  return services
    .filter((service) => !isApiService(service))
    .flatMap((service) => {
      const own = slicesOf(service, slices);
      return (getClusterIp(service) ? (service.spec?.ports ?? []) : []).flatMap((port) => {
        const protocol = PROTOCOLS.get(port.protocol);
        const sticky = service.spec?.sessionAffinity === 'ClientIP';
        return protocol
          ? [{ protocol, frontends: frontendsOf(service, port, onLoopback), targets: targetsOf(own, port), sticky }]
          : [];
      });
    });
}

function frontendsOf(
  service: Service,
  { port, protocol, nodePort }: ServicePort,
  onLoopback: ReadonlySet<string>,
): Frontend[] {
  const { clusterIP = '', externalIPs = [], loadBalancerIP } = service.spec ?? {};
  const frontends: Frontend[] = [clusterIP, ...externalIPs].map((address) => ({ address, port }));
  if (nodePort) frontends.push({ port: nodePort });
  if (hasLoadBalancer(service)) {
    const excludesLoopback = onLoopback.has(`${port}/${protocol}`);
    frontends.push({ address: loadBalancerIP, port, excludesLoopback, sourceRanges: sourceRangesOf(service) });
  }
  return frontends.filter((each) => isPort(each.port) && (each.address === undefined || isIPv4(each.address)));
}

function sourceRangesOf({ spec, metadata }: Service): string[] | undefined {
  const annotated = metadata?.annotations?.['service.beta.kubernetes.io/load-balancer-source-ranges']?.trim();
  const ranges = spec?.loadBalancerSourceRanges ?? (annotated ? annotated.split(',') : undefined);
  const ipv4 = ranges
    ?.map((range) => range.trim())
    .filter((range) => isIPv4(range.replace(/\/([12]?\d|3[0-2])$/, '')) && range.includes('/'));
  return ipv4?.map((range) => formatIpv4Range(parseIpv4Range(range)));
}

/** The ready endpoints or, if there are none, those that still serve while they end. */
function targetsOf(slices: readonly EndpointSlice[], wanted: ServicePort): Target[] {
  const matching = (test: (endpoint: Endpoint) => boolean): Target[] => {
    const targets = slices.flatMap(({ ports, endpoints = [] }) => {
      const port =
        ports?.find(({ name = '', protocol }) => name === (wanted.name ?? '') && protocol === wanted.protocol)?.port ??
        0;
      return endpoints.filter(test).map(({ addresses }) => ({ address: addresses?.[0] ?? '', port }));
    });
    // The host's loopback is not for Pods to reach.
    const valid = targets.filter(({ address, port }) => isIPv4(address) && !/^(0|127)\./.test(address) && isPort(port));
    return [...new Map(valid.map((target) => [`${target.address}:${target.port}`, target]))]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([, target]) => target);
  };
  const ready = matching(isEndpointReady);
  return ready.length > 0
    ? ready
    : matching(({ conditions }) => Boolean(conditions?.serving && conditions.terminating));
}

function isPort(port: number): boolean {
  return Number.isInteger(port) && port > 0 && port < 2 ** 16;
}
