// Turns Services and EndpointSlices into routes. Only validated addresses and numbers get into a route, so no text from
// a manifest can reach the nftables script.
import { isIPv4 } from 'node:net';
import { formatCidr, parseCidr } from '../../base/ip.ts';
import { getClusterIp, hasLoadBalancer, isApiService, type Service, type ServicePort } from '../../kube/types/core.ts';
import { type Endpoint, type EndpointSlice, isEndpointReady, slicesOf } from '../../kube/types/discovery.ts';

/** The address and port of an endpoint. */
export interface Target {
  readonly address: string;
  readonly port: number;
}

/**
 * An address and port at which clients reach a Service: its cluster IP, an external IP, a node port or a load balancer.
 */
export interface Frontend {
  /** Undefined means every address of the host. */
  readonly address?: string;
  readonly port: number;
  /** Whether loopback addresses are excluded, because a program on the host listens on the port there. */
  readonly excludesLoopback?: boolean;
  /** If set, only clients in these ranges may connect. */
  readonly sourceRanges?: readonly string[];
}

/** One port of a Service. */
export interface Route {
  readonly protocol: (typeof PROTOCOLS)[number];
  readonly frontends: readonly Frontend[];
  readonly targets: readonly Target[];
  /** Whether a client always gets the same target, as with `sessionAffinity: ClientIP`. */
  readonly sticky: boolean;
}

const PROTOCOLS = ['tcp', 'udp', 'sctp'] as const;

/** `loopbackPorts` has the ports, such as `443/TCP`, on which the host's own programs listen on loopback. */
export function routesOf(
  services: readonly Service[],
  slices: readonly EndpointSlice[],
  loopbackPorts: ReadonlySet<string> = new Set(),
): Route[] {
  const routes: Route[] = [];
  for (const service of services.filter((each) => getClusterIp(each) && !isApiService(each))) {
    const ownSlices = slicesOf(service, slices);
    const sticky = service.spec?.sessionAffinity === 'ClientIP';
    for (const port of service.spec?.ports ?? []) {
      const protocol = PROTOCOLS.find((each) => each.toUpperCase() === port.protocol);
      const frontends = frontendsOf(service, port, loopbackPorts);
      if (protocol) routes.push({ protocol, frontends, targets: targetsOf(ownSlices, port), sticky });
    }
  }
  return routes;
}

function frontendsOf(service: Service, servicePort: ServicePort, loopbackPorts: ReadonlySet<string>): Frontend[] {
  const { port, protocol, nodePort } = servicePort;
  const { clusterIP = '', externalIPs = [], loadBalancerIP } = service.spec ?? {};
  const frontends: Frontend[] = [clusterIP, ...externalIPs].map((address) => ({ address, port }));
  if (nodePort) frontends.push({ port: nodePort });
  if (hasLoadBalancer(service)) {
    const excludesLoopback = loopbackPorts.has(`${port}/${protocol}`);
    frontends.push({ address: loadBalancerIP, port, excludesLoopback, sourceRanges: sourceRangesOf(service) });
  }
  return frontends.filter((each) => isPort(each.port) && (each.address === undefined || isIPv4(each.address)));
}

function sourceRangesOf({ spec, metadata }: Service): string[] | undefined {
  const annotated = metadata?.annotations?.['service.beta.kubernetes.io/load-balancer-source-ranges']?.trim();
  const ranges = spec?.loadBalancerSourceRanges ?? (annotated ? annotated.split(',') : undefined);
  return ranges
    ?.flatMap((text) => parseCidr(text.trim()) ?? [])
    .filter(({ family }) => family === 'IPv4')
    .map(formatCidr);
}

/** The ready endpoints or, if there are none, the terminating endpoints that are still serving. */
function targetsOf(slices: readonly EndpointSlice[], { name = '', protocol }: ServicePort): Target[] {
  const matching = (test: (endpoint: Endpoint) => boolean): Target[] => {
    const targets = slices.flatMap(({ ports, endpoints = [] }) => {
      const port = ports?.find((each) => (each.name ?? '') === name && each.protocol === protocol)?.port ?? 0;
      return endpoints.filter(test).map(({ addresses }) => ({ address: addresses?.[0] ?? '', port }));
    });
    // An endpoint must not lead Pods to the host's loopback.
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
