import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import type { Plan, PlanClock, Write } from '../../client/controller/plan.ts';
import { matchesNodeAffinity, toleratesTaint } from '../../kube/machinery/pod.ts';
import {
  CONTROLLER_REVISIONS,
  DAEMON_SETS,
  type DaemonSet,
  REVISION_HASH_LABEL,
  TEMPLATE_GENERATION_ANNOTATION,
} from '../../kube/types/apps.ts';
import { isPodTerminal, type Node, NODES, type Pod, PODS, type PodSpec } from '../../kube/types/core.ts';
import { isDeleted, keyOf, oldestFirst, type Stored } from '../../kube/types/meta.ts';
import { claimObjects, planClaims } from '../workload/adoption.ts';
import { latestRevision, pruneRevisions, type Revision } from '../workload/history.ts';
import {
  createPod,
  deletePod,
  isActive,
  isAvailable,
  isReady,
  nextTransition,
  podFromTemplate,
  type PodsView,
  replaceableAt,
  resolveIntOrPercent,
  type StoredPod,
} from '../workload/pods.ts';

/** The `node.kubernetes.io/` taints that every daemon Pod tolerates, so that it also runs on a Node that has problems. */
const TOLERATED_TAINTS = {
  NoExecute: ['not-ready', 'unreachable'],
  NoSchedule: ['disk-pressure', 'memory-pressure', 'pid-pressure', 'unschedulable'],
};

/** Runs one Pod of each DaemonSet on every Node that its template fits. */
export async function startDaemonSetController(manager: Manager): Promise<void> {
  const [sets, pods, revisions, nodes] = await manager.informers(DAEMON_SETS, PODS, CONTROLLER_REVISIONS, NODES);
  const controller = await startPlanController(manager, {
    name: 'daemonset-controller',
    type: DAEMON_SETS,
    plan: (set, clock) =>
      planClaims([...claimObjects(set, pods), ...claimObjects(set, revisions)]) ??
      planDaemonSet(set, {
        nodes: nodes.list(),
        pods: pods.controlledBy(set),
        revisions: revisions.controlledBy(set),
        ...clock,
      }),
  });
  controller
    .owns(pods)
    .owns(revisions)
    .watches(nodes, () => sets.list().map(keyOf));
}

interface DaemonSetView extends PodsView {
  readonly nodes: readonly Stored<Node>[];
  readonly revisions: readonly Revision[];
}

/** A Node and the set's Pods on it, oldest first. */
interface NodeState {
  readonly name: string;
  readonly pods: readonly StoredPod[];
  readonly shouldRun: boolean;
  /** Differs from `shouldRun` under a `NoSchedule` taint, which keeps new Pods off but lets a running Pod stay. */
  readonly shouldContinueRunning: boolean;
}

interface SyncState extends PlanClock {
  readonly set: Stored<DaemonSet>;
  readonly hash: string;
}

const hashOf = ({ metadata }: Stored): string => metadata.labels?.[REVISION_HASH_LABEL] ?? '';
const isPodAvailable = (state: SyncState, pod: StoredPod): boolean =>
  isAvailable(pod, state, state.set.spec.minReadySeconds);

/** First gives each eligible Node exactly one Pod. Only when that holds does it advance a rolling update. */
function planDaemonSet(set: Stored<DaemonSet>, view: DaemonSetView): Plan<DaemonSet> {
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
  const podWrites = corrections.length > 0 ? corrections : rollingUpdateWrites(state, nodeStates);
  return {
    writes: [...podWrites, ...pruneRevisions(set, revisions, isUsed)],
    status,
    statusIfRejected: () => status,
    requeueAt: nextTransition(pods, view, set.spec.minReadySeconds),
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

/** The Node that the Pod is on or, before it is scheduled, the Node that `newDaemonPod` pinned it to. */
function nodeOf({ spec }: Pod): string | undefined {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return spec?.nodeName ?? terms?.[0]?.matchFields?.[0]?.values?.[0];
}

/** Leaves the Node with one Pod. During an update with `maxSurge`, the old Pod stays until the new one is available. */
function manageNode(state: SyncState, { name, pods, shouldRun, shouldContinueRunning }: NodeState): Write[] {
  const { set, hash, now, rebase } = state;
  if (!shouldContinueRunning) return pods.filter((pod) => !isDeleted(pod)).map(deletePod);
  if (pods.length === 0) return shouldRun ? [createPod(newDaemonPod(state, name))] : [];
  const active = pods.filter(isActive);
  const updated = active.find((pod) => hashOf(pod) === hash);
  const outdated = active.filter((pod) => hashOf(pod) !== hash);
  const old = outdated.find((pod) => isPodAvailable(state, pod)) ?? outdated[0];
  const needsOld = old && (!updated || (isPodAvailable(state, old) && !isPodAvailable(state, updated)));
  const kept = surgeOf(set, 1) > 0 ? [updated, needsOld && old] : [active[0]];
  const mustGo = (pod: StoredPod): boolean =>
    isPodTerminal(pod) ? now >= replaceableAt(pod, rebase) : !kept.includes(pod);
  return pods.filter((pod) => !isDeleted(pod) && mustGo(pod)).map(deletePod);
}

/** Replaces outdated Pods within the budget of `maxSurge` or `maxUnavailable`. Unavailable Pods cost no budget. */
function rollingUpdateWrites(state: SyncState, all: readonly NodeState[]): Write[] {
  const { set, hash } = state;
  const { type, rollingUpdate } = set.spec.updateStrategy ?? {};
  if (type === 'OnDelete') return [];
  const nodeStates = all.filter(({ shouldRun }) => shouldRun);
  const surge = surgeOf(set, nodeStates.length);
  const isUpdating = ({ pods }: NodeState): boolean =>
    surge > 0 ? pods.filter(isActive).length > 1 : !pods.some((pod) => isPodAvailable(state, pod));
  const limit = surge || Math.max(1, resolveIntOrPercent(rollingUpdate?.maxUnavailable, nodeStates.length, Math.ceil));
  let budget = limit - nodeStates.filter(isUpdating).length;
  return nodeStates.flatMap(({ name, pods }) => {
    const old = pods.find(isActive);
    if (!old || pods.some((pod) => hashOf(pod) === hash && !isDeleted(pod))) return [];
    if (isPodAvailable(state, old) && budget-- <= 0) return [];
    return [surge > 0 ? createPod(newDaemonPod(state, name)) : deletePod(old)];
  });
}

function surgeOf({ spec: { updateStrategy } }: DaemonSet, nodes: number): number {
  if (updateStrategy?.type === 'OnDelete') return 0;
  return resolveIntOrPercent(updateStrategy?.rollingUpdate?.maxSurge, nodes, Math.ceil);
}

function withDaemonTolerations({ spec: { template } }: DaemonSet): PodSpec {
  const { spec = { containers: [] } } = template;
  const tolerated = {
    ...TOLERATED_TAINTS,
    NoSchedule: [...TOLERATED_TAINTS.NoSchedule, ...(spec.hostNetwork ? ['network-unavailable'] : [])],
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
  const affinity = { ...spec.affinity, nodeAffinity };
  return podFromTemplate(set, { ...set.spec.template, spec: { ...spec, affinity } }, { labels });
}

/** Only the oldest Pod of each Node is counted, so an update counts as done only when the old Pod is gone. */
function calculateStatus(state: SyncState, nodeStates: readonly NodeState[]): NonNullable<DaemonSet['status']> {
  const eligible = nodeStates.filter(({ shouldRun }) => shouldRun);
  const pods = eligible.flatMap((node) => node.pods.filter((pod) => !isPodTerminal(pod)).slice(0, 1));
  const available = pods.filter((pod) => isPodAvailable(state, pod)).length;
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
