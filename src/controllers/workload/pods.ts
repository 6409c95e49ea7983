// What the workload controllers share about Pods: their states, their order of deletion, and the writes for them.
import { normalEvent, type PlanClock, type Rebase, warningEvent, type Write } from '../../client/controller/plan.ts';
import { isPodTerminal, type Pod, PODS, type PodTemplateSpec } from '../../kube/types/core.ts';
import { findTrueCondition, isDeleted, newControllerRef, type ObjectMeta, type Stored } from '../../kube/types/meta.ts';

type IntOrPercent = number | string | undefined;
export type StoredPod = Stored<Pod>;

/** What a workload's plan is made from, besides the workload itself. */
export interface PodsView extends PlanClock {
  /** The Pods that the workload controls. */
  readonly pods: readonly StoredPod[];
}

/** The most Pods that one plan creates or deletes. */
export const BURST_REPLICAS = 500;
/** A Pod that the kubelet rejects ends at once, so replacing it without a delay would be a busy loop. */
const REPLACEMENT_DELAY_MS = 10_000;

export function isActive(pod: Pod): boolean {
  return !isPodTerminal(pod) && !isDeleted(pod);
}

export function isReady(pod: Pod): boolean {
  return findTrueCondition(pod, 'Ready') !== undefined;
}

/** Whether the Pod is active, and has been ready for `minReadySeconds`. */
export function isAvailable(pod: Pod, { now, rebase }: PlanClock, minReadySeconds?: number): boolean {
  return isActive(pod) && availableAt(pod, rebase, minReadySeconds) <= now;
}

/** When the Pod becomes available if it stays ready. */
export function availableAt(pod: Pod, rebase: Rebase, minReadySeconds = 0): number {
  const ready = findTrueCondition(pod, 'Ready');
  if (!ready) return Infinity;
  if (minReadySeconds === 0) return -Infinity;
  return rebase(Date.parse(ready.lastTransitionTime ?? '')) + 1000 * minReadySeconds;
}

/** When a Pod that has ended may be replaced. */
export function replaceableAt({ metadata }: StoredPod, rebase: Rebase): number {
  return rebase(Date.parse(metadata.creationTimestamp)) + REPLACEMENT_DELAY_MS;
}

/** The next time at which one of the Pods becomes available or replaceable. No watch reports these transitions. */
export function nextTransition(
  pods: readonly StoredPod[],
  { now, rebase }: PlanClock,
  minReadySeconds?: number,
): number {
  return pods
    .map((pod) => (isPodTerminal(pod) ? replaceableAt(pod, rebase) : availableAt(pod, rebase, minReadySeconds)))
    .reduce((earliest, time) => (time > now && time < earliest ? time : earliest), Infinity);
}

export function restartsOf({ status }: Pod): number {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return containers.reduce((sum, { restartCount }) => sum + restartCount, 0);
}

/** Sorts the Pods that should be deleted first to the front, as upstream's ActivePodsWithRanks does. */
export function deletionOrder(a: StoredPod, b: StoredPod): number {
  const ranksOfB = deletionRank(b);
  return deletionRank(a).reduce((order, rank, index) => order || rank - (ranksOfB[index] ?? 0), 0);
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

/** A new Pod for `owner`. The labels, annotations and finalizers of `extra` are added to the template's. */
export function podFromTemplate(owner: Stored, template: PodTemplateSpec = {}, extra: ObjectMeta = {}): Pod {
  const { metadata = {}, spec } = template;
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

/** Resolves a value such as `maxSurge`, which is a count or a percentage of `total`. */
export function resolveIntOrPercent(value: IntOrPercent, total: number, round: (x: number) => number): number {
  return typeof value === 'string' ? round((Number.parseInt(value, 10) * total) / 100) : (value ?? 0);
}
