// The part of a Pod's description that answers "why can't A reach B?": the NetworkPolicies that isolate the Pod, and what
// they admit.
import type { Client } from '../../../client/client.ts';
import { ignoreInaccessible } from '../../../client/status-error.ts';
import {
  admitsClusterDns,
  admitsDnsPort,
  DNS_RULE,
  usesClusterDns,
} from '../../../kube/machinery/network-policy-dns.ts';
import {
  blockContains,
  type Direction,
  DIRECTIONS,
  DNS_IDENTITY,
  isolates,
  peerSelects,
  type PodIdentity,
  type PolicyRule,
  rulesOf,
} from '../../../kube/machinery/network-policy.ts';
import { findNamedPort } from '../../../kube/machinery/pod.ts';
import { formatLabelSelector, toRequirements } from '../../../kube/machinery/selector.ts';
import { CLUSTER_DNS, isPodTerminal, NAMESPACES, type Pod, PODS, type PodSpec } from '../../../kube/types/core.ts';
import type { LabelSelector } from '../../../kube/types/meta.ts';
import {
  NETWORK_POLICIES,
  type NetworkPolicy,
  type NetworkPolicyPeer,
  type NetworkPolicyPort,
} from '../../../kube/types/networking.ts';
import { getClusterDns } from '../../cli/diagnosis/dns.ts';
import { asRow, field, indent, optionalSection, type Row, section } from './layout.ts';

/** A Pod, or cluster DNS, as the target of a connection. A port's name means what the target says. */
interface Destination extends PodIdentity {
  readonly addresses: readonly string[];
  readonly spec?: PodSpec;
}

const HEADING = 'Network Policies';
const WORDS = {
  ingress: {
    label: 'Ingress',
    preposition: 'from',
    open: 'not isolated: every connection to this Pod is admitted',
    isolated: 'isolated: only the node, and what these policies admit, can connect to this Pod',
  },
  egress: {
    label: 'Egress',
    preposition: 'to',
    open: 'not isolated: this Pod may connect to anything that admits it',
    isolated: 'isolated: this Pod can connect only to what these policies admit',
  },
};

/** Returns nothing if the Pod's namespace has no policy, or the user may not list them. */
export async function describeIsolation(client: Client, pod: Pod): Promise<Row[]> {
  const self = toDestination(pod);
  const { items = [] } =
    (await client.resource(NETWORK_POLICIES, self.namespace).list().catch(ignoreInaccessible)) ?? {};
  if (items.length === 0) return [];
  if (pod.spec?.hostNetwork) return field(HEADING, "none applies, because this Pod uses the host's network");

  const rows: Row[] = [];
  for (const direction of DIRECTIONS) {
    const policies = items.filter((policy) => isolates(policy, self, direction));
    const destinations = direction === 'ingress' ? [self] : await listDestinations(client, policies);
    const { label, open, isolated } = WORDS[direction];
    rows.push(
      [`${label} is ${policies.length > 0 ? isolated : open}`],
      ...indent(policies.flatMap((policy) => describePolicy(policy, direction, destinations))),
      ...(direction === 'egress' ? await describeDns(client, pod, policies) : []),
    );
  }
  return section(HEADING, rows);
}

function toDestination({ metadata, spec, status }: Pod): Destination {
  const addresses = status?.podIPs?.map(({ ip }) => ip) ?? [];
  return { namespace: metadata?.namespace ?? 'default', labels: metadata?.labels, addresses, spec };
}

/** Lists what an egress rule's named port could refer to, if there is such a port and the user may list all Pods. */
async function listDestinations(client: Client, policies: NetworkPolicy[]): Promise<Destination[] | undefined> {
  const ports = policies.flatMap((policy) => rulesOf(policy, 'egress')).flatMap((rule) => rule.ports);
  if (!ports.some(({ port }) => typeof port === 'string')) return undefined;
  const [pods, namespaces, dns] = await Promise.all([
    client.resource(PODS).list().catch(ignoreInaccessible),
    client.resource(NAMESPACES).list().catch(ignoreInaccessible),
    getClusterDns(client),
  ]);
  if (!pods || !namespaces) return undefined;
  const labelsOf = new Map(namespaces.items.map(({ metadata }) => [metadata?.name, metadata?.labels]));
  const dnsPorts = CLUSTER_DNS.ports.map(({ name, protocol, port }) => ({ name, protocol, containerPort: port }));
  return [
    { ...DNS_IDENTITY, ...dns, spec: { containers: [{ name: CLUSTER_DNS.name, ports: dnsPorts }] } },
    ...pods.items
      .filter((pod) => !pod.spec?.hostNetwork && !isPodTerminal(pod))
      .map((pod) => ({ ...toDestination(pod), namespaceLabels: labelsOf.get(pod.metadata?.namespace) })),
  ];
}

/** One line for each peer of each rule. */
function describePolicy(policy: NetworkPolicy, direction: Direction, destinations?: readonly Destination[]): Row[] {
  const describeRule = ({ peers, ports }: PolicyRule): string[] =>
    (peers.length > 0 ? peers : [undefined]).map((peer) => {
      const isTarget = (each: Destination): boolean =>
        direction === 'ingress' ||
        !peer ||
        peerSelects(policy, peer, each) ||
        each.addresses.some((address) => blockContains(peer, address));
      const targets = destinations?.filter(isTarget);
      const where = ports.map((port) => describePort(port, direction, targets)).join(', ') || 'any port';
      return `${WORDS[direction].preposition} ${peer ? describePeer(policy, peer) : 'anywhere'}, on ${where}`;
    });
  const admits = `${policy.metadata?.name} admits`;
  const lines = rulesOf(policy, direction).flatMap(describeRule);
  return lines.length > 0 ? optionalSection(admits, lines.map(asRow)) : [[`${admits} nothing`]];
}

function describePeer({ metadata }: NetworkPolicy, peer: NetworkPolicyPeer): string {
  const { ipBlock, namespaceSelector, podSelector } = peer;
  if (ipBlock) return [ipBlock.cidr, ...(ipBlock.except ? ['except', ipBlock.except.join(' and ')] : [])].join(' ');
  const format = (selector: LabelSelector = {}): string => formatLabelSelector(toRequirements(selector));
  const pods = format(podSelector) ? `Pods with ${format(podSelector)}` : 'all Pods';
  const labels = format(namespaceSelector);
  const name = namespaceSelector ? /^kubernetes\.io\/metadata\.name=([^,]+)$/.exec(labels)?.[1] : metadata?.namespace;
  return `${pods} in ${name ? `the namespace ${name}` : labels ? `namespaces with ${labels}` : 'any namespace'}`;
}

function describePort(entry: NetworkPolicyPort, direction: Direction, targets?: readonly Destination[]): string {
  const { protocol, port, endPort } = entry;
  if (port === undefined) return `any ${protocol} port`;
  if (typeof port === 'number') return endPort ? `${port}-${endPort}/${protocol}` : `${port}/${protocol}`;
  if (!targets) return `the destination's ${protocol} port "${port}"`;
  const numbers = new Set(targets.flatMap(({ spec }) => findNamedPort(spec, port, protocol) ?? []));
  if (numbers.size > 0) return `${[...numbers].map((number) => `${number}/${protocol}`).join(' or ')} ("${port}")`;
  return `no port (${direction === 'ingress' ? 'this Pod has no' : 'no such Pod has a'} ${protocol} port "${port}")`;
}

async function describeDns(client: Client, { spec }: Pod, policies: readonly NetworkPolicy[]): Promise<Row[]> {
  if (policies.length === 0) return [];
  const isClusterDns = usesClusterDns(spec);
  if (policies.some(isClusterDns ? admitsClusterDns(await getClusterDns(client)) : admitsDnsPort)) return [];
  const blocked = "DNS is blocked, so this Pod can't resolve names.";
  return isClusterDns
    ? [[`${blocked} Add this rule to a policy's spec.egress:`], ...indent([[DNS_RULE]])]
    : [[`${blocked} Admit 53/UDP and 53/TCP to its name servers.`]];
}
