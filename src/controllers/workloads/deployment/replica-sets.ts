// A Deployment's ReplicaSets: which is the current one, and the writes that make, mark, size and prune them.
import { isDeepStrictEqual } from 'node:util';
import { normalEvent, warningEvent, type Write } from '../../../client/controller/plan.ts';
import { isDeleted, oldestFirst, newControllerRef, type Stored } from '../../../kube/types/object-meta.ts';
import {
  type Deployment,
  deploymentTemplateOf,
  DESIRED_REPLICAS,
  MAX_REPLICAS,
  REPLICA_SETS,
  type ReplicaSet,
  REVISION,
  REVISION_HISTORY,
  revisionOf,
  TEMPLATE_HASH,
  UNSHARED_ANNOTATIONS,
} from '../../../kube/types/workloads.ts';
import { hashedName, templateHash } from '../template-hash.ts';
import { boundsOf, type Sets, sizeOf, type Sizes, type StoredSet } from './sizes.ts';

const MAX_FORMER_REVISIONS = 200;

function hashOf({ spec, status }: Deployment): string {
  return templateHash(spec.template, status?.collisionCount);
}

export function sortSets(deployment: Deployment, owned: readonly StoredSet[]): Sets {
  const all = owned.toSorted((a, b) => revisionOf(a) - revisionOf(b) || oldestFirst(a, b));
  const hash = hashOf(deployment);
  const template = deploymentTemplateOf(deployment as ReplicaSet);
  // Admission may have changed the set's template, and making another would then never end.
  const current =
    all.findLast((set) => isDeepStrictEqual(deploymentTemplateOf(set), template)) ??
    all.find(({ metadata }) => metadata.labels?.[TEMPLATE_HASH] === hash);
  return { current, old: all.filter((set) => set !== current), all };
}

export function newSetName(deployment: Stored<Deployment>): string {
  return hashedName(deployment.metadata.name, hashOf(deployment));
}

export function createSet(deployment: Stored<Deployment>, { old }: Sets, replicas: number): Write {
  const { selector, template, minReadySeconds } = deployment.spec;
  const name = newSetName(deployment);
  const hash = { [TEMPLATE_HASH]: hashOf(deployment) };
  const labels = { ...template.metadata?.labels, ...hash };
  const object: ReplicaSet = {
    metadata: {
      name,
      namespace: deployment.metadata.namespace,
      labels,
      annotations: { ...shared(deployment), ...sizing(deployment), [REVISION]: String(nextRevision(old)) },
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
    done: scaled(0, replicas),
    refused: (message) =>
      warningEvent('ReplicaSetCreateError', `Failed to create new replica set "${name}": ${message}`),
  };
}

/** Whether the set is an earlier one that the template has come back to. */
export function isRevived(current: StoredSet, { old }: Sets): boolean {
  return revisionOf(current) < nextRevision(old);
}

/** Gives the current set the highest revision, and the Deployment's annotations and `minReadySeconds`. */
export function markCurrent(deployment: Deployment, current: StoredSet, sets: Sets): Write | undefined {
  const before = current.metadata.annotations ?? {};
  const annotations = { ...before, ...shared(deployment) };
  if (isRevived(current, sets)) {
    const former = [...(before[REVISION_HISTORY]?.split(',') ?? []), before[REVISION]].filter(Boolean);
    if (former.length > 0) annotations[REVISION_HISTORY] = former.slice(-MAX_FORMER_REVISIONS).join(',');
    annotations[REVISION] = String(nextRevision(sets.old));
  }
  const { minReadySeconds } = deployment.spec;
  if (isDeepStrictEqual(annotations, before) && minReadySeconds === current.spec.minReadySeconds) return undefined;
  return update(current, annotations, { minReadySeconds });
}

/** A set that has Pods also notes the Deployment's size, by which a later change of that is recognised and shared. */
export function resize(deployment: Deployment, sizes: Sizes): Write[] {
  return [...sizes].flatMap(([set, replicas]) => {
    const annotations = { ...set.metadata.annotations, ...sizing(deployment) };
    const isNoted = replicas === 0 || isDeepStrictEqual(annotations, set.metadata.annotations);
    if (replicas === sizeOf(set) && isNoted) return [];
    return [{ ...update(set, annotations, { replicas }), done: scaled(sizeOf(set), replicas) }];
  });
}

export function isEmpty(set: StoredSet): boolean {
  return sizeOf(set) === 0 && !set.status?.replicas && set.status?.observedGeneration === set.metadata.generation;
}

export function prune({ spec: { revisionHistoryLimit = Infinity } }: Deployment, { old }: Sets): Write[] {
  const kept = old.filter((set) => !isDeleted(set));
  const beyond = kept.slice(0, Math.max(0, kept.length - revisionHistoryLimit));
  return beyond.filter(isEmpty).map((object) => ({ verb: 'delete', type: REPLICA_SETS, object }));
}

function update(set: StoredSet, annotations: Record<string, string>, spec: Partial<ReplicaSet['spec']>): Write {
  const object = { ...set, metadata: { ...set.metadata, annotations }, spec: { ...set.spec, ...spec } };
  return { verb: 'update', type: REPLICA_SETS, object };
}

function nextRevision(old: readonly StoredSet[]): number {
  return Math.max(0, ...old.map(revisionOf)) + 1;
}

function shared({ metadata }: Deployment): Record<string, string> {
  const annotations = Object.entries(metadata?.annotations ?? {});
  return Object.fromEntries(annotations.filter(([key]) => !UNSHARED_ANNOTATIONS.includes(key)));
}

function sizing(deployment: Deployment): Record<string, string> {
  const { wanted, most } = boundsOf(deployment);
  return { [DESIRED_REPLICAS]: String(wanted), [MAX_REPLICAS]: String(most) };
}

function scaled(from: number, to: number): Write['done'] {
  if (from === to) return undefined;
  const direction = to > from ? 'up' : 'down';
  return (name) => normalEvent('ScalingReplicaSet', `Scaled ${direction} replica set ${name} from ${from} to ${to}`);
}
