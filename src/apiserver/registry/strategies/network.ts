// The strategies of Services, their endpoints, NetworkPolicies and Ingresses. An Ingress takes effect through a controller
// that runs as a Pod.
import { bitLength, formatCidr, formatIp, parseCidr, parseIpAddress } from '../../../base/ip.ts';
import { describeLostFamily } from '../../../kube/admission/cluster-ips.ts';
import { RANDOM } from '../../../kube/admission/prepare.ts';
import { allocateService, prepareServiceUpdate } from '../../../kube/admission/service-allocation.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { DIRECTIONS, type PolicyRule, rulesOf } from '../../../kube/machinery/network-policy.ts';
import type { Service } from '../../../kube/types/core.ts';
import type { NetworkPolicy } from '../../../kube/types/networking.ts';
import type { Strategies, Strategy } from './strategy.ts';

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
};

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
};

/** A block such as 10.1.2.3/8 means all of 10.0.0.0/8, though its author may have meant one address. */
function warnAboutHostBits({ name, value }: Field<string>): string | undefined {
  const [range, address] = [parseCidr(value), parseIpAddress(value.replace(/\/.*/, ''))];
  if (!range || !address || range.bits === address.bits) return undefined;
  const choices = `"${formatCidr(range)}" or "${formatIp(address)}/${bitLength(address.family)}"`;
  return `${name}: CIDR value "${value}" is ambiguous in this context (should be ${choices}?)`;
}

export const NETWORK_STRATEGIES: Strategies = {
  endpoints: {},
  'endpointslices.discovery.k8s.io': {},
  'ingressclasses.networking.k8s.io': {},
  'ingresses.networking.k8s.io': {},
  'networkpolicies.networking.k8s.io': NETWORK_POLICY,
  services: SERVICE,
};
