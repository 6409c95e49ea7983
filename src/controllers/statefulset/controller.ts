import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import type { Plan, Write } from '../../client/controller/plan.ts';
import { CONTROLLER_REVISIONS, REVISION_HASH_LABEL, STATEFUL_SETS, type StatefulSet } from '../../kube/types/apps.ts';
import { isPodTerminal, PODS, PVCS } from '../../kube/types/core.ts';
import { isDeleted, keyOf, type Stored } from '../../kube/types/meta.ts';
import { claimObjects, planClaims } from '../workload/adoption.ts';
import { latestRevision, pruneRevisions, type Revision } from '../workload/history.ts';
import {
  availableAt,
  BURST_REPLICAS,
  isAvailable,
  isReady,
  nextTransition,
  type PodsView,
  replaceableAt,
  resolveIntOrPercent,
  type StoredPod,
} from '../workload/pods.ts';
import {
  applyRetentionPolicy,
  createMissingPvcs,
  createStatefulPod,
  deleteStatefulPod,
  type FindPvc,
  isInRange,
  ordinalOf,
  propagateKeepRoot,
} from './pod-control.ts';

/** Creates, updates and deletes a StatefulSet's numbered Pods in order, and creates their PVCs. */
export async function startStatefulSetController(manager: Manager): Promise<void> {
  const [sets, pods, revisions, pvcs] = await manager.informers(STATEFUL_SETS, PODS, CONTROLLER_REVISIONS, PVCS);
  const controller = await startPlanController(manager, {
    name: 'statefulset-controller',
    type: STATEFUL_SETS,
    plan: (set, clock) =>
      planClaims([...claimObjects(set, pods, (pod) => ordinalOf(set, pod) >= 0), ...claimObjects(set, revisions)]) ??
      planStatefulSet(set, {
        pods: pods.controlledBy(set),
        revisions: revisions.controlledBy(set),
        findPvc: (name) => pvcs.get(name, set.metadata.namespace),
        ...clock,
      }),
  });
  controller
    .owns(pods)
    .owns(revisions)
    .watches(pvcs, ({ metadata }) => sets.list(metadata.namespace).map(keyOf));
}

interface StatefulSetView extends PodsView {
  readonly revisions: readonly Revision[];
  readonly findPvc: FindPvc;
}

/** The view with its Pods sorted from the highest ordinal down, and the two revisions that a rollout moves between. */
interface SyncState extends StatefulSetView {
  readonly set: Stored<StatefulSet>;
  /** The revision of the Pods that a rollout has not reached. */
  readonly current: Revision;
  readonly latest: Revision;
}

const hasRevision = (pod: StoredPod, revision: Revision): boolean =>
  pod.metadata.labels?.[REVISION_HASH_LABEL] === revision.metadata.name;

const isPodAvailable = (state: SyncState, pod: StoredPod): boolean =>
  isAvailable(pod, state, state.set.spec.minReadySeconds);

/** First creates the missing Pods and deletes the surplus ones. Only then does it advance a rolling update. */
export function planStatefulSet(set: Stored<StatefulSet>, view: StatefulSetView): Plan<StatefulSet> {
  const { revisions, findPvc } = view;
  const history = latestRevision(set, revisions);
  if ('write' in history) return { writes: isDeleted(set) ? [] : [history.write] };
  const { latest } = history;
  const current = revisions.find(({ metadata }) => metadata.name === set.status?.currentRevision) ?? latest;
  const pods = view.pods.toSorted((a, b) => ordinalOf(set, b) - ordinalOf(set, a));
  const state = { ...view, set, pods, current, latest };
  const status = calculateStatus(state);
  if (isDeleted(set)) return { status };

  // These writes come before any deletion of a Pod, because they decide which of its data outlives it.
  const retention = pods.flatMap((pod) => [...applyRetentionPolicy(set, pod, findPvc), ...propagateKeepRoot(set, pod)]);
  if (retention.length > 0) return { writes: retention, status };
  const isUsed = (each: Revision): boolean =>
    each === current || each === latest || pods.some((pod) => hasRevision(pod, each));
  return {
    writes: [...nextWrites(state), ...pruneRevisions(set, revisions, isUsed)],
    status,
    statusIfRejected: () => status,
    requeueAt: nextTransition(pods, view, set.spec.minReadySeconds),
  };
}

/** With the `OrderedReady` policy, the first unfinished task blocks the rest. With `Parallel`, all run at once. */
function nextWrites(state: SyncState): Write[] {
  const writes: Write[] = [];
  for (const task of scalingTasks(state)) {
    if (state.set.spec.podManagementPolicy !== 'Parallel') return task;
    writes.push(...task);
    if (writes.length >= BURST_REPLICAS) break;
  }
  return writes.length > 0 ? writes : rollingUpdateWrites(state);
}

/** Yields the writes for each Pod that is missing, unavailable or surplus. An empty list means waiting for that Pod. */
function* scalingTasks(state: SyncState): Generator<Write[]> {
  const { set, pods, findPvc, now, rebase } = state;
  const byOrdinal = new Map(pods.map((pod) => [ordinalOf(set, pod), pod]));
  for (let ordinal = set.spec.ordinals?.start ?? 0; isInRange(set, ordinal); ordinal++) {
    const pod = byOrdinal.get(ordinal);
    if (!pod) yield createStatefulPod(set, ordinal, revisionFor(state, ordinal), findPvc);
    else if (isDeleted(pod)) yield [];
    else if (isPodTerminal(pod)) yield now < replaceableAt(pod, rebase) ? [] : [deleteStatefulPod(set, pod)];
    else if (pod.status?.phase === 'Pending') yield createMissingPvcs(set, pod.metadata.name, findPvc);
    else if (!isPodAvailable(state, pod)) yield [];
  }
  const surplus = pods.filter((pod) => !isInRange(set, ordinalOf(set, pod)));
  const firstUnavailable = surplus.findLast((pod) => !isPodAvailable(state, pod));
  for (const pod of surplus) {
    const mustWait =
      set.spec.podManagementPolicy !== 'Parallel' && !isPodAvailable(state, pod) && pod !== firstUnavailable;
    yield isDeleted(pod) || mustWait ? [] : [deleteStatefulPod(set, pod)];
  }
}

/** A Pod below the partition is recreated at the current revision, and any other at the latest. */
function revisionFor({ set: { spec, status }, current, latest }: SyncState, ordinal: number): Revision {
  const { type, rollingUpdate } = spec.updateStrategy ?? {};
  const kept = rollingUpdate?.partition ?? (type === 'RollingUpdate' ? (status?.currentReplicas ?? 0) : 0);
  return ordinal < (spec.ordinals?.start ?? 0) + kept ? current : latest;
}

/** Deletes outdated Pods from the highest ordinal down to the partition. The next plan recreates them. */
function rollingUpdateWrites(state: SyncState): Write[] {
  const { set, latest } = state;
  const { replicas = 1, updateStrategy } = set.spec;
  if (updateStrategy?.type === 'OnDelete') return [];
  const { partition = 0, maxUnavailable } = updateStrategy?.rollingUpdate ?? {};
  const inRange = state.pods.filter((pod) => isInRange(set, ordinalOf(set, pod)));
  if (inRange.length < replicas) return [];
  const limit = Math.max(1, resolveIntOrPercent(maxUnavailable, replicas, Math.floor));
  // Without `maxUnavailable`, an unavailable Pod blocks the rollout only if the rollout has already reached it.
  let budget = maxUnavailable === undefined ? 1 : limit - inRange.filter((pod) => !isPodAvailable(state, pod)).length;
  let updating = 0;
  const writes: Write[] = [];
  for (const pod of inRange.slice(0, Math.max(0, replicas - partition))) {
    if (updating >= limit) break;
    const isOutdated = !hasRevision(pod, latest) && !isDeleted(pod);
    if (isPodAvailable(state, pod) && !(isOutdated && budget-- > 0)) continue;
    if (isOutdated) writes.push(deleteStatefulPod(set, pod));
    updating++;
  }
  return writes;
}

function calculateStatus(state: SyncState): NonNullable<StatefulSet['status']> {
  const { set, pods, latest, now, rebase } = state;
  const { replicas = 1, minReadySeconds, updateStrategy } = set.spec;
  const count = (revision: Revision): number =>
    pods.filter((pod) => !isDeleted(pod) && hasRevision(pod, revision)).length;
  const ready = pods.filter((pod) => !isPodTerminal(pod) && isReady(pod));
  const isRolledOut = updateStrategy?.type !== 'OnDelete' && count(latest) >= replicas && ready.length >= replicas;
  const current = isRolledOut ? latest : state.current;
  return {
    observedGeneration: set.metadata.generation,
    replicas: pods.length,
    readyReplicas: ready.length || undefined,
    availableReplicas: ready.filter((pod) => availableAt(pod, rebase, minReadySeconds) <= now).length,
    currentReplicas: count(current) || undefined,
    updatedReplicas: count(latest) || undefined,
    currentRevision: current.metadata.name,
    updateRevision: latest.metadata.name,
    collisionCount: 0,
  };
}
