import { networkInterfaces } from 'node:os';
import { listeningPorts } from '../../base/host/listening-ports.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { type Plan, warningEvent } from '../../client/controller/plan.ts';
import { hasLoadBalancer, type Service, type ServicePort, SERVICES, wantsLoadBalancer } from '../../kube/types/core.ts';
import { keyOf, oldestFirst, type Stored } from '../../kube/types/meta.ts';

export interface LoadBalancerOptions {
  /** The node's addresses. The first is the default address of a load balancer. */
  readonly nodeAddresses: () => readonly string[];
}

/** No watch reports that a program has freed a port or that an address has changed, so the host is polled. */
const RESYNC_MS = 30_000;

/**
 * Gives each LoadBalancer Service an address of the host, as a cloud provider's service controller would give it an
 * external one. It only writes the status; the proxy then forwards the ports.
 */
export async function startLoadBalancerController(
  manager: Manager,
  { nodeAddresses }: LoadBalancerOptions,
): Promise<void> {
  const services = await manager.informer(SERVICES);
  const controller = await startPlanController(manager, {
    name: 'service-controller',
    type: SERVICES,
    plan(service, { now }) {
      if (!wantsLoadBalancer(service)) return {};
      const host = { addresses: [...nodeAddresses(), ...interfaceAddresses()], listening: listeningPorts('outside') };
      return planLoadBalancer(service, { services: services.list(), host, now });
    },
  });
  // Load balancers compete for the host's ports, so a change to one can affect all.
  controller.watches(services, (service) =>
    wantsLoadBalancer(service) ? services.list().filter(wantsLoadBalancer).map(keyOf) : [],
  );
}

function interfaceAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((addresses = []) => addresses);
  return all.filter(({ family }) => family === 'IPv4').map(({ address }) => address);
}

interface Host {
  /** The host's IPv4 addresses, the primary one first. */
  readonly addresses: readonly string[];
  /** The ports on which the host's programs listen, such as `22/TCP`. */
  readonly listening: ReadonlySet<string>;
}

/** Gives the Service an address of the host, unless another Service or a program already has one of its ports there. */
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
  // A Service that has a port keeps it. If two got it at the same moment, the older Service keeps it.
  const competitors = services.filter((other) => {
    const hasOtherAddress =
      loadBalancerIP && other.spec?.loadBalancerIP && other.spec.loadBalancerIP !== loadBalancerIP;
    const hasPrecedence = hasLoadBalancer(other) && (!hasLoadBalancer(service) || oldestFirst(other, service) < 0);
    return other.metadata.uid !== service.metadata.uid && !hasOtherAddress && hasPrecedence;
  });
  for (const port of ports.map(formatPort)) {
    const holder = competitors.find(({ spec }) => spec?.ports?.map(formatPort).includes(port));
    if (holder) return `the Service ${keyOf(holder)} already has the port ${port}`;
    // The proxy's rules would take the program's traffic, and the program may be the host's only way in, such as sshd.
    if (host.listening.has(port)) return `a program on this machine listens on the port ${port}`;
  }
  return undefined;
}

function formatPort({ port, protocol }: ServicePort): string {
  return `${port}/${protocol}`;
}
