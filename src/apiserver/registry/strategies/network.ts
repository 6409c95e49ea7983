// The strategies of Services, ServiceCIDRs and NetworkPolicies.
import { isDeepStrictEqual } from 'node:util';
import { serviceRanges } from '../../../base/cluster-network.ts';
import { bitLength, formatCidr, formatIp, parseCidr, parseIpAddress } from '../../../base/ip.ts';
import { describeLostFamily } from '../../../kube/admission/cluster-ips.ts';
import { RANDOM } from '../../../kube/admission/prepare.ts';
import { allocateService, prepareServiceUpdate } from '../../../kube/admission/service-allocation.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { DIRECTIONS, type PolicyRule, rulesOf } from '../../../kube/machinery/network-policy.ts';
import type { Service } from '../../../kube/types/core.ts';
import {
  DEFAULT_SERVICE_CIDR,
  type NetworkPolicy,
  ONE_SERVICE_CIDR,
  type ServiceCidr,
} from '../../../kube/types/networking.ts';
import type { Strategies, Strategy } from './strategy.ts';

const SERVICE: Strategy<Service> = {
  returnsDeletedObject: true,
  selectableFields: { 'spec.clusterIP': ({ spec }) => spec?.clusterIP, 'spec.type': ({ spec }) => spec?.type },
  prepareForUpdate: prepareServiceUpdate,
  allocate: (service, others, old) => allocateService(service, { others, old, entropy: RANDOM }),
  warnings: ({ spec = {} }) => [
    describeLostFamily({ spec }),
    spec.loadBalancerClass && 'spec.loadBalancerClass: lxpod leaves this load balancer to another controller',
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

const SERVICE_CIDR: Strategy<ServiceCidr> = {
  validate(serviceCidr, old) {
    const root = new Field(serviceCidr);
    const isDefault = serviceCidr.metadata?.name === DEFAULT_SERVICE_CIDR;
    if (!isDeepStrictEqual(serviceCidr.spec?.cidrs, old?.spec?.cidrs ?? serviceRanges()) || !(old ?? isDefault))
      root.at('spec').at('cidrs').forbidden(`not supported: ${ONE_SERVICE_CIDR}`);
    return root.errors;
  },
};

export const NETWORK_STRATEGIES: Strategies = {
  'networkpolicies.networking.k8s.io': NETWORK_POLICY,
  'servicecidrs.networking.k8s.io': SERVICE_CIDR,
  services: SERVICE,
};
