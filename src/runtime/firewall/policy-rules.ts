// The rules that enforce NetworkPolicies.
//
// A map leads from an isolated Pod's address to the Pod's chain. That jumps to the chain of each policy that selects the
// Pod, and drops what none of them accepts. A policy's chain names its peers through sets of addresses, so it is the same
// whichever Pods run, and a Pod's own chains and elements depend on no other Pod.
import { hash } from 'node:crypto';
import { KUBELET_LISTENER_PORT, KUBELET_PORTS } from '../../base/cluster-network.ts';
import { familyOf, formatIp, type IpFamily, parseCidr, rangeSize } from '../../base/ip.ts';
import { getOwn } from '../../base/json.ts';
import {
  appliesTo,
  type Direction,
  DIRECTIONS,
  DNS_IDENTITY,
  isolates,
  peerSelects,
  type PodIdentity,
  type PolicyRule,
  rulesOf,
} from '../../kube/machinery/network-policy.ts';
import { CLUSTER_DNS } from '../../kube/types/core.ts';
import { keyOf } from '../../kube/types/meta.ts';
import type { NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort } from '../../kube/types/networking.ts';
import { NEIGHBOR_DISCOVERY } from './bridge-rules.ts';
import { type Interval, subtract, toOperands } from './intervals.ts';
import { NFT_FAMILIES, type Table } from './ruleset.ts';
import type { PodTraits, PolicySet } from './types.ts';

/** What the policies make of one Pod, in any IP family. */
export interface Selection {
  /** The chains of the policies that isolate the Pod. */
  readonly isolatedBy: Readonly<Record<Direction, readonly string[]>>;
  /** The sets of peers to which the Pod belongs. */
  readonly peerSets: readonly string[];
  /** The Pod's ports that a rule names, each with the set of all ports by that name. */
  readonly ports: readonly { readonly set: string; readonly port: number }[];
}

/** One direction of one policy. */
interface PolicyChain {
  readonly name: string;
  readonly policy: NetworkPolicy;
  readonly direction: Direction;
  readonly rules: readonly ChainRule[];
}

interface ChainRule extends PolicyRule {
  /** The name of the set of Pods that the peers' selectors match, if they have any. */
  readonly peerSet?: string;
}

/** Rules with the same selectors share one set. `policy` is one of those that have such a rule. */
interface PeerSet {
  readonly name: string;
  readonly policy: NetworkPolicy;
  readonly peers: readonly NetworkPolicyPeer[];
}

const ESTABLISHED = 'ct state established,related accept';
const PROTOCOLS = ['TCP', 'UDP', 'SCTP'];

/** A set of policies, ready to be asked about Pods and to be written into tables. */
export class PolicyRules {
  readonly policySet: PolicySet;
  readonly #chains: readonly PolicyChain[];
  readonly #peerSets = new Map<string, PeerSet>();
  readonly #portSets: ReadonlySet<string>;

  constructor(policySet: PolicySet) {
    this.policySet = policySet;
    this.#chains = policySet.policies.flatMap((policy) => this.#toChains(policy));
    const ports = this.#chains.flatMap(({ rules }) => rules.flatMap((rule) => rule.ports));
    this.#portSets = new Set(
      ports.flatMap(({ protocol, port }) => (typeof port === 'string' ? portSet(protocol, port) : [])),
    );
  }

  select(pod: PodIdentity & PodTraits): Selection {
    const { namespace, labels, namedPorts = [] } = pod;
    const namespaceLabels = getOwn(this.policySet.namespaces, namespace) ?? pod.namespaceLabels;
    const identity = { namespace, labels, namespaceLabels };
    const isolatedBy: Record<Direction, string[]> = { ingress: [], egress: [] };
    for (const { name, policy, direction } of this.#chains)
      if (isolates(policy, identity, direction)) isolatedBy[direction].push(name);
    const peerSets = [];
    for (const { name, policy, peers } of this.#peerSets.values())
      if (peers.some((peer) => peerSelects(policy, peer, identity))) peerSets.push(name);
    const ports = namedPorts.map(({ name, protocol, port }) => ({ set: portSet(protocol, name), port }));
    return { isolatedBy, peerSets, ports: ports.filter(({ set }) => this.#portSets.has(set)) };
  }

  /** Adds the policies' own chains and sets. */
  addTo(table: Table, family: IpFamily): void {
    const { addressType } = NFT_FAMILIES[family];
    for (const name of this.#portSets) table.set(name, `type ${addressType} . inet_service`);
    for (const { name } of this.#peerSets.values()) table.set(name, `type ${addressType}`);
    for (const { name, direction, rules } of this.#chains) {
      table.chain(
        name,
        rules.flatMap((rule) => renderRule(rule, direction, family)),
      );
    }
    const { dnsIps, apiIps } = this.policySet;
    const inFamily = (ip: string): boolean => familyOf(ip) === family;
    for (const ip of [...dnsIps, ...apiIps].filter(inFamily)) table.add('node-services', ip);
    const dns = this.select({ ...DNS_IDENTITY, namedPorts: CLUSTER_DNS.ports });
    for (const ip of dnsIps.filter(inFamily)) addMemberships(table, ip, dns);
  }

  #toChains(policy: NetworkPolicy): PolicyChain[] {
    const label = toIdentifier(keyOf(policy));
    return DIRECTIONS.filter((direction) => appliesTo(policy, direction)).map((direction) => {
      const rules = rulesOf(policy, direction).map(({ peers, ports }) => ({
        peers,
        ports,
        peerSet: this.#addPeerSet(policy, peers),
      }));
      return { name: `${direction}/${label}`, policy, direction, rules };
    });
  }

  #addPeerSet(policy: NetworkPolicy, all: readonly NetworkPolicyPeer[]): string | undefined {
    const peers = all.filter(({ ipBlock }) => !ipBlock);
    if (peers.length === 0) return undefined;
    const usesOwnNamespace = peers.some(({ namespaceSelector }) => !namespaceSelector);
    const key = JSON.stringify([usesOwnNamespace && policy.metadata?.namespace, peers]);
    const set = this.#peerSets.get(key) ?? { name: `peers/${hash('sha256', key).slice(0, 32)}`, policy, peers };
    this.#peerSets.set(key, set);
    return set.name;
  }
}

/**
 * Adds the hooks. They come after a Service's or a host port's translation and before masquerading, so they see the two
 * Pods' own addresses. What the host itself sends passes none of them, because a node may always reach its Pods.
 */
export function addPolicyHooks(table: Table, family: IpFamily, bridge: string): void {
  const { ip, addressType } = NFT_FAMILIES[family];
  const exempt = family === 'IPv4' ? [ESTABLISHED] : [ESTABLISHED, `ip6 hoplimit 255 ${NEIGHBOR_DISCOVERY} accept`];
  const checkEgress = `${ip} saddr vmap @egress-isolated`;
  for (const direction of DIRECTIONS) table.map(`${direction}-isolated`, `type ${addressType} : verdict`);
  table.set('node-services', `type ${addressType}`);

  // `accept` ends only its own base chain, so a connection between two Pods must pass both of these.
  table.baseChain('egress', 'filter', 'forward', -2, [...exempt, checkEgress]);
  table.baseChain('ingress', 'filter', 'forward', -1, [...exempt, `${ip} daddr vmap @ingress-isolated`]);
  // DNS, the API and the kubelet listen at addresses and ports that no policy knows, so they are judged before their
  // translation.
  table.baseChain('egress-to-node-services', 'filter', 'prerouting', -110, [
    `iifname "${bridge}" ${ip} daddr @node-services ct state new ${checkEgress}`,
    ...KUBELET_PORTS.map(
      (port) => `iifname "${bridge}" tcp dport ${port} ct state new fib daddr type local ${checkEgress}`,
    ),
  ]);
  table.baseChain('egress-to-node', 'filter', 'input', -2, [
    `iifname != "${bridge}" accept`,
    ...exempt,
    `ct status dnat ct original ${ip} daddr @node-services accept`,
    ...KUBELET_PORTS.map((port) => `tcp dport ${KUBELET_LISTENER_PORT} ct original proto-dst ${port} accept`),
    checkEgress,
  ]);
}

/** Adds the chains and elements of a Pod, whose address in the table's family is `address`. */
export function addPodPolicies(table: Table, family: IpFamily, address: string, selection: Selection): void {
  addMemberships(table, address, selection);
  for (const direction of DIRECTIONS) {
    const policies = selection.isolatedBy[direction];
    if (policies.length === 0) continue;
    const chain = `pod-${direction}/${address.replaceAll(':', '-')}`;
    // A Pod can always reach itself, through a Service too.
    const isSelf = `${peerAddress(family, direction)} ${address}`;
    table.chain(chain, [...policies.map((name) => `jump ${name}`), `${isSelf} accept`, 'counter drop']);
    table.add(`${direction}-isolated`, address, `goto ${chain}`);
  }
}

function addMemberships(table: Table, address: string, { peerSets, ports }: Selection): void {
  for (const set of peerSets) table.add(set, address);
  for (const { set, port } of ports) table.add(set, `${address} . ${port}`);
}

function renderRule({ peers, ports, peerSet }: ChainRule, direction: Direction, family: IpFamily): string[] {
  const blocks = toOperands(
    peers.flatMap((peer) => blockIntervals(peer, family)),
    (bits) => formatIp({ family, bits }),
  );
  const addresses = peerSet ? [`@${peerSet}`, ...blocks] : blocks;
  const peerMatches = peers.length > 0 ? addresses.map((each) => `${peerAddress(family, direction)} ${each} `) : [''];
  const portMatches = ports.length > 0 ? PROTOCOLS.flatMap((protocol) => matchPorts(ports, protocol, family)) : [''];
  return peerMatches.flatMap((peer) => portMatches.map((port) => `${peer}${port}accept`));
}

function matchPorts(all: readonly NetworkPolicyPort[], protocol: string, family: IpFamily): string[] {
  const ports = all.filter((each) => each.protocol === protocol);
  const isProtocol = `meta l4proto ${protocol.toLowerCase()} `;
  if (ports.some(({ port }) => port === undefined)) return [isProtocol];
  const numbers = toOperands(
    ports.flatMap(({ port, endPort }): Interval[] =>
      typeof port === 'number' ? [[BigInt(port), BigInt(endPort ?? port)]] : [],
    ),
    String,
  );
  // A name stands for a port of the Pod that receives the connection, whichever the direction.
  const names = ports.flatMap(({ port }) => (typeof port === 'string' ? [port] : []));
  return [
    ...numbers.map((each) => `th dport ${each}`),
    ...names.map((name) => `${NFT_FAMILIES[family].ip} daddr . th dport @${portSet(protocol, name)}`),
  ].map((match) => `${isProtocol}${match} `);
}

function blockIntervals({ ipBlock }: NetworkPolicyPeer, family: IpFamily): Interval[] {
  const toIntervals = (cidr: string): Interval[] => {
    const range = parseCidr(cidr);
    return range?.family === family ? [[range.bits, range.bits + rangeSize(range) - 1n]] : [];
  };
  return ipBlock
    ? toIntervals(ipBlock.cidr).flatMap((block) => subtract(block, ipBlock.except?.flatMap(toIntervals) ?? []))
    : [];
}

function peerAddress(family: IpFamily, direction: Direction): string {
  return `${NFT_FAMILIES[family].ip} ${direction === 'ingress' ? 'saddr' : 'daddr'}`;
}

function portSet(protocol: string | undefined, name: string): string {
  return `port/${toIdentifier(`${protocol}/${name}`)}`;
}

/** Keeps names readable in `nft list`, but hashes one that is too long for the kernel or is no plain word for nft. */
function toIdentifier(text: string): string {
  return /^[\w./-]{1,200}$/.test(text) ? text : hash('sha256', text);
}
