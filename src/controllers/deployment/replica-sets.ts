// Finds a Deployment's current ReplicaSet, and builds the writes that create, update, scale and prune its sets.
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
import { isDeleted, newControllerRef, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import { hashedName, templateHash } from '../workload/history.ts';
import { boundsOf, type ReplicaSets, sizeOf, type Sizes, type StoredReplicaSet } from './sizes.ts';

const MAX_FORMER_REVISIONS = 200;

function hashOf({ spec, status }: Deployment): string {
  return templateHash(spec.template, status?.collisionCount);
}

export function classifyReplicaSets(deployment: Deployment, owned: readonly StoredReplicaSet[]): ReplicaSets {
  const all = owned.toSorted((a, b) => getRevision(a) - getRevision(b) || oldestFirst(a, b));
  const hash = hashOf(deployment);
  const template = getDeploymentTemplate(deployment as ReplicaSet);
  // Fall back on the hash: admission may have mutated the set's template, and the controller would then create sets
  // forever.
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

function nextRevision(old: readonly StoredReplicaSet[]): number {
  return Math.max(0, ...old.map(getRevision)) + 1;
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
