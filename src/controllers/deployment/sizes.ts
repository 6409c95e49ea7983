// Computes how many replicas each of a Deployment's ReplicaSets should have next.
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
  /** The set that has the Deployment's template. */
  readonly current: StoredReplicaSet | undefined;
  /** The other sets, oldest first. */
  readonly old: readonly StoredReplicaSet[];
  readonly all: readonly StoredReplicaSet[];
}

export interface Bounds {
  readonly desired: number;
  /** `replicas` plus `maxSurge`. */
  readonly maxPods: number;
  /** `replicas` minus `maxUnavailable`. */
  readonly minAvailable: number;
}

export const sizeOf = ({ spec }: StoredReplicaSet): number => spec.replicas ?? 0;

export function total(sets: readonly StoredReplicaSet[], count: (set: StoredReplicaSet) => number | undefined): number {
  return sets.reduce((sum, set) => sum + (count(set) ?? 0), 0);
}

/** A set's status lags behind its spec. Pods that are about to be deleted don't count as available. */
const availableIn = (set: StoredReplicaSet): number => Math.min(sizeOf(set), set.status?.availableReplicas ?? 0);
/** Pods that are about to be deleted still count against `maxSurge`. */
const podCountOf = (set: StoredReplicaSet): number => Math.max(sizeOf(set), set.status?.replicas ?? 0);

export function boundsOf({ spec: { replicas: desired = 1, strategy } }: Deployment): Bounds {
  if (strategy?.type === 'Recreate') return { desired, maxPods: desired, minAvailable: desired };
  const surge = resolveIntOrPercent(strategy?.rollingUpdate?.maxSurge, desired, Math.ceil);
  // If both percentages round to zero, no Pod could ever be replaced, so one may be unavailable.
  const unavailable =
    resolveIntOrPercent(strategy?.rollingUpdate?.maxUnavailable, desired, Math.floor) || Number(surge === 0);
  return { desired, maxPods: desired + surge, minAvailable: Math.max(0, desired - unavailable) };
}

/** The largest size that `maxSurge` allows for the current set, or for a new one. */
export function newReplicaSetSize({ current, old }: ReplicaSets, { desired, maxPods }: Bounds): number {
  return Math.min(desired, Math.max(current ? sizeOf(current) : 0, maxPods - total(old, podCountOf)));
}

/** Scales the old sets down as far as `maxUnavailable` allows, starting with their unavailable Pods. */
export function scaleDownOld({ current, old, all }: ReplicaSets, { minAvailable }: Bounds): Sizes {
  let removable = total(old, sizeOf) + (current ? availableIn(current) : 0) - minAvailable;
  let spareAvailable = total(all, availableIn) - minAvailable;
  const sizes: Sizes = new Map();
  for (const set of old) {
    const unavailable = Math.max(0, Math.min(removable, sizeOf(set) - availableIn(set)));
    const available = Math.max(0, Math.min(spareAvailable, availableIn(set)));
    removable -= unavailable;
    spareAvailable -= available;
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

/** Applies a change of `replicas` without advancing the rollout: each set keeps its proportion. */
export function rescale(sets: ReplicaSets, bounds: Bounds): Sizes {
  const { current, old, all } = sets;
  const active = all.filter((set) => sizeOf(set) > 0);
  if (active.length <= 1) {
    const only = active[0] ?? current ?? old.at(-1);
    return new Map(only && [[only, bounds.desired]]);
  }
  const isSaturated = current && sizeOf(current) === bounds.desired && availableIn(current) === bounds.desired;
  if (isSaturated) return new Map(active.map((set) => [set, set === current ? bounds.desired : 0]));
  if (!isScalingEvent(sets, bounds)) return new Map();
  return scaleProportionally(active, bounds.desired > 0 ? bounds.maxPods : 0);
}

function scaleProportionally(active: readonly StoredReplicaSet[], allowed: number): Sizes {
  const present = total(active, sizeOf);
  let remaining = allowed - present;
  const direction = Math.sign(remaining);
  // Among sets of equal size, scaling up favours the newer, and scaling down takes from the older.
  const ordered = active.toSorted((a, b) => sizeOf(b) - sizeOf(a) || direction * oldestFirst(b, a));
  const sizes: Sizes = new Map();
  for (const set of ordered) {
    const before = Number(set.metadata.annotations?.[MAX_REPLICAS_ANNOTATION]) || present;
    const fair = Math.round((sizeOf(set) * allowed) / before) - sizeOf(set);
    const change = direction * Math.max(0, Math.min(direction * fair, direction * remaining));
    sizes.set(set, sizeOf(set) + change);
    remaining -= change;
  }
  // What rounding has left over goes to the largest set, as far as that can take it.
  for (const [set, size] of sizes) {
    const change = Math.max(remaining, -size);
    sizes.set(set, size + change);
    remaining -= change;
  }
  return sizes;
}
