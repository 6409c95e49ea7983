import type { Plan, Rebase, Write } from '../../../client/controller/plan.ts';
import { isDeleted, type Stored } from '../../../kube/types/object-meta.ts';
import { REVISION_HASH, type StatefulSet } from '../../../kube/types/workloads.ts';
import { latestRevision, pruneRevisions, type Revision } from '../history.ts';
import { amountOf, availableAt, BURST, hasEnded, isReady, replaceableAt, soonest, type StoredPod } from '../pods.ts';
import {
  createClaims,
  createMember,
  deleteMember,
  type FindClaim,
  isInRange,
  ordinalOf,
  retainClaims,
  retainRoots,
} from './members.ts';

export interface StatefulSetView {
  readonly pods: readonly StoredPod[];
  readonly revisions: readonly Revision[];
  readonly findClaim: FindClaim;
  readonly now: number;
  readonly rebase: Rebase;
}

interface Scene extends StatefulSetView {
  readonly set: Stored<StatefulSet>;
  /** The revision of the Pods that a rollout has not reached. */
  readonly current: Revision;
  readonly latest: Revision;
}

const isOf = (pod: StoredPod, revision: Revision): boolean =>
  pod.metadata.labels?.[REVISION_HASH] === revision.metadata.name;

const isAvailable = ({ set, now, rebase }: Scene, pod: StoredPod): boolean =>
  !isDeleted(pod) && !hasEnded(pod) && availableAt(pod, rebase, set.spec.minReadySeconds) <= now;

export function planStatefulSet(set: Stored<StatefulSet>, view: StatefulSetView): Plan<StatefulSet> {
  const { revisions, findClaim, now, rebase } = view;
  const history = latestRevision(set, revisions);
  if ('write' in history) return { writes: isDeleted(set) ? [] : [history.write] };
  const { latest } = history;
  const current = revisions.find(({ metadata }) => metadata.name === set.status?.currentRevision) ?? latest;
  const pods = view.pods.toSorted((a, b) => ordinalOf(set, b) - ordinalOf(set, a));
  const scene = { ...view, set, pods, current, latest };
  const status = statusOf(scene);
  if (isDeleted(set)) return { status };

  // Before a Pod is deleted, its claims must have their right owner, and a root that is to be kept must be asked for.
  const retention = pods.flatMap((pod) => [...retainClaims(set, pod, findClaim), ...retainRoots(set, pod)]);
  if (retention.length > 0) return { writes: retention, status };
  const isUsed = (each: Revision): boolean =>
    each === current || each === latest || pods.some((pod) => isOf(pod, each));
  const times = pods.map((pod) =>
    hasEnded(pod) ? replaceableAt(pod, rebase) : availableAt(pod, rebase, set.spec.minReadySeconds),
  );
  return {
    writes: [...nextWrites(scene), ...pruneRevisions(set, revisions, isUsed)],
    status,
    wakeAt: soonest(times, now),
  };
}

/** In order, the first thing that is not yet as it should be holds up the rest. In parallel, nothing does. */
function nextWrites(scene: Scene): Write[] {
  const writes: Write[] = [];
  for (const task of scalingTasks(scene)) {
    if (scene.set.spec.podManagementPolicy !== 'Parallel') return task;
    writes.push(...task);
    if (writes.length >= BURST) break;
  }
  return writes.length > 0 ? writes : update(scene);
}

/** One task for each Pod that is missing, unavailable or surplus. A task without writes is a wait. */
function* scalingTasks(scene: Scene): Generator<Write[]> {
  const { set, pods, findClaim, now, rebase } = scene;
  const byOrdinal = new Map(pods.map((pod) => [ordinalOf(set, pod), pod]));
  for (let ordinal = set.spec.ordinals?.start ?? 0; isInRange(set, ordinal); ordinal++) {
    const pod = byOrdinal.get(ordinal);
    if (!pod) yield createMember(set, { ordinal, revision: revisionFor(scene, ordinal) }, findClaim);
    else if (isDeleted(pod)) yield [];
    else if (hasEnded(pod)) yield now < replaceableAt(pod, rebase) ? [] : [deleteMember(set, pod)];
    else if (pod.status?.phase === 'Pending') yield createClaims(set, pod.metadata.name, findClaim);
    else if (!isAvailable(scene, pod)) yield [];
  }
  const surplus = pods.filter((pod) => !isInRange(set, ordinalOf(set, pod)));
  const firstUnavailable = surplus.findLast((pod) => !isAvailable(scene, pod));
  for (const pod of surplus) {
    const waits = set.spec.podManagementPolicy !== 'Parallel' && !isAvailable(scene, pod) && pod !== firstUnavailable;
    yield isDeleted(pod) || waits ? [] : [deleteMember(set, pod)];
  }
}

function revisionFor({ set: { spec, status }, current, latest }: Scene, ordinal: number): Revision {
  const { type, rollingUpdate } = spec.updateStrategy ?? {};
  const kept = rollingUpdate?.partition ?? (type === 'RollingUpdate' ? (status?.currentReplicas ?? 0) : 0);
  return ordinal < (spec.ordinals?.start ?? 0) + kept ? current : latest;
}

/** Deletes outdated Pods from the highest ordinal down to the partition. They come back with the latest revision. */
function update(scene: Scene): Write[] {
  const { set, latest } = scene;
  const { replicas = 1, updateStrategy } = set.spec;
  if (updateStrategy?.type === 'OnDelete') return [];
  const { partition = 0, maxUnavailable } = updateStrategy?.rollingUpdate ?? {};
  const members = scene.pods.filter((pod) => isInRange(set, ordinalOf(set, pod)));
  if (members.length < replicas) return [];
  const most = Math.max(1, amountOf(maxUnavailable, replicas, Math.floor));
  // Without `maxUnavailable`, only the Pods that the rollout has passed can hold it up.
  let spare = maxUnavailable === undefined ? 1 : most - members.filter((pod) => !isAvailable(scene, pod)).length;
  let underWay = 0;
  const writes: Write[] = [];
  for (const pod of members.slice(0, Math.max(0, replicas - partition))) {
    if (underWay >= most) break;
    const isOutdated = !isOf(pod, latest) && !isDeleted(pod);
    if (isAvailable(scene, pod) && !(isOutdated && spare-- > 0)) continue;
    if (isOutdated) writes.push(deleteMember(set, pod));
    underWay++;
  }
  return writes;
}

function statusOf(scene: Scene): NonNullable<StatefulSet['status']> {
  const { set, pods, latest, now, rebase } = scene;
  const { replicas = 1, minReadySeconds, updateStrategy } = set.spec;
  const count = (revision: Revision): number => pods.filter((pod) => !isDeleted(pod) && isOf(pod, revision)).length;
  const ready = pods.filter((pod) => !hasEnded(pod) && isReady(pod));
  const isRolledOut = updateStrategy?.type !== 'OnDelete' && count(latest) >= replicas && ready.length >= replicas;
  const current = isRolledOut ? latest : scene.current;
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
