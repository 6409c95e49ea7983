// A DaemonSet: one Pod on each Node that its template fits.
import type { Plan, Rebase, Write } from '../../client/controller/plan.ts';
import { matchesNodeAffinity, toleratesTaint } from '../../kube/machinery/pod.ts';
import { type DaemonSet, REVISION_HASH_LABEL, TEMPLATE_GENERATION_ANNOTATION } from '../../kube/types/apps.ts';
import type { Node, Pod, PodSpec } from '../../kube/types/core.ts';
import { isDeleted, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import { latestRevision, pruneRevisions, type Revision } from '../workload/history.ts';
import {
  availableAt,
  createPod,
  deletePod,
  earliestAfter,
  hasEnded,
  isActive,
  isReady,
  podFromTemplate,
  replaceableAt,
  resolveIntOrPercent,
  type StoredPod,
} from '../workload/pods.ts';

export interface DaemonSetView {
  readonly nodes: readonly Stored<Node>[];
  readonly pods: readonly StoredPod[];
  readonly revisions: readonly Revision[];
  readonly now: number;
  readonly rebase: Rebase;
}

/** A Node with the set's Pods on it, the oldest first. */
interface NodeState {
  readonly name: string;
  readonly pods: readonly StoredPod[];
  readonly shouldRun: boolean;
  /** A `NoSchedule` taint keeps new Pods off, and lets a running one stay. */
  readonly shouldContinueRunning: boolean;
}

interface SyncState {
  readonly set: Stored<DaemonSet>;
  readonly hash: string;
  readonly now: number;
  readonly rebase: Rebase;
}

/** A Node's troubles are no reason to do without its daemons. */
const TOLERATED = {
  NoExecute: ['not-ready', 'unreachable'],
  NoSchedule: ['disk-pressure', 'memory-pressure', 'pid-pressure', 'unschedulable'],
};

const hashOf = ({ metadata }: Stored): string => metadata.labels?.[REVISION_HASH_LABEL] ?? '';
const isAvailable = ({ set, now, rebase }: SyncState, pod: StoredPod): boolean =>
  isActive(pod) && availableAt(pod, rebase, set.spec.minReadySeconds) <= now;

export function planDaemonSet(set: Stored<DaemonSet>, view: DaemonSetView): Plan<DaemonSet> {
  const { nodes, pods, revisions, now, rebase } = view;
  const history = latestRevision(set, revisions);
  if ('write' in history) return { writes: isDeleted(set) ? [] : [history.write] };
  const state = { set, hash: hashOf(history.latest), now, rebase };
  const nodeStates = nodes.map((node) => toNodeState(set, node, pods));
  const status = calculateStatus(state, nodeStates);
  if (isDeleted(set)) return { status };

  const nodeless = pods.filter((pod) => !isDeleted(pod) && !nodeStates.some((node) => node.pods.includes(pod)));
  const corrections = [...nodeless.map(deletePod), ...nodeStates.flatMap((node) => manageNode(state, node))];
  const isUsed = (each: Revision): boolean =>
    each === history.latest || pods.some((pod) => hashOf(pod) === hashOf(each));
  const times = pods.map((pod) =>
    hasEnded(pod) ? replaceableAt(pod, rebase) : availableAt(pod, rebase, set.spec.minReadySeconds),
  );
  return {
    writes: [
      ...(corrections.length > 0 ? corrections : rollingUpdateWrites(state, nodeStates)),
      ...pruneRevisions(set, revisions, isUsed),
    ],
    status,
    requeueAt: earliestAfter(times, now),
  };
}

function toNodeState(set: DaemonSet, node: Stored<Node>, pods: readonly StoredPod[]): NodeState {
  const { name, labels = {} } = node.metadata;
  const spec = withDaemonTolerations(set);
  const fits = (spec.nodeName ?? name) === name && matchesNodeAffinity({ spec }, { name, labels });
  const toleratesAll = (effect: string): boolean =>
    (node.spec?.taints ?? []).every((taint) => taint.effect !== effect || toleratesTaint({ spec }, taint));
  return {
    name,
    pods: pods.filter((pod) => nodeOf(pod) === name).sort(oldestFirst),
    shouldRun: fits && toleratesAll('NoExecute') && toleratesAll('NoSchedule'),
    shouldContinueRunning: fits && toleratesAll('NoExecute'),
  };
}

function nodeOf({ spec }: Pod): string | undefined {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return spec?.nodeName ?? terms?.[0]?.matchFields?.[0]?.values?.[0];
}

/** Leaves a Node one Pod. While an update surges, the old one stays until the new one is available. */
function manageNode(state: SyncState, { name, pods, shouldRun, shouldContinueRunning }: NodeState): Write[] {
  const { set, hash, now, rebase } = state;
  if (!shouldContinueRunning) return pods.filter((pod) => !isDeleted(pod)).map(deletePod);
  if (pods.length === 0) return shouldRun ? [createPod(newDaemonPod(state, name))] : [];
  const active = pods.filter(isActive);
  const updated = active.find((pod) => hashOf(pod) === hash);
  const outdated = active.filter((pod) => hashOf(pod) !== hash);
  const old = outdated.find((pod) => isAvailable(state, pod)) ?? outdated[0];
  const needsOld = old && (!updated || (isAvailable(state, old) && !isAvailable(state, updated)));
  const kept = surgeOf(set, 1) > 0 ? [updated, needsOld && old] : [active[0]];
  const mustGo = (pod: StoredPod): boolean => (hasEnded(pod) ? now >= replaceableAt(pod, rebase) : !kept.includes(pod));
  return pods.filter((pod) => !isDeleted(pod) && mustGo(pod)).map(deletePod);
}

function rollingUpdateWrites(state: SyncState, all: readonly NodeState[]): Write[] {
  const { set, hash } = state;
  const { type, rollingUpdate } = set.spec.updateStrategy ?? {};
  if (type === 'OnDelete') return [];
  const nodeStates = all.filter(({ shouldRun }) => shouldRun);
  const surge = surgeOf(set, nodeStates.length);
  const isUpdating = ({ pods }: NodeState): boolean =>
    surge > 0 ? pods.filter(isActive).length > 1 : !pods.some((pod) => isAvailable(state, pod));
  const limit = surge || Math.max(1, resolveIntOrPercent(rollingUpdate?.maxUnavailable, nodeStates.length, Math.ceil));
  let budget = limit - nodeStates.filter(isUpdating).length;
  return nodeStates.flatMap(({ name, pods }) => {
    const old = pods.find(isActive);
    if (!old || pods.some((pod) => hashOf(pod) === hash && !isDeleted(pod))) return [];
    if (isAvailable(state, old) && budget-- <= 0) return [];
    return [surge > 0 ? createPod(newDaemonPod(state, name)) : deletePod(old)];
  });
}

function surgeOf({ spec: { updateStrategy } }: DaemonSet, nodes: number): number {
  return updateStrategy?.type === 'OnDelete'
    ? 0
    : resolveIntOrPercent(updateStrategy?.rollingUpdate?.maxSurge, nodes, Math.ceil);
}

function withDaemonTolerations({ spec: { template } }: DaemonSet): PodSpec {
  const { spec = { containers: [] } } = template;
  const tolerated = {
    ...TOLERATED,
    NoSchedule: [...TOLERATED.NoSchedule, ...(spec.hostNetwork ? ['network-unavailable'] : [])],
  };
  const added = Object.entries(tolerated).flatMap(([effect, names]) =>
    names.map((name) => ({ key: `node.kubernetes.io/${name}`, operator: 'Exists', effect })),
  );
  const own = (spec.tolerations ?? []).filter(
    ({ key, operator, effect }) =>
      !added.some((each) => each.key === key && each.effect === effect && operator === 'Exists'),
  );
  return { ...spec, tolerations: [...own, ...added] };
}

function newDaemonPod({ set, hash }: SyncState, node: string): Pod {
  const spec = withDaemonTolerations(set);
  const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [node] }] }];
  const nodeAffinity = {
    ...spec.affinity?.nodeAffinity,
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms },
  };
  const labels = {
    [REVISION_HASH_LABEL]: hash,
    'pod-template-generation': set.metadata.annotations?.[TEMPLATE_GENERATION_ANNOTATION] ?? '1',
  };
  return podFromTemplate(
    set,
    { ...set.spec.template, spec: { ...spec, affinity: { ...spec.affinity, nodeAffinity } } },
    { labels },
  );
}

/** A Node counts by its oldest Pod, so an update is over only when the old one has gone. */
function calculateStatus(state: SyncState, nodeStates: readonly NodeState[]): NonNullable<DaemonSet['status']> {
  const eligible = nodeStates.filter(({ shouldRun }) => shouldRun);
  const pods = eligible.flatMap((node) => node.pods.filter((pod) => !hasEnded(pod)).slice(0, 1));
  const available = pods.filter((pod) => isAvailable(state, pod)).length;
  return {
    observedGeneration: state.set.metadata.generation,
    desiredNumberScheduled: eligible.length,
    currentNumberScheduled: pods.length,
    numberMisscheduled: nodeStates.filter((node) => !node.shouldRun && node.pods.length > 0).length,
    numberReady: pods.filter(isReady).length,
    updatedNumberScheduled: pods.filter((pod) => hashOf(pod) === state.hash).length || undefined,
    numberAvailable: available || undefined,
    numberUnavailable: eligible.length - available || undefined,
  };
}
