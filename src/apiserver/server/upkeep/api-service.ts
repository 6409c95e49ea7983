// The `kubernetes` Service. The kernel's rules lead its address straight to the daemon, so that is its endpoint too.
import { formatIpv4 } from '../../../base/net.ts';
import { serviceRange } from '../../../base/service-range.ts';
import { API_SERVICE, type Endpoints, getClusterIp, isApiService, type Service } from '../../../kube/types/core.ts';
import { type EndpointSlice, SERVICE_NAME_LABEL, SKIP_MIRROR_LABEL } from '../../../kube/types/discovery.ts';
import type { ObjectKey } from '../../storage/history.ts';
import type { Store } from '../../storage/store.ts';
import { type Chore, ifMissing } from './upkeep.ts';

const SLICES = 'endpointslices.discovery.k8s.io';
const { namespace, name, port } = API_SERVICE;

const keyOf = (resource: string): ObjectKey => ({ resource, namespace, name });

/** The address that the Service has, or else the range's first that no other Service has asked for. */
export function apiAddressIn(store: Store): string {
  const services = [...store.entries('services')].map(({ object }): Service => object);
  const taken = new Set(services.map(getClusterIp));
  const range = serviceRange();
  let free = range.first + 1;
  while (taken.has(formatIpv4(free)) || formatIpv4(free) === range.dns) free++;
  return services.find(isApiService)?.spec?.clusterIP ?? formatIpv4(free);
}

export function apiService(address: string): Chore {
  const ports = [{ name: 'https', port, protocol: 'TCP' }];
  const service: Service = {
    metadata: { labels: { component: 'apiserver', provider: 'kubernetes' } },
    spec: { clusterIP: address, ports },
  };
  const endpoints: Endpoints = {
    metadata: { labels: { [SKIP_MIRROR_LABEL]: 'true' } },
    subsets: [{ addresses: [{ ip: address }], ports }],
  };
  const slice: EndpointSlice = {
    metadata: { labels: { [SERVICE_NAME_LABEL]: name } },
    addressType: 'IPv4',
    endpoints: [{ addresses: [address], conditions: { ready: true } }],
    ports,
  };
  return {
    concerns: ({ key }) =>
      key.name === name && key.namespace === namespace && ['services', 'endpoints', SLICES].includes(key.resource),
    plan(store) {
      const stored = store.get(keyOf('services'))?.object;
      if (stored && !isApiService(stored)) return [];
      return [
        ...ifMissing(store, keyOf('services'), service),
        ...ifMissing(store, keyOf('endpoints'), endpoints),
        ...ifMissing(store, keyOf(SLICES), slice),
      ];
    },
  };
}
