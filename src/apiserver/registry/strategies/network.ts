// The strategies of Services, their endpoints, NetworkPolicies and Ingresses. An Ingress takes effect through a controller
// that runs as a Pod.
import type * as k8s from '@kubernetes/client-node';
import { bitLength, formatCidr, formatIp, parseCidr, parseIpAddress } from '../../../base/ip.ts';
import { joinHostPort } from '../../../base/net.ts';
import { describeLostFamily } from '../../../kube/admission/cluster-ips.ts';
import { RANDOM } from '../../../kube/admission/prepare.ts';
import { allocateService, prepareServiceUpdate } from '../../../kube/admission/service-allocation.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { DIRECTIONS, type PolicyRule, rulesOf } from '../../../kube/machinery/network-policy.ts';
import { displaySelector } from '../../../kube/machinery/selector.ts';
import type { Endpoints, Service } from '../../../kube/types/core.ts';
import type { EndpointSlice } from '../../../kube/types/discovery.ts';
import type { Wire } from '../../../kube/types/meta.ts';
import type { Ingress, NetworkPolicy } from '../../../kube/types/networking.ts';
import { AGE, NAME, NONE, type Strategies, type Strategy, wide } from './strategy.ts';

type IngressClass = Wire<k8s.V1IngressClass>;

const MAX_LISTED = 3;

const SERVICE: Strategy<Service> = {
  returnsDeletedObject: true,
  selectableFields: { 'spec.clusterIP': ({ spec }) => spec?.clusterIP, 'spec.type': ({ spec }) => spec?.type },
  prepareForUpdate: prepareServiceUpdate,
  allocate: (service, others, old) => allocateService(service, { others, old, entropy: RANDOM }),
  warnings: ({ spec = {} }) => [
    describeLostFamily({ spec }),
    spec.loadBalancerClass && 'spec.loadBalancerClass: lxpod leaves this load balancer to another controller',
    Boolean(spec.healthCheckNodePort) &&
      'spec.healthCheckNodePort: nothing answers on this port, as there is no other node',
  ],
  columns: [
    NAME,
    { name: 'Type', cell: ({ spec }) => spec?.type ?? '' },
    { name: 'Cluster-IP', cell: ({ spec }) => spec?.clusterIP || NONE },
    { name: 'External-IP', cell: formatExternalIps },
    { name: 'Port(s)', cell: formatPorts },
    AGE,
    ...wide<Service>({ name: 'Selector', cell: formatSelector }),
  ],
};

const ENDPOINT_SLICE: Strategy<EndpointSlice> = {
  columns: [
    NAME,
    { name: 'AddressType', cell: ({ addressType }) => addressType },
    { name: 'Ports', cell: ({ ports = [] }) => abbreviate(ports.map(({ port, name }) => port ?? name ?? '*')) },
    { name: 'Endpoints', cell: ({ endpoints = [] }) => abbreviate(endpoints.flatMap((each) => each.addresses ?? [])) },
    AGE,
  ],
};

const ENDPOINTS: Strategy<Endpoints> = {
  columns: [
    NAME,
    { name: 'Endpoints', cell: (endpoints) => abbreviate(listTargets(endpoints), endpoints.subsets ? '' : NONE) },
    AGE,
  ],
};

function formatExternalIps({ spec = {}, status }: Service): string {
  if (spec.type === 'ExternalName') return spec.externalName ?? '';
  const balancers = status?.loadBalancer?.ingress?.map(({ ip, hostname }) => ip ?? hostname) ?? [];
  return [...balancers, ...(spec.externalIPs ?? [])].join(',') || (spec.type === 'LoadBalancer' ? '<pending>' : NONE);
}

function formatPorts({ spec }: Service): string {
  const ports = spec?.ports?.map(
    ({ port, nodePort, protocol }) => `${port}${nodePort ? `:${nodePort}` : ''}/${protocol}`,
  );
  return ports?.join(',') || NONE;
}

function formatSelector({ spec }: Service): string {
  const pairs = Object.entries(spec?.selector ?? {}).map(([key, value]) => `${key}=${value}`);
  return pairs.sort().join(',') || NONE;
}

function listTargets({ subsets = [] }: Endpoints): string[] {
  return subsets.flatMap(({ addresses = [], ports }) => {
    if (!ports) return addresses.map(({ ip }) => ip);
    return ports.flatMap(({ port }) => addresses.map(({ ip }) => joinHostPort(ip, port)));
  });
}

function abbreviate(items: readonly (string | number)[], ifNone = '<unset>'): string {
  const rest = items.length > MAX_LISTED ? ` + ${items.length - MAX_LISTED} more...` : '';
  return items.slice(0, MAX_LISTED).join(',') + rest || ifNone;
}

/**
 * A rule with selectors and a port's name each take a set, and nft's time grows with the square of their number. No Pod
 * can start while it runs.
 */
const POLICY_LIMITS = [
  { what: 'rules', max: 5000, count: (rules: PolicyRule[]) => rules.length },
  {
    what: 'named ports',
    max: 1000,
    count: (rules: PolicyRule[]) =>
      new Set(rules.flatMap(({ ports }) => ports.map(({ port }) => port).filter((port) => typeof port === 'string')))
        .size,
  },
];

const NETWORK_POLICY: Strategy<NetworkPolicy> = {
  validate(policy, old = {}) {
    const allRules = (each: NetworkPolicy): PolicyRule[] => DIRECTIONS.flatMap((direction) => rulesOf(each, direction));
    const root = new Field(policy);
    for (const { what, max, count } of POLICY_LIMITS) {
      const number = count(allRules(policy));
      // A stored policy that is over the limit can still be changed, as long as it doesn't grow.
      if (number > Math.max(max, count(allRules(old))))
        root.at('spec').forbidden(`lxpod enforces at most ${max} ${what} in one NetworkPolicy, and this has ${number}`);
    }
    return root.errors;
  },
  warnings(policy) {
    const spec = new Field(policy).at('spec');
    const peers = [
      ...spec.list('ingress').flatMap((rule) => rule.list('from')),
      ...spec.list('egress').flatMap((rule) => rule.list('to')),
    ];
    const blocks = peers.flatMap((peer) => peer.get('ipBlock') ?? []);
    return blocks.flatMap((block) => [block.at('cidr'), ...block.list('except')]).map(warnAboutHostBits);
  },
  columns: [NAME, { name: 'Pod-Selector', cell: ({ spec }) => displaySelector(spec?.podSelector) }, AGE],
};

/** A block such as 10.1.2.3/8 means all of 10.0.0.0/8, though its author may have meant one address. */
function warnAboutHostBits({ name, value }: Field<string>): string | undefined {
  const [range, address] = [parseCidr(value), parseIpAddress(value.replace(/\/.*/, ''))];
  if (!range || !address || range.bits === address.bits) return undefined;
  const choices = `"${formatCidr(range)}" or "${formatIp(address)}/${bitLength(address.family)}"`;
  return `${name}: CIDR value "${value}" is ambiguous in this context (should be ${choices}?)`;
}

const INGRESS: Strategy<Ingress> = {
  columns: [
    NAME,
    { name: 'Class', cell: ({ spec }) => spec?.ingressClassName ?? NONE },
    { name: 'Hosts', cell: ({ spec }) => abbreviate(spec?.rules?.flatMap(({ host }) => host || []) ?? [], '*') },
    { name: 'Address', cell: formatIngressAddresses },
    { name: 'Ports', cell: ({ spec }) => (spec?.tls ? '80, 443' : '80') },
    AGE,
  ],
};

const INGRESS_CLASS: Strategy<IngressClass> = {
  columns: [
    NAME,
    { name: 'Controller', cell: ({ spec }) => spec?.controller ?? '' },
    { name: 'Parameters', cell: formatParameters },
    AGE,
  ],
};

function formatIngressAddresses({ status }: Ingress): string {
  const addresses = status?.loadBalancer?.ingress?.flatMap(({ ip, hostname }) => ip ?? hostname ?? []);
  return [...new Set(addresses)].sort().join(',');
}

function formatParameters({ spec }: IngressClass): string {
  const { kind, apiGroup, name } = spec?.parameters ?? {};
  return kind ? `${kind}${apiGroup ? `.${apiGroup}` : ''}/${name}` : NONE;
}

export const NETWORK_STRATEGIES: Strategies = {
  endpoints: ENDPOINTS,
  'endpointslices.discovery.k8s.io': ENDPOINT_SLICE,
  'ingressclasses.networking.k8s.io': INGRESS_CLASS,
  'ingresses.networking.k8s.io': INGRESS,
  'networkpolicies.networking.k8s.io': NETWORK_POLICY,
  services: SERVICE,
};
