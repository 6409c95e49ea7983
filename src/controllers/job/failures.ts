// Decides what a Pod's failure means for its Job, and how long the next Pod must wait.
import type { Rebase } from '../../client/controller/plan.ts';
import type { Job } from '../../kube/types/batch.ts';
import { isPodTerminal, type Pod } from '../../kube/types/core.ts';
import { isDeleted, type Part } from '../../kube/types/meta.ts';
import type { StoredPod } from '../workload/pods.ts';

/** With `backoffLimitPerIndex`, these annotations tell a Pod how often its index has failed before. */
export const FAILURE_COUNT = 'batch.kubernetes.io/job-index-failure-count';
export const IGNORED_COUNT = 'batch.kubernetes.io/job-index-ignored-failure-count';

const INITIAL_BACKOFF_MS = 10_000;
const MAX_BACKOFF_MS = 600_000;

export const hasSucceeded = ({ status }: Pod): boolean => status?.phase === 'Succeeded';

/** Whether the Pod is deleted but may still be running. A Pod that was never scheduled has no grace period. */
export function isTerminating(pod: Pod): boolean {
  return !isPodTerminal(pod) && Boolean(pod.metadata?.deletionGracePeriodSeconds);
}

/** A deleted Pod counts as failed: at once or, with `podReplacementPolicy: Failed`, when it has stopped. */
export function hasFailed({ spec }: Job, pod: Pod): boolean {
  if (isPodTerminal(pod)) return !hasSucceeded(pod);
  return isDeleted(pod) && !(spec.podReplacementPolicy === 'Failed' && isTerminating(pod));
}

/** The action of the first rule of `podFailurePolicy` that matches a failed Pod. */
export function matchFailurePolicy({ spec }: Job, pod: StoredPod): { action: string; message?: string } {
  for (const [at, rule] of (spec.podFailurePolicy?.rules ?? []).entries()) {
    const match = matchRule(rule, pod);
    if (match) return { action: rule.action, message: `${match} matching ${rule.action} rule at index ${at}` };
  }
  return { action: 'Count' };
}

function matchRule(
  rule: Part<Job['spec']['podFailurePolicy'], 'rules'>,
  { metadata, status }: StoredPod,
): string | undefined {
  const { onExitCodes, onPodConditions = [] } = rule;
  const pod = `${metadata.namespace}/${metadata.name}`;
  for (const { name, state } of [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])]) {
    const code = state?.terminated?.exitCode;
    if (!code || !onExitCodes || (onExitCodes.containerName ?? name) !== name) continue;
    if (onExitCodes.values.includes(code) !== (onExitCodes.operator === 'In')) continue;
    return `Container ${name} for pod ${pod} failed with exit code ${code}`;
  }
  const condition = status?.conditions?.find((each) =>
    onPodConditions.some((pattern) => pattern.type === each.type && pattern.status === each.status),
  );
  return condition && `Pod ${pod} has condition ${condition.type}`;
}

export function countOf({ metadata }: Pod, key: typeof FAILURE_COUNT | typeof IGNORED_COUNT): number {
  return Number(metadata?.annotations?.[key]) || 0;
}

/** How many Pods its index had before this Pod. */
export function attemptOf(pod: Pod): number {
  return countOf(pod, FAILURE_COUNT) + countOf(pod, IGNORED_COUNT);
}

/** When the Pod's last container ended. Failing that, when the Pod was deleted, or else created. */
export function finishedAt({ metadata, status }: StoredPod, rebase: Rebase): number {
  const { deletionTimestamp, deletionGracePeriodSeconds = 0, creationTimestamp } = metadata;
  const containers = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])];
  const times = containers.map(({ state }) => Date.parse(state?.terminated?.finishedAt ?? '') || 0);
  const deletedAt = deletionTimestamp ? Date.parse(deletionTimestamp) - 1000 * Number(deletionGracePeriodSeconds) : 0;
  return rebase(Math.max(0, ...times) || deletedAt || Date.parse(creationTimestamp));
}

/** When the next Pod may start, after this many failures in a row. */
export function retryAt(lastFailedAt: number, failures: number): number {
  return lastFailedAt + Math.min(INITIAL_BACKOFF_MS * 2 ** (failures - 1), MAX_BACKOFF_MS);
}
