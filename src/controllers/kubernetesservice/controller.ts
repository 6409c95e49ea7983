import { isDeepStrictEqual } from 'node:util';
import { clusterNetwork } from '../../base/cluster-network.ts';
import { familyOf, type IpFamily } from '../../base/ip.ts';
import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import {
  API_SERVICE,
  BUILT_IN_DNS_LABEL,
  CLUSTER_DNS,
  type Endpoints,
  isApiService,
  isDnsService,
  type Service,
} from '../../kube/types/core.ts';
import { type EndpointSlice, SERVICE_NAME_LABEL, SKIP_MIRROR_LABEL } from '../../kube/types/discovery.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { ENDPOINT_SLICES_RESOURCE as SLICES, type ObjectKey } from '../../kube/types/object-key.ts';

export interface KubernetesServiceOptions extends LoopbackOptions {
  /** The cluster IP for which the API server has a certificate. */
  readonly serviceIp: string;
}

/** A Service that lxpod serves itself. The kernel redirects its cluster IPs, so those are also its endpoints. */
interface BuiltInService {
  readonly namespace: string;
  readonly name: string;
  readonly labels: Record<string, string>;
  readonly ports: { name: string; protocol: string; port: number }[];
  readonly clusterIps: string[];
  /** False if a user's own Service has taken the name. */
  readonly isBuiltIn: (service: Service) => boolean;
}

/** Keeps the Services `kubernetes` and `kube-dns` in place, with their Endpoints and EndpointSlices. */
export async function startKubernetesServiceController(
  manager: Manager,
  { loopback, serviceIp }: KubernetesServiceOptions,
): Promise<void> {
  const client = loopback.withoutPolicies();
  const api: BuiltInService = {
    ...API_SERVICE,
    labels: { component: 'apiserver', provider: 'kubernetes' },
    ports: [{ name: 'https', port: API_SERVICE.port, protocol: 'TCP' }],
    clusterIps: [serviceIp],
    isBuiltIn: isApiService,
  };
  const dns: BuiltInService = {
    ...CLUSTER_DNS,
    labels: { ...CLUSTER_DNS.labels, [BUILT_IN_DNS_LABEL.key]: BUILT_IN_DNS_LABEL.value },
    clusterIps: clusterNetwork().stacks.map((stack) => stack.dns),
    isBuiltIn: isDnsService,
  };
  for (const service of [api, dns]) {
    const { namespace, name } = service;
    const controller = manager.controller({ subject: 'the Service', reconcile: () => reconcile(client, service) });
    for (const resource of ['services', 'endpoints', SLICES]) {
      controller.watches(client.source(resource), ({ key }) =>
        key.namespace === namespace && key.name.startsWith(name) ? [name] : [],
      );
    }
    await controller.queue.addAndWait(name);
  }
}

async function reconcile(client: LoopbackClient, service: BuiltInService): Promise<void> {
  const { namespace, name } = service;
  const stored = client.get({ resource: 'services', namespace, name });
  const isUsers = stored && !service.isBuiltIn(stored.object);
  for (const [key, desired] of desiredObjects(service)) {
    const current = client.get(key);
    const isCurrent = current && desired && isDeepStrictEqual(addressesOf(current.object), addressesOf(desired));
    if (isUsers) {
      // The built-in endpoints would take a share of the user's traffic.
      const isOurs = isCurrent && isDeepStrictEqual(current.object.metadata?.labels, desired.metadata?.labels);
      if (isOurs && key.resource !== 'services') await client.delete(current);
      continue;
    }
    // The ranges have changed, and neither a cluster IP nor an address type can be updated.
    if (current && !isCurrent) await client.delete(current);
    if (desired) await client.ensure(key, desired);
  }
}

function addressesOf({
  spec,
  subsets,
  endpoints,
}: Pick<Service, 'spec'> & Endpoints & Pick<EndpointSlice, 'endpoints'>): unknown {
  return (
    spec?.clusterIPs ??
    subsets?.flatMap(({ addresses = [] }) => addresses.map(({ ip }) => ip)) ??
    endpoints?.flatMap(({ addresses }) => addresses)
  );
}

/** An undefined object must not exist. */
function desiredObjects(builtIn: BuiltInService): [ObjectKey, KubeObject | undefined][] {
  const { namespace, name, labels, ports, clusterIps } = builtIn;
  const [primary = '', secondary] = clusterIps;
  const ipFamilies: IpFamily[] = clusterIps.map(familyOf);
  const ipFamilyPolicy = secondary ? 'RequireDualStack' : 'SingleStack';
  const service: Service = {
    metadata: { labels },
    spec: { clusterIP: primary, clusterIPs: clusterIps, ipFamilies, ipFamilyPolicy, ports },
  };
  const endpoints: Endpoints = {
    metadata: { labels: { ...labels, [SKIP_MIRROR_LABEL]: 'true' } },
    subsets: [{ addresses: [{ ip: primary }], ports }],
  };
  const slice = (ip: string): EndpointSlice => ({
    metadata: { labels: { ...labels, [SERVICE_NAME_LABEL]: name } },
    addressType: familyOf(ip),
    endpoints: [{ addresses: [ip], conditions: { ready: true } }],
    ports,
  });
  return [
    [{ resource: 'services', namespace, name }, service],
    [{ resource: 'endpoints', namespace, name }, endpoints],
    [{ resource: SLICES, namespace, name }, slice(primary)],
    [{ resource: SLICES, namespace, name: `${name}-secondary` }, secondary ? slice(secondary) : undefined],
  ];
}
