import type * as k8s from '@kubernetes/client-node';
import { joinHostPort } from '../../base/net.ts';
import { displaySelector } from '../../kube/machinery/selector.ts';
import type { Endpoints, Service } from '../../kube/types/core.ts';
import type { EndpointSlice } from '../../kube/types/discovery.ts';
import type { Wire } from '../../kube/types/meta.ts';
import type { Ingress, NetworkPolicy } from '../../kube/types/networking.ts';
import { abbreviate, AGE, type Columns, formatLabels, NAME, NONE, type Printers, UNSET, wide } from './columns.ts';

type IngressClass = Wire<k8s.V1IngressClass>;
type IpAddress = Wire<k8s.V1IPAddress>;

const SERVICE: Columns<Service> = [
  NAME,
  { name: 'Type', cell: ({ spec }) => spec?.type ?? '' },
  { name: 'Cluster-IP', cell: ({ spec }) => spec?.clusterIP || NONE },
  { name: 'External-IP', cell: formatExternalIps },
  { name: 'Port(s)', cell: formatPorts },
  AGE,
  ...wide<Service>({ name: 'Selector', cell: ({ spec }) => formatLabels(spec?.selector) }),
];

function formatExternalIps(service: Service): string {
  const { type, externalName = '', externalIPs = [] } = service.spec ?? {};
  if (type === 'ExternalName') return externalName;
  if (type !== 'LoadBalancer') return externalIPs.join(',') || NONE;
  return [...loadBalancerAddresses(service), ...externalIPs].join(',') || '<pending>';
}

function loadBalancerAddresses({ status }: Service | Ingress): string[] {
  const addresses = status?.loadBalancer?.ingress?.flatMap(({ ip, hostname }) => ip ?? hostname ?? []);
  return [...new Set(addresses)].sort();
}

function formatPorts({ spec }: Service): string {
  const ports = spec?.ports?.map(
    ({ port, nodePort, protocol }) => `${port}${nodePort ? `:${nodePort}` : ''}/${protocol}`,
  );
  return ports?.join(',') || NONE;
}

const ENDPOINT_SLICE: Columns<EndpointSlice> = [
  NAME,
  { name: 'AddressType', cell: ({ addressType }) => addressType },
  { name: 'Ports', cell: ({ ports = [] }) => abbreviate(ports.map(({ port, name }) => port ?? name ?? '*')) || UNSET },
  {
    name: 'Endpoints',
    cell: ({ endpoints = [] }) => abbreviate(endpoints.flatMap(({ addresses = [] }) => addresses)) || UNSET,
  },
  AGE,
];

const ENDPOINTS: Columns<Endpoints> = [NAME, { name: 'Endpoints', cell: formatTargets }, AGE];

function formatTargets({ subsets }: Endpoints): string {
  const targets = subsets?.flatMap(({ addresses = [], ports }) => {
    if (!ports) return addresses.map(({ ip }) => ip);
    return ports.flatMap(({ port }) => addresses.map(({ ip }) => joinHostPort(ip, port)));
  });
  return targets ? abbreviate(targets) : NONE;
}

const NETWORK_POLICY: Columns<NetworkPolicy> = [
  NAME,
  { name: 'Pod-Selector', cell: ({ spec }) => displaySelector(spec?.podSelector) },
  AGE,
];

const INGRESS: Columns<Ingress> = [
  NAME,
  { name: 'Class', cell: ({ spec }) => spec?.ingressClassName ?? NONE },
  { name: 'Hosts', cell: ({ spec }) => abbreviate(spec?.rules?.flatMap(({ host }) => host || []) ?? []) || '*' },
  { name: 'Address', cell: (ingress) => loadBalancerAddresses(ingress).join(',') },
  { name: 'Ports', cell: ({ spec }) => (spec?.tls ? '80, 443' : '80') },
  AGE,
];

const INGRESS_CLASS: Columns<IngressClass> = [
  NAME,
  { name: 'Controller', cell: ({ spec }) => spec?.controller ?? '' },
  { name: 'Parameters', cell: formatParameters },
  AGE,
];

function formatParameters({ spec }: IngressClass): string {
  const { kind, apiGroup, name } = spec?.parameters ?? {};
  return kind ? `${kind}${apiGroup ? `.${apiGroup}` : ''}/${name}` : NONE;
}

const SERVICE_CIDR: Columns<Wire<k8s.V1ServiceCIDR>> = [
  NAME,
  { name: 'CIDRs', cell: ({ spec }) => spec?.cidrs?.join(',') ?? '' },
  AGE,
];

const IP_ADDRESS: Columns<IpAddress> = [NAME, { name: 'ParentRef', cell: formatParent }];

function formatParent({ spec }: IpAddress): string {
  if (!spec?.parentRef) return NONE;
  const { resource, group, namespace, name } = spec.parentRef;
  return [[resource, group].filter(Boolean).join('.').toLowerCase(), namespace, name].filter(Boolean).join('/');
}

export const NETWORK_PRINTERS: Printers = {
  endpoints: ENDPOINTS,
  'endpointslices.discovery.k8s.io': ENDPOINT_SLICE,
  'ingressclasses.networking.k8s.io': INGRESS_CLASS,
  'ingresses.networking.k8s.io': INGRESS,
  'ipaddresses.networking.k8s.io': IP_ADDRESS,
  'networkpolicies.networking.k8s.io': NETWORK_POLICY,
  'servicecidrs.networking.k8s.io': SERVICE_CIDR,
  services: SERVICE,
};
