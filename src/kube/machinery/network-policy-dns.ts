// Whether a NetworkPolicy's egress rules let DNS queries out. Only UDP counts, because resolvers ask over UDP first.
import { clusterNetwork } from '../../base/cluster-network.ts';
import { cidr, rangeContains } from '../../base/ip.ts';
import { CLUSTER_DNS, type PodSpec } from '../types/core.ts';
import type { Labels, LabelSelector } from '../types/meta.ts';
import type { NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort } from '../types/networking.ts';
import { blockContains, DNS_IDENTITY, peerSelects, rulesOf } from './network-policy.ts';
import { toRequirements } from './selector.ts';

/** Says whether a policy admits queries to some DNS server. */
export type DnsTest = (policy: NetworkPolicy) => boolean;

/** What policies can see of one cluster's DNS server, beside `DNS_IDENTITY`. */
export interface ClusterDns {
  readonly addresses: readonly string[];
  readonly namespaceLabels?: Labels;
}

const DNS_PORT = 53;
const OPENSHIFT_DNS_PORT = 5353;
/** The ranges from which clusters take the address of their DNS server, or of a node's cache. */
const PRIVATE_RANGES = [
  '10.0.0.0/8',
  '100.64.0.0/10',
  '169.254.0.0/16',
  '172.16.0.0/12',
  '192.168.0.0/16',
  'fc00::/7',
].map(cidr);

/** The egress rule that admits cluster DNS, as one line of YAML. */
export const DNS_RULE =
  '{to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, ' +
  'podSelector: {matchLabels: {k8s-app: kube-dns}}}], ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}';

export function usesClusterDns({ dnsPolicy }: Pick<PodSpec, 'dnsPolicy'> = {}): boolean {
  return dnsPolicy !== 'Default' && dnsPolicy !== 'None';
}

/** The test for a Pod that has other servers than the cluster's, whose addresses may be any. */
export const admitsDnsPort: DnsTest = (policy) => rulesOf(policy, 'egress').some(({ ports }) => includesDnsPort(ports));

/** The exact test, for a cluster whose server is known. */
export function admitsClusterDns({ addresses, namespaceLabels }: ClusterDns): DnsTest {
  return (policy) => {
    const isServer = (peer: NetworkPolicyPeer): boolean =>
      peerSelects(policy, peer, { ...DNS_IDENTITY, namespaceLabels }) ||
      addresses.some((address) => blockContains(peer, address));
    return rulesOf(policy, 'egress').some(
      ({ peers, ports }) => includesDnsPort(ports) && (peers.length === 0 || peers.some(isServer)),
    );
  };
}

/** The lenient test, for files that may be meant for any cluster. It also accepts a rule that is aimed at another server. */
export function admitsAnyClusterDns(namespaceLabels?: Labels): DnsTest {
  const addresses = clusterNetwork({}).stacks.map(({ dns }) => dns);
  const admitsOwn = admitsClusterDns({ addresses, namespaceLabels });
  return (policy) =>
    admitsOwn(policy) ||
    rulesOf(policy, 'egress').some(({ peers, ports }) => peers.some((peer) => isAimedAtDns(policy, peer, ports)));
}

/** Distributions differ in the server's labels, namespace, address and port, and admins label `kube-system` as they like. */
function isAimedAtDns(policy: NetworkPolicy, peer: NetworkPolicyPeer, ports: readonly NetworkPolicyPort[]): boolean {
  const { ipBlock, namespaceSelector, podSelector } = peer;
  const udp = ports.filter(({ protocol }) => protocol === 'UDP').map(({ port }) => port);
  if (ipBlock) return udp.includes(DNS_PORT) && isPrivate(ipBlock.cidr);
  const hasPort =
    includesDnsPort(ports) ||
    udp.some((port) => typeof port === 'string' && /dns|53/.test(port)) ||
    (udp.includes(OPENSHIFT_DNS_PORT) && asksFor(namespaceSelector, /openshift/));
  const matchesServer = (part: NetworkPolicyPeer): boolean => peerSelects(policy, part, DNS_IDENTITY);
  return (
    hasPort &&
    (matchesServer({ namespaceSelector }) || asksFor(namespaceSelector, /kube-system|dns/)) &&
    (matchesServer({ namespaceSelector: {}, podSelector }) || asksFor(podSelector, /(?<!external-)dns/))
  );
}

function includesDnsPort(ports: readonly NetworkPolicyPort[]): boolean {
  const includes = ({ protocol, port, endPort }: NetworkPolicyPort): boolean => {
    if (protocol !== 'UDP') return false;
    if (typeof port === 'string') return CLUSTER_DNS.ports.some((own) => own.name === port && own.protocol === 'UDP');
    return port === undefined || (port <= DNS_PORT && DNS_PORT <= (endPort ?? port));
  };
  return ports.length === 0 || ports.some(includes);
}

/** Whether the selector requires a label whose key or value has this pattern. */
function asksFor(selector: LabelSelector = {}, pattern: RegExp): boolean {
  return toRequirements(selector).some(
    ({ key, operator, values = [] }) =>
      ['In', 'Exists'].includes(operator) && [key, ...values].some((text) => pattern.test(text)),
  );
}

function isPrivate(block: string): boolean {
  const address = block.replace(/\/.*/, '');
  return PRIVATE_RANGES.some((range) => rangeContains(range, address));
}
