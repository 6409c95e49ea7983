// Warns of an egress NetworkPolicy that leaves Pods without DNS. Policies add up, so all of a namespace's are read together.
import { Field } from '../machinery/field.ts';
import { admitsDnsPort, DNS_RULE, type DnsTest, usesClusterDns } from '../machinery/network-policy-dns.ts';
import { appliesTo } from '../machinery/network-policy.ts';
import { getPodTemplate } from '../machinery/pod.ts';
import { SelectorIndex } from '../machinery/selector-index.ts';
import { displaySelector, type LabelRequirement, matchesLabels, toRequirements } from '../machinery/selector.ts';
import { CLUSTER_DNS } from '../types/core.ts';
import type { KubeObject, Labels } from '../types/meta.ts';
import { isNetworkPolicy, type NetworkPolicy } from '../types/networking.ts';
import type { Diagnostic } from './diagnostic.ts';
import type { Manifest } from './read.ts';

/** A valid object with its defaults. One that is in no file has no manifest, and gets no warning. */
interface Source<T = KubeObject> {
  readonly object: T;
  readonly manifest?: Manifest;
}

/** The egress policies that have the same Pod selector. */
interface PolicyGroup {
  readonly requirements: LabelRequirement[];
  readonly policies: Source<NetworkPolicy>[];
}

export const BLOCKED_DNS = 'BlockedDNS';

/** A selector with several lists of values stands for their product, of which only this many are tried. */
const MAX_SAMPLES = 256;

export function isEgressPolicy(object: KubeObject): boolean {
  return isNetworkPolicy(object) && appliesTo(object, 'egress');
}

/** The files may give the DNS server's namespace the labels by which their policies select it. */
export function findDnsNamespace(sources: readonly Source[]): KubeObject | undefined {
  return sources.find(({ object }) => object.kind === 'Namespace' && object.metadata?.name === CLUSTER_DNS.namespace)
    ?.object;
}

export function findBlockedDns(sources: readonly Source[], admitsClusterDns: DnsTest): Diagnostic[] {
  if (!sources.some(({ object }) => isEgressPolicy(object))) return [];
  const namespaces = groupBy(sources, ({ object }) => object.metadata?.namespace || 'default');
  return namespaces.flatMap((members) => findInNamespace(members, admitsClusterDns));
}

/** A policy is judged by the Pods that it selects in the files. If it selects none, sample Pods stand in for them. */
function findInNamespace(sources: readonly Source[], admitsClusterDns: DnsTest): Diagnostic[] {
  const policies: Source<NetworkPolicy>[] = sources.filter(({ object }) => isEgressPolicy(object));
  const groups = groupBy(policies, ({ object }) => displaySelector(object.spec?.podSelector)).map(
    (members): PolicyGroup => ({
      requirements: toRequirements(members[0]?.object.spec?.podSelector ?? {}),
      policies: members,
    }),
  );
  const coverage = (admits: DnsTest): ((labels?: Labels) => boolean) => {
    const index = new SelectorIndex(groups.filter((group) => group.policies.some(({ object }) => admits(object))));
    return (labels) => !index.matching(labels).next().done;
  };
  const [hasClusterDns, hasOtherDns] = [coverage(admitsClusterDns), coverage(admitsDnsPort)];

  const all = new SelectorIndex(groups);
  /** For each group that selects Pods in the files, the first object whose Pods have no DNS. */
  const victims = new Map<PolicyGroup, KubeObject | undefined>();
  for (const { object } of sources) {
    const { metadata, spec } = getPodTemplate(new Field(object))?.value ?? {};
    if (!spec) continue;
    const hasDns = spec.hostNetwork || (usesClusterDns(spec) ? hasClusterDns : hasOtherDns)(metadata?.labels);
    for (const group of all.matching(metadata?.labels))
      victims.set(group, victims.get(group) ?? (hasDns ? undefined : object));
  }
  return groups.flatMap((group) => {
    const victim = victims.get(group);
    const isBlocked = victims.has(group) ? victim : !sampleLabels(group.requirements).every(hasClusterDns);
    return isBlocked ? group.policies.flatMap((policy) => toWarning(policy, victim)) : [];
  });
}

/** The smallest sets of labels that a selector matches: one for each choice among its values. */
function sampleLabels(requirements: readonly LabelRequirement[]): Labels[] {
  let samples: Labels[] = [{}];
  for (const { key, operator, values = [] } of requirements) {
    // No selector can name the value `*`, so it stands for any other.
    const choices = operator === 'In' ? values.slice(0, MAX_SAMPLES) : operator === 'Exists' ? ['*'] : [];
    const extend = (labels: Labels): Labels[] =>
      operator === 'Exists' && Object.hasOwn(labels, key)
        ? [labels]
        : choices.map((value) => ({ ...labels, [key]: value }));
    if (choices.length > 0) samples = samples.flatMap(extend).slice(0, MAX_SAMPLES);
  }
  return samples.filter((labels) => matchesLabels(requirements, labels));
}

function toWarning({ object, manifest }: Source<NetworkPolicy>, victim: KubeObject | undefined): Diagnostic[] {
  if (!manifest) return [];
  const spec = new Field(object).at('spec');
  const ports = spec.list('egress').flatMap((rule) => rule.list('ports'));
  const tcpOnly = admitsDnsPort(object) ? undefined : ports.find(({ value }) => value.port === 53);
  const field =
    tcpOnly ?? spec.get('egress') ?? spec.list('policyTypes').find(({ value }) => value === 'Egress') ?? spec;
  const { name, generateName } = victim?.metadata ?? {};
  const who = victim ? `the ${victim.kind} "${name ?? generateName}"` : 'the Pods that this policy selects';
  const cause = tcpOnly ? 'DNS needs UDP as well' : 'no egress rule admits DNS';
  const details = {
    severity: 'warning',
    rule: BLOCKED_DNS,
    field: field.name,
    message: `${cause}, so ${who} can't resolve names`,
    hint: `Add this rule to spec.egress: ${DNS_RULE}`,
  } as const;
  return [manifest.diagnostic(field.path, details)];
}

function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): T[][] {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key) ?? [];
    group.push(item);
    groups.set(key, group);
  }
  return [...groups.values()];
}
