// What a NetworkPolicy means: which Pods it isolates, and which peers its rules name. The firewall, `describe` and
// `check` all ask here.
import { parseCidr, rangeContains } from '../../base/ip.ts';
import { CLUSTER_DNS } from '../types/core.ts';
import type { Labels, LabelSelector } from '../types/meta.ts';
import type { NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort } from '../types/networking.ts';
import { matchesLabels, toRequirements } from './selector.ts';

export const DIRECTIONS = ['ingress', 'egress'] as const;

export type Direction = (typeof DIRECTIONS)[number];

/** What a policy can see of a Pod. */
export interface PodIdentity {
  readonly namespace: string;
  readonly labels?: Labels;
  readonly namespaceLabels?: Labels;
}

/** A rule admits a connection that matches one of its peers and one of its ports. An empty list matches everything. */
export interface PolicyRule {
  readonly peers: readonly NetworkPolicyPeer[];
  readonly ports: readonly NetworkPolicyPort[];
}

/** Cluster DNS is no Pod, but policies select it as they would select CoreDNS. */
export const DNS_IDENTITY: PodIdentity = { namespace: CLUSTER_DNS.namespace, labels: CLUSTER_DNS.labels };

/** Whether the policy selects the Pod in this direction. The Pod then has only what the rules of such policies admit. */
export function isolates(policy: NetworkPolicy, pod: PodIdentity, direction: Direction): boolean {
  return (
    namespaceOf(policy) === pod.namespace &&
    appliesTo(policy, direction) &&
    selects(policy.spec?.podSelector, pod.labels)
  );
}

/** Whether `policyTypes` names the direction. If it doesn't, the policy's rules in that direction mean nothing. */
export function appliesTo({ spec }: NetworkPolicy, direction: Direction): boolean {
  return spec?.policyTypes?.includes(direction === 'ingress' ? 'Ingress' : 'Egress') ?? false;
}

export function rulesOf({ spec }: NetworkPolicy, direction: Direction): PolicyRule[] {
  return direction === 'ingress'
    ? (spec?.ingress ?? []).map(({ from = [], ports = [] }) => ({ peers: from, ports }))
    : (spec?.egress ?? []).map(({ to = [], ports = [] }) => ({ peers: to, ports }));
}

/** Whether the selectors of one of the policy's peers match the Pod. An `ipBlock` has none, and matches by address. */
export function peerSelects(policy: NetworkPolicy, peer: NetworkPolicyPeer, pod: PodIdentity): boolean {
  const { ipBlock, namespaceSelector, podSelector } = peer;
  if (ipBlock || !selects(podSelector, pod.labels)) return false;
  if (!namespaceSelector) return pod.namespace === namespaceOf(policy);
  return selects(namespaceSelector, { ...pod.namespaceLabels, 'kubernetes.io/metadata.name': pod.namespace });
}

/** Whether the peer is an `ipBlock` that has the address, outside its exceptions. */
export function blockContains({ ipBlock }: NetworkPolicyPeer, address: string): boolean {
  const contains = (cidr: string): boolean => {
    const range = parseCidr(cidr);
    return range !== undefined && rangeContains(range, address);
  };
  return ipBlock !== undefined && contains(ipBlock.cidr) && !ipBlock.except?.some(contains);
}

const namespaceOf = ({ metadata }: NetworkPolicy): string => metadata?.namespace ?? 'default';

/** A change of one policy has the firewall match every selector against every Pod. */
const requirementsCache = new WeakMap<LabelSelector, ReturnType<typeof toRequirements>>();

function selects(selector: LabelSelector | undefined, labels: Labels | undefined): boolean {
  if (!selector) return true;
  let requirements = requirementsCache.get(selector);
  if (!requirements) requirementsCache.set(selector, (requirements = toRequirements(selector)));
  return matchesLabels(requirements, labels);
}
