// How many Pods each of a Deployment's ReplicaSets should have next.
import {
  type Deployment,
  DESIRED_REPLICAS_ANNOTATION,
  MAX_REPLICAS_ANNOTATION,
  type ReplicaSet,
} from '../../kube/types/apps.ts';
import { oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import { resolveIntOrPercent } from '../workload/pods.ts';

export type StoredReplicaSet = Stored<ReplicaSet>;
export type Sizes = Map<StoredReplicaSet, number>;

export interface ReplicaSets {
  /** The one with the Deployment's template. */
  readonly current: StoredReplicaSet | undefined;
  /** The oldest first. */
  readonly old: readonly StoredReplicaSet[];
  readonly all: readonly StoredReplicaSet[];
}

export interface Bounds {
  readonly desired: number;
  /** The most Pods that there may be. */
  readonly maxPods: number;
  /** The fewest that must be available. */
  readonly minAvailable: number;
}

export const sizeOf = ({ spec }: StoredReplicaSet): number => spec.replicas ?? 0;

export function total(sets: readonly StoredReplicaSet[], count: (set: StoredReplicaSet) => number | undefined): number {
  return sets.reduce((sum, set) => sum + (count(set) ?? 0), 0);
}

/** A status lags behind its spec, so Pods that are about to go don't count as available... */
const availableIn = (set: StoredReplicaSet): number => Math.min(sizeOf(set), set.status?.availableReplicas ?? 0);
/** ...but still take their room. */
const podCountOf = (set: StoredReplicaSet): number => Math.max(sizeOf(set), set.status?.replicas ?? 0);

export function boundsOf({ spec: { replicas: desired = 1, strategy } }: Deployment): Bounds {
  if (strategy?.type === 'Recreate') return { desired, maxPods: desired, minAvailable: desired };
  const surge = resolveIntOrPercent(strategy?.rollingUpdate?.maxSurge, desired, Math.ceil);
  // Percentages may both round to nothing, and then no Pod could ever be replaced.
  const unavailable =
    resolveIntOrPercent(strategy?.rollingUpdate?.maxUnavailable, desired, Math.floor) || Number(surge === 0);
  return { desired, maxPods: desired + surge, minAvailable: Math.max(0, desired - unavailable) };
}

/** The size of the current set, or of a new one, if it takes all the room that there is. */
export function newReplicaSetSize({ current, old }: ReplicaSets, { desired, maxPods }: Bounds): number {
  return Math.min(desired, Math.max(current ? sizeOf(current) : 0, maxPods - total(old, podCountOf)));
}

/** Shrinks the old sets as far as availability allows. Pods that aren't available go first, as they serve nobody. */
export function scaleDownOld({ current, old, all }: ReplicaSets, { minAvailable }: Bounds): Sizes {
  let removable = total(old, sizeOf) + (current ? availableIn(current) : 0) - minAvailable;
  let spare = total(all, availableIn) - minAvailable;
  const sizes: Sizes = new Map();
  for (const set of old) {
    const unavailable = Math.max(0, Math.min(removable, sizeOf(set) - availableIn(set)));
    const available = Math.max(0, Math.min(spare, availableIn(set)));
    removable -= unavailable;
    spare -= available;
    sizes.set(set, sizeOf(set) - unavailable - available);
  }
  return sizes;
}

/** Whether `replicas` has changed since the sets were last sized. */
export function isScalingEvent({ all }: ReplicaSets, { desired }: Bounds): boolean {
  return all.some(
    (set) => sizeOf(set) > 0 && Number(set.metadata.annotations?.[DESIRED_REPLICAS_ANNOTATION] ?? desired) !== desired,
  );
}

/** Follows a change of `replicas` without advancing the rollout: each set keeps its share. */
export function rescale(sets: ReplicaSets, bounds: Bounds): Sizes {
  const { current, old, all } = sets;
  const active = all.filter((set) => sizeOf(set) > 0);
  if (active.length <= 1) {
    const only = active[0] ?? current ?? old.at(-1);
    return new Map(only && [[only, bounds.desired]]);
  }
  const isSaturated = current && sizeOf(current) === bounds.desired && availableIn(current) === bounds.desired;
  if (isSaturated) return new Map(active.map((set) => [set, set === current ? bounds.desired : 0]));
  return isScalingEvent(sets, bounds)
    ? scaleProportionally(active, bounds.desired > 0 ? bounds.maxPods : 0)
    : new Map();
}

function scaleProportionally(active: readonly StoredReplicaSet[], allowed: number): Sizes {
  const present = total(active, sizeOf);
  let left = allowed - present;
  const direction = Math.sign(left);
  // Among sets of one size, growth favours the newer and shrinking takes from the older.
  const ordered = active.toSorted((a, b) => sizeOf(b) - sizeOf(a) || direction * oldestFirst(b, a));
  const sizes: Sizes = new Map();
  for (const set of ordered) {
    const before = Number(set.metadata.annotations?.[MAX_REPLICAS_ANNOTATION]) || present;
    const fair = Math.round((sizeOf(set) * allowed) / before) - sizeOf(set);
    const change = direction * Math.max(0, Math.min(direction * fair, direction * left));
    sizes.set(set, sizeOf(set) + change);
    left -= change;
  }
  for (const [set, size] of sizes) {
    const change = Math.max(left, -size);
    sizes.set(set, size + change);
    left -= change;
  }
  return sizes;
}
