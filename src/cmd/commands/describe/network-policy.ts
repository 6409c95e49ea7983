// The describer of a NetworkPolicy, in kubectl's layout.
import {
  appliesTo,
  type Direction,
  DIRECTIONS,
  type PolicyRule,
  rulesOf,
} from '../../../kube/machinery/network-policy.ts';
import { displaySelector } from '../../../kube/machinery/selector.ts';
import type { NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort } from '../../../kube/types/networking.ts';
import { field, type Row, textSection } from './layout.ts';
import { labelsAndAnnotations, nameAndNamespace } from './object.ts';

const WORDS = {
  ingress: { heading: 'From', end: 'source' },
  egress: { heading: 'To', end: 'destination' },
};

const indent = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);

export function describeNetworkPolicy(policy: NetworkPolicy): Row[] {
  const { metadata, spec } = policy;
  const selector = displaySelector(spec?.podSelector);
  const remark = selector === '<none>' ? ' (Allowing the specific traffic to all pods in this namespace)' : '';
  return [
    ...nameAndNamespace(policy),
    ...field('Created on', metadata?.creationTimestamp?.replace('T', ' ').replace('Z', ' +0000 UTC')),
    ...labelsAndAnnotations(policy),
    ...textSection('Spec', [
      `PodSelector:     ${selector}${remark}`,
      ...DIRECTIONS.flatMap((direction) => describeDirection(policy, direction)),
      `Policy Types: ${spec?.policyTypes?.join(', ')}`,
    ]),
  ];
}

function describeDirection(policy: NetworkPolicy, direction: Direction): string[] {
  if (!appliesTo(policy, direction)) return [`Not affecting ${direction} traffic`];
  const rules = rulesOf(policy, direction).flatMap((rule) => ['----------', ...describeRule(rule, direction)]);
  const none = `<none> (Selected pods are isolated for ${direction} connectivity)`;
  return [`Allowing ${direction} traffic:`, ...indent(rules.length > 0 ? rules.slice(1) : [none])];
}

function describeRule({ peers, ports }: PolicyRule, direction: Direction): string[] {
  const { heading, end } = WORDS[direction];
  return [
    ...(ports.length > 0 ? ports.map(describePort) : ['To Port: <any> (traffic allowed to all ports)']),
    ...(peers.length > 0
      ? peers.flatMap((peer) => [`${heading}:`, ...indent(describePeer(peer))])
      : [`${heading}: <any> (traffic not restricted by ${end})`]),
  ];
}

function describePort({ port = '<any>', endPort, protocol }: NetworkPolicyPort): string {
  return endPort ? `To Port Range: ${port}-${endPort}/${protocol}` : `To Port: ${port}/${protocol}`;
}

function describePeer({ ipBlock, namespaceSelector, podSelector }: NetworkPolicyPeer): string[] {
  if (ipBlock) return ['IPBlock:', ...indent([`CIDR: ${ipBlock.cidr}`, `Except: ${ipBlock.except?.join(', ') ?? ''}`])];
  return [
    ...(namespaceSelector ? [`NamespaceSelector: ${displaySelector(namespaceSelector)}`] : []),
    ...(podSelector ? [`PodSelector: ${displaySelector(podSelector)}`] : []),
  ];
}
