import { networkInterfaces } from 'node:os';
import { listeningPorts } from '../../base/host/listening-ports.ts';
import { canonicalIp, familyOf } from '../../base/ip.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { type Plan, warningEvent } from '../../client/controller/plan.ts';
import { hasLoadBalancer, type Service, type ServicePort, SERVICES, wantsLoadBalancer } from '../../kube/types/core.ts';
import { keyOf, oldestFirst, type Stored } from '../../kube/types/meta.ts';

export interface LoadBalancerOptions {
  /** The node's addresses. The first of each family is the default address of a load balancer. */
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
  // A link-local address has a scope, and means nothing without it.
  return all.filter(({ scopeid }) => !scopeid).map(({ address }) => address);
}

interface Host {
  /** The host's addresses, the node's own first. */
  readonly addresses: readonly string[];
  /** The ports on which the host's programs listen, such as `22/TCP`. */
  readonly listening: ReadonlySet<string>;
}

/** Gives the Service the host's address in each of its families, unless a Service or a program has one of its ports there. */
export function planLoadBalancer(
  service: Stored<Service>,
  view: { services: readonly Stored<Service>[]; host: Host; now: number },
): Plan<Service> {
  const conflict = findConflict(service, view.services, view.host);
  const ips = claimsOf(service).flatMap(
    ({ family, address }) => address ?? view.host.addresses.find((each) => familyOf(each) === family) ?? [],
  );
  const ingress = ips.map((ip) => ({ ip, ipMode: 'VIP' }));
  return {
    status: { ...service.status, loadBalancer: conflict ? {} : { ingress } },
    events: conflict ? [warningEvent('SyncLoadBalancerFailed', `Error syncing load balancer: ${conflict}`)] : [],
    requeueAt: view.now + RESYNC_MS,
  };
}

/** Where a load balancer takes its ports: at one address, or else at all of the host's addresses in a family. */
interface Claim {
  readonly family: string;
  readonly address?: string;
}

function claimsOf({ spec: { loadBalancerIP, ipFamilies = [] } = {} }: Service): Claim[] {
  if (!loadBalancerIP) return ipFamilies.map((family) => ({ family }));
  const address = canonicalIp(loadBalancerIP);
  return [{ family: familyOf(address), address }];
}

function overlap(a: Claim, b: Claim): boolean {
  return a.family === b.family && (!a.address || !b.address || a.address === b.address);
}

function findConflict(service: Stored<Service>, services: readonly Stored<Service>[], host: Host): string | undefined {
  const { ports = [], ipFamilies = [] } = service.spec ?? {};
  const claims = claimsOf(service);
  for (const { family, address } of claims) {
    if (address && !host.addresses.includes(address)) return `${address} is not an address of this machine`;
    if (!ipFamilies.includes(family)) return `${address} is an ${family} address, and the Service lacks that family`;
  }
  // A Service that has a port keeps it. If two got it at the same moment, the older Service keeps it.
  const competitors = services.filter((other) => {
    const hasPrecedence = hasLoadBalancer(other) && (!hasLoadBalancer(service) || oldestFirst(other, service) < 0);
    if (other.metadata.uid === service.metadata.uid || !hasPrecedence) return false;
    return claimsOf(other).some((theirs) => claims.some((ours) => overlap(ours, theirs)));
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
