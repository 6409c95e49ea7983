// How many Pods each of a Deployment's ReplicaSets should have next.
import { oldestFirst, type Stored } from '../../../kube/types/object-meta.ts';
import { type Deployment, DESIRED_REPLICAS, MAX_REPLICAS, type ReplicaSet } from '../../../kube/types/workloads.ts';
import { amountOf } from '../pods.ts';

export type StoredSet = Stored<ReplicaSet>;
export type Sizes = Map<StoredSet, number>;

export interface Sets {
  /** The one with the Deployment's template. */
  readonly current: StoredSet | undefined;
  /** The oldest first. */
  readonly old: readonly StoredSet[];
  readonly all: readonly StoredSet[];
}

export interface Bounds {
  readonly wanted: number;
  /** The most Pods that there may be. */
  readonly most: number;
  /** The fewest that must be available. */
  readonly least: number;
}

export const sizeOf = ({ spec }: StoredSet): number => spec.replicas ?? 0;

export function total(sets: readonly StoredSet[], count: (set: StoredSet) => number | undefined): number {
  return sets.reduce((sum, set) => sum + (count(set) ?? 0), 0);
}

/** A status lags behind its spec, so Pods that are about to go don't count as available... */
const availableIn = (set: StoredSet): number => Math.min(sizeOf(set), set.status?.availableReplicas ?? 0);
/** ...but still take their room. */
const roomOf = (set: StoredSet): number => Math.max(sizeOf(set), set.status?.replicas ?? 0);

export function boundsOf({ spec: { replicas: wanted = 1, strategy } }: Deployment): Bounds {
  if (strategy?.type === 'Recreate') return { wanted, most: wanted, least: wanted };
  const surge = amountOf(strategy?.rollingUpdate?.maxSurge, wanted, Math.ceil);
  // Percentages may both round to nothing, and then no Pod could ever be replaced.
  const unavailable = amountOf(strategy?.rollingUpdate?.maxUnavailable, wanted, Math.floor) || Number(surge === 0);
  return { wanted, most: wanted + surge, least: Math.max(0, wanted - unavailable) };
}

/** The size of the current set, or of a new one, if it takes all the room that there is. */
export function grownSize({ current, old }: Sets, { wanted, most }: Bounds): number {
  return Math.min(wanted, Math.max(current ? sizeOf(current) : 0, most - total(old, roomOf)));
}

/** Shrinks the old sets as far as availability allows. Pods that aren't available go first, as they serve nobody. */
export function shrinkOld({ current, old, all }: Sets, { least }: Bounds): Sizes {
  let removable = total(old, sizeOf) + (current ? availableIn(current) : 0) - least;
  let spare = total(all, availableIn) - least;
  const sizes: Sizes = new Map();
  for (const set of old) {
    const idle = Math.max(0, Math.min(removable, sizeOf(set) - availableIn(set)));
    const serving = Math.max(0, Math.min(spare, availableIn(set)));
    removable -= idle;
    spare -= serving;
    sizes.set(set, sizeOf(set) - idle - serving);
  }
  return sizes;
}

/** Whether `replicas` has changed since the sets were last sized. */
export function isRescaled({ all }: Sets, { wanted }: Bounds): boolean {
  return all.some(
    (set) => sizeOf(set) > 0 && Number(set.metadata.annotations?.[DESIRED_REPLICAS] ?? wanted) !== wanted,
  );
}

/** Follows a change of `replicas` without advancing the rollout: each set keeps its share. */
export function rescale(sets: Sets, bounds: Bounds): Sizes {
  const { current, old, all } = sets;
  const active = all.filter((set) => sizeOf(set) > 0);
  if (active.length <= 1) {
    const only = active[0] ?? current ?? old.at(-1);
    return new Map(only && [[only, bounds.wanted]]);
  }
  const isSaturated = current && sizeOf(current) === bounds.wanted && availableIn(current) === bounds.wanted;
  if (isSaturated) return new Map(active.map((set) => [set, set === current ? bounds.wanted : 0]));
  return isRescaled(sets, bounds) ? share(active, bounds.wanted > 0 ? bounds.most : 0) : new Map();
}

function share(active: readonly StoredSet[], allowed: number): Sizes {
  const present = total(active, sizeOf);
  let left = allowed - present;
  const direction = Math.sign(left);
  // Among sets of one size, growth favours the newer and shrinking takes from the older.
  const ordered = active.toSorted((a, b) => sizeOf(b) - sizeOf(a) || direction * oldestFirst(b, a));
  const sizes: Sizes = new Map();
  for (const set of ordered) {
    const before = Number(set.metadata.annotations?.[MAX_REPLICAS]) || present;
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
