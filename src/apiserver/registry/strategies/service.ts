import { RANDOM } from '../../../kube/admission/prepare.ts';
import { allocateService, prepareServiceUpdate } from '../../../kube/admission/service-allocation.ts';
import type { Endpoints, Service } from '../../../kube/types/core.ts';
import type { EndpointSlice } from '../../../kube/types/discovery.ts';
import { AGE, NAME, NONE, type Strategy, wide } from './strategy.ts';

const MAX_LISTED = 3;

export const SERVICE: Strategy<Service> = {
  returnsDeletedObject: true,
  selectableFields: { 'spec.clusterIP': ({ spec }) => spec?.clusterIP, 'spec.type': ({ spec }) => spec?.type },
  prepareForUpdate: prepareServiceUpdate,
  allocate: (service, others, old) => allocateService(service, { others, old, entropy: RANDOM }),
  warnings: ({ spec = {} }) => [
    ...(spec.loadBalancerClass
      ? ['spec.loadBalancerClass: lxpod leaves this load balancer to another controller']
      : []),
    ...(spec.healthCheckNodePort
      ? ['spec.healthCheckNodePort: nothing answers on this port, as there is no other node']
      : []),
  ],
  columns: [
    NAME,
    { name: 'Type', cell: ({ spec }) => spec?.type ?? '' },
    { name: 'Cluster-IP', cell: ({ spec }) => spec?.clusterIP || NONE },
    { name: 'External-IP', cell: externalAddresses },
    { name: 'Port(s)', cell: portsOf },
    AGE,
    ...wide<Service>({ name: 'Selector', cell: selectorOf }),
  ],
};

export const ENDPOINT_SLICE: Strategy<EndpointSlice> = {
  columns: [
    NAME,
    { name: 'AddressType', cell: ({ addressType }) => addressType },
    {
      name: 'Ports',
      cell: ({ ports = [] }) =>
        abbreviate(
          ports.map(({ port, name }) => String(port ?? name ?? '*')),
          '<unset>',
        ),
    },
    {
      name: 'Endpoints',
      cell: ({ endpoints = [] }) =>
        abbreviate(
          endpoints.flatMap(({ addresses = [] }) => addresses),
          '<unset>',
        ),
    },
    AGE,
  ],
};

export const ENDPOINTS: Strategy<Endpoints> = {
  columns: [
    NAME,
    { name: 'Endpoints', cell: (endpoints) => abbreviate(targetsOf(endpoints), endpoints.subsets ? '' : NONE) },
    AGE,
  ],
};

function externalAddresses({ spec = {}, status }: Service): string {
  if (spec.type === 'ExternalName') return spec.externalName ?? '';
  const balancers = status?.loadBalancer?.ingress?.map(({ ip, hostname }) => ip ?? hostname) ?? [];
  return [...balancers, ...(spec.externalIPs ?? [])].join(',') || (spec.type === 'LoadBalancer' ? '<pending>' : NONE);
}

function portsOf({ spec }: Service): string {
  const ports = spec?.ports?.map(
    ({ port, nodePort, protocol }) => `${port}${nodePort ? `:${nodePort}` : ''}/${protocol}`,
  );
  return ports?.join(',') || NONE;
}

function selectorOf({ spec }: Service): string {
  return (
    Object.entries(spec?.selector ?? {})
      .map(([key, value]) => `${key}=${value}`)
      .sort()
      .join(',') || NONE
  );
}

function targetsOf({ subsets = [] }: Endpoints): string[] {
  return subsets.flatMap(({ addresses = [], ports }) => {
    return (ports?.map(({ port }) => `:${port}`) ?? ['']).flatMap((suffix) => addresses.map(({ ip }) => ip + suffix));
  });
}

function abbreviate(items: readonly string[], ifNone: string): string {
  const rest = items.length > MAX_LISTED ? ` + ${items.length - MAX_LISTED} more...` : '';
  return items.slice(0, MAX_LISTED).join(',') + rest || ifNone;
}
