import { networkInterfaces } from 'node:os';
import { listeningPorts } from '../../base/host/listening-ports.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { SERVICES, wantsLoadBalancer } from '../../kube/types/core.ts';
import { keyOf } from '../../kube/types/object-meta.ts';
import { planLoadBalancer } from './plan.ts';

export interface LoadBalancerOptions {
  /** The node's addresses. The first is the default address of a load balancer. */
  readonly nodeAddresses: () => readonly string[];
}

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
