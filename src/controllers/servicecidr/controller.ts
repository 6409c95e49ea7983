import { isDeepStrictEqual } from 'node:util';
import { serviceRanges } from '../../base/cluster-network.ts';
import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { setConditions } from '../../kube/machinery/conditions.ts';
import { DEFAULT_SERVICE_CIDR, type ServiceCidr } from '../../kube/types/networking.ts';

const KEY = { resource: 'servicecidrs.networking.k8s.io', namespace: '', name: DEFAULT_SERVICE_CIDR };
const READY = { type: 'Ready', status: 'True', reason: '', message: 'Kubernetes Service CIDR is ready' };

/** Keeps the ServiceCIDR `kubernetes`, from which clients learn the ranges of cluster IPs. */
export async function startServiceCidrController(manager: Manager, { loopback }: LoopbackOptions): Promise<void> {
  const client = loopback.withoutPolicies();
  await manager
    .controller({ subject: 'the ServiceCIDR', reconcile: () => reconcile(client) })
    .watches(client.source(KEY.resource), () => [KEY.name])
    .queue.addAndWait(KEY.name);
}

async function reconcile(client: LoopbackClient): Promise<void> {
  const desired: ServiceCidr = { spec: { cidrs: serviceRanges() } };
  const earlier = client.get(KEY);
  // The spec can't be updated, so new ranges need a new object.
  if (earlier && !isDeepStrictEqual((earlier.object as ServiceCidr).spec, desired.spec)) await client.delete(earlier);
  await client.ensure(KEY, desired);
  const current = client.get(KEY);
  if (current) await client.update(current, withReadyCondition, 'status');
}

function withReadyCondition(serviceCidr: ServiceCidr): ServiceCidr {
  return { ...serviceCidr, status: { conditions: setConditions(serviceCidr.status?.conditions, [READY]) } };
}
