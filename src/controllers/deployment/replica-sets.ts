// A Deployment's ReplicaSets: which is the current one, the writes that change them, and the sizes that they should
// have.
import { isDeepStrictEqual } from 'node:util';
import { normalEvent, updateWrite, warningEvent, type Write } from '../../client/controller/plan.ts';
import {
  type Deployment,
  DESIRED_REPLICAS_ANNOTATION,
  getDeploymentTemplate,
  getRevision,
  MAX_REPLICAS_ANNOTATION,
  REPLICA_SETS,
  type ReplicaSet,
  REVISION_ANNOTATION,
  REVISION_HISTORY_ANNOTATION,
  TEMPLATE_HASH_LABEL,
  UNSHARED_ANNOTATIONS,
} from '../../kube/types/apps.ts';
import { isDeleted, newControllerRef, oldestFirst, type Stored } from '../../kube/types/meta.ts';
import { hashedName, templateHash } from '../workload/history.ts';
import { resolveIntOrPercent } from '../workload/pods.ts';

export type StoredReplicaSet = Stored<ReplicaSet>;
type Sizes = Map<StoredReplicaSet, number>;

export interface ReplicaSets {
  /** The set that has the Deployment's template. */
  readonly current: StoredReplicaSet | undefined;
  /** The other sets, oldest first. */
  readonly old: readonly StoredReplicaSet[];
  readonly all: readonly StoredReplicaSet[];
}

interface Bounds {
  readonly desired: number;
  /** `replicas` plus `maxSurge`. */
  readonly maxPods: number;
  /** `replicas` minus `maxUnavailable`. */
  readonly minAvailable: number;
}

const MAX_FORMER_REVISIONS = 200;

function hashOf({ spec, status }: Deployment): string {
  return templateHash(spec.template, status?.collisionCount);
}

export function classifyReplicaSets(deployment: Deployment, owned: readonly StoredReplicaSet[]): ReplicaSets {
  const all = owned.toSorted((a, b) => Number(getRevision(a) - getRevision(b)) || oldestFirst(a, b));
  const hash = hashOf(deployment);
  const template = getDeploymentTemplate(deployment as ReplicaSet);
  // Admission may have mutated the set's template. Without the match by hash, new sets would then be created forever.
  const current =
    all.findLast((set) => isDeepStrictEqual(getDeploymentTemplate(set), template)) ??
    all.find(({ metadata }) => metadata.labels?.[TEMPLATE_HASH_LABEL] === hash);
  return { current, old: all.filter((set) => set !== current), all };
}

export function newReplicaSetName(deployment: Stored<Deployment>): string {
  return hashedName(deployment.metadata.name, hashOf(deployment));
}

export function createReplicaSet(deployment: Stored<Deployment>, { old }: ReplicaSets, replicas: number): Write {
  const { selector, template, minReadySeconds } = deployment.spec;
  const name = newReplicaSetName(deployment);
  const hash = { [TEMPLATE_HASH_LABEL]: hashOf(deployment) };
  const labels = { ...template.metadata?.labels, ...hash };
  const object: ReplicaSet = {
    metadata: {
      name,
      namespace: deployment.metadata.namespace,
      labels,
      annotations: {
        ...inheritedAnnotations(deployment),
        ...replicasAnnotations(deployment),
        [REVISION_ANNOTATION]: String(nextRevision(old)),
      },
      ownerReferences: [newControllerRef(deployment)],
    },
    spec: {
      replicas,
      minReadySeconds,
      selector: { ...selector, matchLabels: { ...selector.matchLabels, ...hash } },
      template: { ...template, metadata: { ...template.metadata, labels } },
    },
  };
  return {
    verb: 'create',
    type: REPLICA_SETS,
    object,
    successEvent: scalingEvent(0, replicas),
    failureEvent: (message) =>
      warningEvent('ReplicaSetCreateError', `Failed to create new replica set "${name}": ${message}`),
  };
}

/** Whether the current set is an older one whose template the Deployment has returned to. */
export function isRolledBackTo(current: StoredReplicaSet, { old }: ReplicaSets): boolean {
  return getRevision(current) < nextRevision(old);
}

/** Gives the current set the highest revision, and the Deployment's annotations and `minReadySeconds`. */
export function syncCurrent(deployment: Deployment, current: StoredReplicaSet, sets: ReplicaSets): Write | undefined {
  const before = current.metadata.annotations ?? {};
  const annotations = { ...before, ...inheritedAnnotations(deployment) };
  if (isRolledBackTo(current, sets)) {
    const { [REVISION_HISTORY_ANNOTATION]: history, [REVISION_ANNOTATION]: revision } = before;
    const former = [...(history?.split(',') ?? []), revision].filter(Boolean);
    if (former.length > 0) annotations[REVISION_HISTORY_ANNOTATION] = former.slice(-MAX_FORMER_REVISIONS).join(',');
    annotations[REVISION_ANNOTATION] = String(nextRevision(sets.old));
  }
  const { minReadySeconds } = deployment.spec;
  if (isDeepStrictEqual(annotations, before) && minReadySeconds === current.spec.minReadySeconds) return undefined;
  return update(current, annotations, { minReadySeconds });
}

/** Scales the sets. Those with Pods are also annotated with the Deployment's size, which `isScalingEvent` compares. */
export function resize(deployment: Deployment, sizes: Sizes): Write[] {
  return [...sizes].flatMap(([set, replicas]) => {
    const annotations = { ...set.metadata.annotations, ...replicasAnnotations(deployment) };
    const isAnnotated = replicas === 0 || isDeepStrictEqual(annotations, set.metadata.annotations);
    if (replicas === sizeOf(set) && isAnnotated) return [];
    return [{ ...update(set, annotations, { replicas }), successEvent: scalingEvent(sizeOf(set), replicas) }];
  });
}

export function isEmpty(set: StoredReplicaSet): boolean {
  return sizeOf(set) === 0 && !set.status?.replicas && set.status?.observedGeneration === set.metadata.generation;
}

/** Deletes the empty old sets beyond `revisionHistoryLimit`. */
export function prune({ spec: { revisionHistoryLimit = Infinity } }: Deployment, { old }: ReplicaSets): Write[] {
  const kept = old.filter((set) => !isDeleted(set));
  const beyond = kept.slice(0, Math.max(0, kept.length - revisionHistoryLimit));
  return beyond.filter(isEmpty).map((object) => ({ verb: 'delete', type: REPLICA_SETS, object }));
}

function update(set: StoredReplicaSet, annotations: Record<string, string>, spec: Partial<ReplicaSet['spec']>): Write {
  return updateWrite(REPLICA_SETS, { ...set, spec: { ...set.spec, ...spec } }, { annotations });
}

function nextRevision(old: readonly StoredReplicaSet[]): bigint {
  return old.map(getRevision).reduce((highest, each) => (each > highest ? each : highest), 0n) + 1n;
}

function inheritedAnnotations({ metadata }: Deployment): Record<string, string> {
  const annotations = Object.entries(metadata?.annotations ?? {});
  return Object.fromEntries(annotations.filter(([key]) => !UNSHARED_ANNOTATIONS.includes(key)));
}

function replicasAnnotations(deployment: Deployment): Record<string, string> {
  const { desired, maxPods } = boundsOf(deployment);
  return { [DESIRED_REPLICAS_ANNOTATION]: String(desired), [MAX_REPLICAS_ANNOTATION]: String(maxPods) };
}

function scalingEvent(from: number, to: number): Write['successEvent'] {
  if (from === to) return undefined;
  const direction = to > from ? 'up' : 'down';
  return (name) => normalEvent('ScalingReplicaSet', `Scaled ${direction} replica set ${name} from ${from} to ${to}`);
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
