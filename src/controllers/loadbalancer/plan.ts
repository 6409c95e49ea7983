// A LoadBalancer Service gets its ports on the host's own addresses, unless something has them already.
import { type Plan, warningEvent } from '../../client/controller/plan.ts';
import { hasLoadBalancer, type Service, type ServicePort } from '../../kube/types/core.ts';
import { keyOf, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';

export interface Host {
  /** Its IPv4 addresses, the primary one first. */
  readonly addresses: readonly string[];
  /** Such as `22/TCP`. */
  readonly listening: ReadonlySet<string>;
}

/** Neither a program that ends nor an address that changes tells anyone. */
const RESYNC_MS = 30_000;

export function planLoadBalancer(
  service: Stored<Service>,
  view: { services: readonly Stored<Service>[]; host: Host; now: number },
): Plan<Service> {
  const conflict = findConflict(service, view.services, view.host);
  const ip = service.spec?.loadBalancerIP ?? view.host.addresses[0];
  return {
    status: { ...service.status, loadBalancer: conflict ? {} : { ingress: [{ ip, ipMode: 'VIP' }] } },
    events: conflict ? [warningEvent('SyncLoadBalancerFailed', `Error syncing load balancer: ${conflict}`)] : [],
    requeueAt: view.now + RESYNC_MS,
  };
}

function findConflict(service: Stored<Service>, services: readonly Stored<Service>[], host: Host): string | undefined {
  const { loadBalancerIP, ports = [] } = service.spec ?? {};
  if (loadBalancerIP && !host.addresses.includes(loadBalancerIP))
    return `${loadBalancerIP} is not an address of this machine`;
  // Whoever has a port keeps it. Of two that got it at the same moment, the older does.
  const rivals = services.filter((other) => {
    const apart = loadBalancerIP && other.spec?.loadBalancerIP && other.spec.loadBalancerIP !== loadBalancerIP;
    const outranks = hasLoadBalancer(other) && (!hasLoadBalancer(service) || oldestFirst(other, service) < 0);
    return other.metadata.uid !== service.metadata.uid && !apart && outranks;
  });
  for (const port of ports.map(nameOf)) {
    const rival = rivals.find(({ spec }) => spec?.ports?.map(nameOf).includes(port));
    if (rival) return `the Service ${keyOf(rival)} already has the port ${port}`;
    // The rules would take its traffic, and it may be the machine's only way in.
    if (host.listening.has(port)) return `a program on this machine listens on the port ${port}`;
  }
  return undefined;
}

function nameOf({ port, protocol }: ServicePort): string {
  return `${port}/${protocol}`;
}
