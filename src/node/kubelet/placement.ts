// Whether a Pod may run on the machine: the scheduler's filters for a cluster of one node, in its words and order.
import type * as k8s from '@kubernetes/client-node';
import { matchesNodeAffinity, type Taint, toleratesTaint } from '../../kube/machinery/pod.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import { clashingPort, hostPortsOf } from './config/ports.ts';
import { type Amounts, podRequests, sum } from './config/resources.ts';
import { forbiddenSysctl } from './config/sysctls.ts';
import type { Reason } from './life/view.ts';
import type { StoredPod } from './spec.ts';

type Labels = Readonly<Record<string, string>>;

export interface Site {
  readonly name: string;
  readonly labels: Labels;
  readonly capacity: Amounts;
  readonly taints?: readonly Taint[];
  readonly unschedulable?: boolean;
  /** The other Pods that are placed here, and have not ended. */
  readonly pods: readonly StoredPod[];
  readonly namespaceLabels: (name: string) => Labels;
  /** Why the Pod's claims can't be mounted yet. */
  readonly claimObstacle?: (pod: StoredPod, site: Site) => string | undefined;
}

const CORDON: Taint = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };
const NO_MATCH = "node(s) didn't match Pod's node affinity/selector";
const NO_PORTS = "node(s) didn't have free ports for the requested pod ports";

/** Why the scheduler would leave the Pod Pending. */
export function whyUnschedulable(pod: StoredPod, site: Site): Reason | undefined {
  if (pod.spec.schedulingGates?.length) {
    return { reason: 'SchedulingGated', message: 'Scheduling is blocked due to non-empty scheduling gates' };
  }
  const unbound = site.claimObstacle?.(pod, site);
  const faults = unbound ? [unbound] : schedulerFaults(pod, site).map((fault) => `1 ${fault}`);
  if (faults.length === 0) return undefined;
  return { reason: 'Unschedulable', message: `0/1 nodes are available: ${faults.sort().join(', ')}.` };
}

function schedulerFaults(pod: StoredPod, site: Site): string[] {
  if (site.unschedulable && !toleratesTaint(pod, CORDON)) return ['node(s) were unschedulable'];
  const taint = site.taints?.find((each) => each.effect !== 'PreferNoSchedule' && !toleratesTaint(pod, each));
  if (taint) return [`node(s) had untolerated taint {${taint.key}: ${taint.value ?? ''}}`];
  if (!matchesNodeAffinity(pod, site)) return [NO_MATCH];
  if (!hasFreePorts(pod, site)) return [NO_PORTS];
  const lacking = shortages(pod, site).map(({ name }) => (name === 'pods' ? 'Too many pods' : `Insufficient ${name}`));
  return lacking.length > 0 ? lacking : neighbourFaults(pod, site);
}

/** Why kubelet would fail a Pod that is given to it, by the scheduler or by its `nodeName`. */
export function whyRejected(pod: StoredPod, site: Site): Reason | undefined {
  const sysctl = forbiddenSysctl(pod);
  if (sysctl) return { reason: 'SysctlForbidden', message: sysctl };
  const [shortage] = shortages(pod, site);
  if (shortage) return { reason: `OutOf${shortage.name}`, message: describe(shortage) };
  if (!matchesNodeAffinity(pod, site))
    return { reason: 'NodeAffinity', message: `Predicate NodeAffinity failed: ${NO_MATCH}` };
  return hasFreePorts(pod, site)
    ? undefined
    : { reason: 'NodePorts', message: `Predicate NodePorts failed: ${NO_PORTS}` };
}

/** Why a running Pod can't have the resources that it now asks for: not ever, or not yet. */
export function whyNotResized(pod: StoredPod, site: Site): Reason | undefined {
  const lacking = shortages(pod, site);
  const hopeless = lacking.find(({ requested, capacity }) => requested > capacity);
  if (!hopeless) return lacking[0] && { reason: 'Deferred', message: describe(lacking[0]) };
  const { name, requested, capacity } = hopeless;
  return {
    reason: 'Infeasible',
    message: `Node didn't have enough capacity: ${name}, requested: ${requested}, capacity: ${capacity}`,
  };
}

interface Shortage {
  readonly name: string;
  readonly requested: number;
  readonly used: number;
  readonly capacity: number;
}

function shortages(pod: StoredPod, site: Site): Shortage[] {
  const wanted = { pods: 1, ...podRequests(pod) };
  const asksForMore = Object.keys(wanted).length > 1;
  const taken = (asksForMore ? site.pods : []).map(podRequests).reduce(sum, { pods: site.pods.length });
  return Object.entries(wanted)
    .map(([name, requested]) => ({ name, requested, used: taken[name] ?? 0, capacity: site.capacity[name] ?? 0 }))
    .filter(({ requested, used, capacity }) => requested > 0 && requested + used > capacity);
}

function describe({ name, requested, used, capacity }: Shortage): string {
  return `Node didn't have enough resource: ${name}, requested: ${requested}, used: ${used}, capacity: ${capacity}`;
}

function hasFreePorts(pod: StoredPod, site: Site): boolean {
  const wanted = hostPortsOf(pod);
  return wanted.length === 0 || !clashingPort(wanted, site.pods.flatMap(hostPortsOf));
}

function neighbourFaults(pod: StoredPod, site: Site): string[] {
  const required = (owner: StoredPod, side: 'podAffinity' | 'podAntiAffinity'): k8s.V1PodAffinityTerm[] =>
    owner.spec.affinity?.[side]?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const selects = (owner: StoredPod, term: k8s.V1PodAffinityTerm, other: StoredPod): boolean =>
    Object.hasOwn(site.labels, term.topologyKey) && termSelects({ owner, term, site }, other);
  const repels = (owner: StoredPod, other: StoredPod): boolean =>
    required(owner, 'podAntiAffinity').some((term) => selects(owner, term, other));
  // The first Pod of a group that wants its own kind may start alone.
  const attracts = (other: StoredPod): boolean =>
    required(pod, 'podAffinity').every((term) => selects(pod, term, other));

  if (![pod, ...site.pods].some(attracts)) return ["node(s) didn't match pod affinity rules"];
  if (site.pods.some((other) => repels(pod, other))) return ["node(s) didn't match pod anti-affinity rules"];
  return site.pods.some((other) => repels(other, pod))
    ? ["node(s) didn't satisfy existing pods anti-affinity rules"]
    : [];
}

function termSelects(
  { owner, term, site }: { owner: StoredPod; term: k8s.V1PodAffinityTerm; site: Site },
  { metadata: { namespace, labels } }: StoredPod,
): boolean {
  const { labelSelector, namespaces = [], namespaceSelector } = term;
  const inNamespace = namespaceSelector
    ? matchesLabels(toRequirements(namespaceSelector), site.namespaceLabels(namespace))
    : namespaces.length === 0 && namespace === owner.metadata.namespace;
  if (!labelSelector || !(inNamespace || namespaces.includes(namespace))) return false;
  const own = new Map(Object.entries(owner.metadata.labels ?? {}));
  const byKeys = (keys: string[] | undefined, isEqual: boolean): boolean =>
    (keys ?? []).every((key) => !own.has(key) || (own.get(key) === labels?.[key]) === isEqual);
  return (
    matchesLabels(toRequirements(labelSelector), labels) &&
    byKeys(term.matchLabelKeys, true) &&
    byKeys(term.mismatchLabelKeys, false)
  );
}
