// Whether a Pod may run on the machine: the scheduler's filters for a cluster of one node, in its words and order.
import type * as k8s from '@kubernetes/client-node';
import { matchesNodeAffinity, type Taint, toleratesTaint } from '../../kube/machinery/pod.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import type { Reason } from '../kubelet/plan/pod-state.ts';
import { checkSysctls } from '../kubelet/runtime-config/sysctls.ts';
import { findPortConflict, getHostPorts } from '../pod/host-ports.ts';
import { type ResourceAmounts, podRequests, addAmounts } from '../pod/resources.ts';
import type { StoredPod } from '../pod/spec.ts';

type Labels = Readonly<Record<string, string>>;

export interface NodeInfo {
  readonly name: string;
  readonly labels: Labels;
  readonly capacity: ResourceAmounts;
  readonly taints?: readonly Taint[];
  readonly unschedulable?: boolean;
  /** The other Pods that are placed here, and have not ended. */
  readonly pods: readonly StoredPod[];
  readonly namespaceLabels: (name: string) => Labels;
  /** Why the Pod's claims can't be mounted yet. */
  readonly checkVolumes?: (pod: StoredPod, nodeInfo: NodeInfo) => string | undefined;
}

const UNSCHEDULABLE_TAINT: Taint = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };
const NODE_AFFINITY_MISMATCH = "node(s) didn't match Pod's node affinity/selector";
const PORTS_IN_USE = "node(s) didn't have free ports for the requested pod ports";

/** Why the scheduler would leave the Pod Pending. */
export function checkSchedulable(pod: StoredPod, nodeInfo: NodeInfo): Reason | undefined {
  if (pod.spec.schedulingGates?.length) {
    return { reason: 'SchedulingGated', message: 'Scheduling is blocked due to non-empty scheduling gates' };
  }
  const volumeReason = nodeInfo.checkVolumes?.(pod, nodeInfo);
  const reasons = volumeReason ? [volumeReason] : runFilters(pod, nodeInfo).map((reason) => `1 ${reason}`);
  if (reasons.length === 0) return undefined;
  return { reason: 'Unschedulable', message: `0/1 nodes are available: ${reasons.sort().join(', ')}.` };
}

function runFilters(pod: StoredPod, nodeInfo: NodeInfo): string[] {
  if (nodeInfo.unschedulable && !toleratesTaint(pod, UNSCHEDULABLE_TAINT)) return ['node(s) were unschedulable'];
  const taint = nodeInfo.taints?.find((each) => each.effect !== 'PreferNoSchedule' && !toleratesTaint(pod, each));
  if (taint) return [`node(s) had untolerated taint {${taint.key}: ${taint.value ?? ''}}`];
  if (!matchesNodeAffinity(pod, nodeInfo)) return [NODE_AFFINITY_MISMATCH];
  if (!hasFreePorts(pod, nodeInfo)) return [PORTS_IN_USE];
  const insufficient = findInsufficientResources(pod, nodeInfo).map(({ name }) =>
    name === 'pods' ? 'Too many pods' : `Insufficient ${name}`,
  );
  return insufficient.length > 0 ? insufficient : checkInterPodAffinity(pod, nodeInfo);
}

/** Why kubelet would fail a Pod that is given to it, by the scheduler or by its `nodeName`. */
export function checkAdmission(pod: StoredPod, nodeInfo: NodeInfo): Reason | undefined {
  const sysctl = checkSysctls(pod);
  if (sysctl) return { reason: 'SysctlForbidden', message: sysctl };
  const [shortage] = findInsufficientResources(pod, nodeInfo);
  if (shortage) return { reason: `OutOf${shortage.name}`, message: describeShortage(shortage) };
  if (!matchesNodeAffinity(pod, nodeInfo))
    return { reason: 'NodeAffinity', message: `Predicate NodeAffinity failed: ${NODE_AFFINITY_MISMATCH}` };
  return hasFreePorts(pod, nodeInfo)
    ? undefined
    : { reason: 'NodePorts', message: `Predicate NodePorts failed: ${PORTS_IN_USE}` };
}

/** Why a running Pod can't have the resources that it now asks for: not ever, or not yet. */
export function checkResize(pod: StoredPod, nodeInfo: NodeInfo): Reason | undefined {
  const insufficient = findInsufficientResources(pod, nodeInfo);
  const infeasible = insufficient.find(({ requested, capacity }) => requested > capacity);
  if (!infeasible) return insufficient[0] && { reason: 'Deferred', message: describeShortage(insufficient[0]) };
  const { name, requested, capacity } = infeasible;
  return {
    reason: 'Infeasible',
    message: `Node didn't have enough capacity: ${name}, requested: ${requested}, capacity: ${capacity}`,
  };
}

interface InsufficientResource {
  readonly name: string;
  readonly requested: number;
  readonly used: number;
  readonly capacity: number;
}

function findInsufficientResources(pod: StoredPod, nodeInfo: NodeInfo): InsufficientResource[] {
  const wanted = { pods: 1, ...podRequests(pod) };
  const hasRequests = Object.keys(wanted).length > 1;
  const taken = (hasRequests ? nodeInfo.pods : []).map(podRequests).reduce(addAmounts, { pods: nodeInfo.pods.length });
  return Object.entries(wanted)
    .map(([name, requested]) => ({ name, requested, used: taken[name] ?? 0, capacity: nodeInfo.capacity[name] ?? 0 }))
    .filter(({ requested, used, capacity }) => requested > 0 && requested + used > capacity);
}

function describeShortage({ name, requested, used, capacity }: InsufficientResource): string {
  return `Node didn't have enough resource: ${name}, requested: ${requested}, used: ${used}, capacity: ${capacity}`;
}

function hasFreePorts(pod: StoredPod, nodeInfo: NodeInfo): boolean {
  const wanted = getHostPorts(pod);
  return wanted.length === 0 || !findPortConflict(wanted, nodeInfo.pods.flatMap(getHostPorts));
}

function checkInterPodAffinity(pod: StoredPod, nodeInfo: NodeInfo): string[] {
  const required = (owner: StoredPod, side: 'podAffinity' | 'podAntiAffinity'): k8s.V1PodAffinityTerm[] =>
    owner.spec.affinity?.[side]?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const selects = (owner: StoredPod, term: k8s.V1PodAffinityTerm, other: StoredPod): boolean =>
    Object.hasOwn(nodeInfo.labels, term.topologyKey) && matchesAffinityTerm({ owner, term, site: nodeInfo }, other);
  const repels = (owner: StoredPod, other: StoredPod): boolean =>
    required(owner, 'podAntiAffinity').some((term) => selects(owner, term, other));
  // The first Pod of a group that wants its own kind may start alone.
  const attracts = (other: StoredPod): boolean =>
    required(pod, 'podAffinity').every((term) => selects(pod, term, other));

  if (![pod, ...nodeInfo.pods].some(attracts)) return ["node(s) didn't match pod affinity rules"];
  if (nodeInfo.pods.some((other) => repels(pod, other))) return ["node(s) didn't match pod anti-affinity rules"];
  return nodeInfo.pods.some((other) => repels(other, pod))
    ? ["node(s) didn't satisfy existing pods anti-affinity rules"]
    : [];
}

function matchesAffinityTerm(
  { owner, term, site: nodeInfo }: { owner: StoredPod; term: k8s.V1PodAffinityTerm; site: NodeInfo },
  { metadata: { namespace, labels } }: StoredPod,
): boolean {
  const { labelSelector, namespaces = [], namespaceSelector } = term;
  const inNamespace = namespaceSelector
    ? matchesLabels(toRequirements(namespaceSelector), nodeInfo.namespaceLabels(namespace))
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
