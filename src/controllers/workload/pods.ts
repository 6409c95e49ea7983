// What every controller asks about its Pods, and how it makes and removes them.
import { normalEvent, type Rebase, warningEvent, type Write } from '../../client/controller/plan.ts';
import { type Pod, PODS, type PodTemplateSpec } from '../../kube/types/core.ts';
import { findTrueCondition, type ObjectMeta } from '../../kube/types/meta.ts';
import { isDeleted, newControllerRef, type Stored } from '../../kube/types/object-meta.ts';

export type StoredPod = Stored<Pod>;

/** The most Pods that one step makes or removes. */
export const BURST_REPLICAS = 500;
/** A Pod that the machine rejects ends at once, so replacing it at once would never stop. */
const REPLACEMENT_DELAY_MS = 10_000;

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

export function isActive(pod: Pod): boolean {
  return !hasEnded(pod) && !isDeleted(pod);
}

export function isReady(pod: Pod): boolean {
  return findTrueCondition(pod, 'Ready') !== undefined;
}

/** When the Pod counts as available if it stays ready. */
export function availableAt(pod: Pod, rebase: Rebase, minReadySeconds = 0): number {
  const ready = findTrueCondition(pod, 'Ready');
  if (!ready) return Infinity;
  return minReadySeconds === 0
    ? -Infinity
    : rebase(Date.parse(ready.lastTransitionTime ?? '')) + 1000 * minReadySeconds;
}

/** When a Pod that has ended may give way to another. */
export function replaceableAt({ metadata }: StoredPod, rebase: Rebase): number {
  return rebase(Date.parse(metadata.creationTimestamp)) + REPLACEMENT_DELAY_MS;
}

/** The first of `times` that is still to come. */
export function earliestAfter(times: readonly number[], now: number): number {
  return times.reduce((first, time) => (time > now && time < first ? time : first), Infinity);
}

export function restartsOf({ status }: Pod): number {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return containers.reduce((sum, { restartCount }) => sum + restartCount, 0);
}

/** Puts first the Pods whose loss hurts least. */
export function deletionOrder(a: StoredPod, b: StoredPod): number {
  const theirs = deletionRank(b);
  return deletionRank(a).reduce((order, rank, at) => order || rank - (theirs[at] ?? 0), 0);
}

function deletionRank(pod: StoredPod): number[] {
  const { metadata, spec, status } = pod;
  return [
    Number(Boolean(spec?.nodeName)),
    Number(status?.phase === 'Running'),
    Number(isReady(pod)),
    Number(metadata.annotations?.['controller.kubernetes.io/pod-deletion-cost']) || 0,
    -Date.parse(findTrueCondition(pod, 'Ready')?.lastTransitionTime ?? '') || 0,
    -restartsOf(pod),
    -Date.parse(metadata.creationTimestamp),
  ];
}

/** A Pod of `owner`. The labels, annotations and finalizers of `more` are added to the template's. */
export function podFromTemplate(
  owner: Stored,
  { metadata = {}, spec }: PodTemplateSpec = {},
  extra: ObjectMeta = {},
): Pod {
  return {
    metadata: {
      generateName: `${owner.metadata.name}-`,
      namespace: owner.metadata.namespace,
      ownerReferences: [newControllerRef(owner)],
      ...extra,
      labels: { ...metadata.labels, ...extra.labels },
      annotations: { ...metadata.annotations, ...extra.annotations },
      finalizers: [...new Set([...(metadata.finalizers ?? []), ...(extra.finalizers ?? [])])],
    },
    spec,
  };
}

export function createPod(object: Pod): Write {
  return {
    verb: 'create',
    type: PODS,
    object,
    successEvent: (name) => normalEvent('SuccessfulCreate', `Created pod: ${name}`),
    failureEvent: (message) => warningEvent('FailedCreate', `Error creating: ${message}`),
  };
}

export function deletePod(object: StoredPod): Write {
  return {
    verb: 'delete',
    type: PODS,
    object,
    successEvent: (name) => normalEvent('SuccessfulDelete', `Deleted pod: ${name}`),
    failureEvent: (message) => warningEvent('FailedDelete', `Error deleting: ${message}`),
  };
}

/** A count, or a percentage of `total`. */
export function resolveIntOrPercent(
  value: number | string | undefined,
  total: number,
  round: (exact: number) => number,
): number {
  return typeof value === 'string' ? round((Number.parseInt(value, 10) * total) / 100) : (value ?? 0);
}
