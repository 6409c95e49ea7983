import type { Plan, Rebase, Write } from '../../client/controller/plan.ts';
import { REVISION_HASH_LABEL, type StatefulSet } from '../../kube/types/apps.ts';
import { isDeleted, type Stored } from '../../kube/types/object-meta.ts';
import { latestRevision, pruneRevisions, type Revision } from '../workload/history.ts';
import {
  availableAt,
  BURST_REPLICAS,
  earliestAfter,
  hasEnded,
  isReady,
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

export interface StatefulSetView {
  readonly pods: readonly StoredPod[];
  readonly revisions: readonly Revision[];
  readonly findPvc: FindPvc;
  readonly now: number;
  readonly rebase: Rebase;
}

interface SyncState extends StatefulSetView {
  readonly set: Stored<StatefulSet>;
  /** The revision of the Pods that a rollout has not reached. */
  readonly current: Revision;
  readonly latest: Revision;
}

const hasRevision = (pod: StoredPod, revision: Revision): boolean =>
  pod.metadata.labels?.[REVISION_HASH_LABEL] === revision.metadata.name;

const isAvailable = ({ set, now, rebase }: SyncState, pod: StoredPod): boolean =>
  !isDeleted(pod) && !hasEnded(pod) && availableAt(pod, rebase, set.spec.minReadySeconds) <= now;

export function planStatefulSet(set: Stored<StatefulSet>, view: StatefulSetView): Plan<StatefulSet> {
  const { revisions, findPvc, now, rebase } = view;
  const history = latestRevision(set, revisions);
  if ('write' in history) return { writes: isDeleted(set) ? [] : [history.write] };
  const { latest } = history;
  const current = revisions.find(({ metadata }) => metadata.name === set.status?.currentRevision) ?? latest;
  const pods = view.pods.toSorted((a, b) => ordinalOf(set, b) - ordinalOf(set, a));
  const state = { ...view, set, pods, current, latest };
  const status = calculateStatus(state);
  if (isDeleted(set)) return { status };

  // Before a Pod is deleted, its claims must have their right owner, and a root that is to be kept must be asked for.
  const retention = pods.flatMap((pod) => [...applyRetentionPolicy(set, pod, findPvc), ...propagateKeepRoot(set, pod)]);
  if (retention.length > 0) return { writes: retention, status };
  const isUsed = (each: Revision): boolean =>
    each === current || each === latest || pods.some((pod) => hasRevision(pod, each));
  const times = pods.map((pod) =>
    hasEnded(pod) ? replaceableAt(pod, rebase) : availableAt(pod, rebase, set.spec.minReadySeconds),
  );
  return {
    writes: [...nextWrites(state), ...pruneRevisions(set, revisions, isUsed)],
    status,
    requeueAt: earliestAfter(times, now),
  };
}

/** In order, the first thing that is not yet as it should be holds up the rest. In parallel, nothing does. */
function nextWrites(state: SyncState): Write[] {
  const writes: Write[] = [];
  for (const task of scalingTasks(state)) {
    if (state.set.spec.podManagementPolicy !== 'Parallel') return task;
    writes.push(...task);
    if (writes.length >= BURST_REPLICAS) break;
  }
  return writes.length > 0 ? writes : rollingUpdateWrites(state);
}

/** One task for each Pod that is missing, unavailable or surplus. A task without writes is a wait. */
function* scalingTasks(state: SyncState): Generator<Write[]> {
  const { set, pods, findPvc, now, rebase } = state;
  const byOrdinal = new Map(pods.map((pod) => [ordinalOf(set, pod), pod]));
  for (let ordinal = set.spec.ordinals?.start ?? 0; isInRange(set, ordinal); ordinal++) {
    const pod = byOrdinal.get(ordinal);
    if (!pod) yield createStatefulPod(set, { ordinal, revision: revisionFor(state, ordinal) }, findPvc);
    else if (isDeleted(pod)) yield [];
    else if (hasEnded(pod)) yield now < replaceableAt(pod, rebase) ? [] : [deleteStatefulPod(set, pod)];
    else if (pod.status?.phase === 'Pending') yield createMissingPvcs(set, pod.metadata.name, findPvc);
    else if (!isAvailable(state, pod)) yield [];
  }
  const surplus = pods.filter((pod) => !isInRange(set, ordinalOf(set, pod)));
  const firstUnavailable = surplus.findLast((pod) => !isAvailable(state, pod));
  for (const pod of surplus) {
    const waits = set.spec.podManagementPolicy !== 'Parallel' && !isAvailable(state, pod) && pod !== firstUnavailable;
    yield isDeleted(pod) || waits ? [] : [deleteStatefulPod(set, pod)];
  }
}

function revisionFor({ set: { spec, status }, current, latest }: SyncState, ordinal: number): Revision {
  const { type, rollingUpdate } = spec.updateStrategy ?? {};
  const kept = rollingUpdate?.partition ?? (type === 'RollingUpdate' ? (status?.currentReplicas ?? 0) : 0);
  return ordinal < (spec.ordinals?.start ?? 0) + kept ? current : latest;
}

/** Deletes outdated Pods from the highest ordinal down to the partition. They come back with the latest revision. */
function rollingUpdateWrites(state: SyncState): Write[] {
  const { set, latest } = state;
  const { replicas = 1, updateStrategy } = set.spec;
  if (updateStrategy?.type === 'OnDelete') return [];
  const { partition = 0, maxUnavailable } = updateStrategy?.rollingUpdate ?? {};
  const members = state.pods.filter((pod) => isInRange(set, ordinalOf(set, pod)));
  if (members.length < replicas) return [];
  const limit = Math.max(1, resolveIntOrPercent(maxUnavailable, replicas, Math.floor));
  // Without `maxUnavailable`, only the Pods that the rollout has passed can hold it up.
  let budget = maxUnavailable === undefined ? 1 : limit - members.filter((pod) => !isAvailable(state, pod)).length;
  let updating = 0;
  const writes: Write[] = [];
  for (const pod of members.slice(0, Math.max(0, replicas - partition))) {
    if (updating >= limit) break;
    const isOutdated = !hasRevision(pod, latest) && !isDeleted(pod);
    if (isAvailable(state, pod) && !(isOutdated && budget-- > 0)) continue;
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
  const ready = pods.filter((pod) => !hasEnded(pod) && isReady(pod));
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
