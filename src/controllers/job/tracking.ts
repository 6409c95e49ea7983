// Counts each of a Job's Pods exactly once, even if the daemon crashes or the Pod is deleted. As upstream, it takes
// three steps: the Pod's UID is listed in `status.uncountedTerminatedPods`, the Pod loses its tracking finalizer, and
// the UID is replaced by a count.
import { updateWrite, type Write } from '../../client/controller/plan.ts';
import { findFinishedCondition, type Job } from '../../kube/types/batch.ts';
import { PODS } from '../../kube/types/core.ts';
import { controllerOf, findTrueCondition, isDeleted, type Part, type Stored } from '../../kube/types/meta.ts';
import type { StoredPod } from '../workload/pods.ts';
import { attemptOf, countOf, FAILURE_COUNT, hasFailed, hasSucceeded, matchFailurePolicy } from './failures.ts';
import { formatIndexes, indexOf, parseIndexes } from './indexes.ts';

export const TRACKING_FINALIZER = 'batch.kubernetes.io/job-tracking';

export interface PodCounts {
  /** `succeeded` and `failed` include the Pods that the status doesn't count yet. */
  readonly succeeded: number;
  readonly failed: number;
  readonly completedIndexes: ReadonlySet<number>;
  readonly failedIndexes: ReadonlySet<number>;
  /** Removes the finalizer from the Pods that the stored status already accounts for. */
  readonly finalizerRemovals: Write[];
  /** Whether every finished Pod has lost its finalizer. */
  readonly isSettled: boolean;
  readonly status: Part<Job, 'status'>;
}

export function isTracked({ metadata }: StoredPod): boolean {
  return metadata.finalizers?.includes(TRACKING_FINALIZER) === true;
}

export function setTracked(pod: StoredPod, tracked: boolean): Write {
  const others = (pod.metadata.finalizers ?? []).filter((finalizer) => finalizer !== TRACKING_FINALIZER);
  return updateWrite(PODS, pod, { finalizers: tracked ? [...others, TRACKING_FINALIZER] : others });
}

/** Whether the Job still counts its Pods. */
export function isCounting(job: Job | undefined): boolean {
  return job !== undefined && !isDeleted(job) && !findFinishedCondition(job);
}

/** Removes the finalizer from a Pod that no Job will count. `job` is the Job with the name of the Pod's controller. */
export function releaseOrphanPod(pod: StoredPod, job: Stored<Job> | undefined): Write[] {
  const isCounted = isCounting(job) && job?.metadata.uid === controllerOf(pod)?.uid;
  return isTracked(pod) && !isCounted ? [setTracked(pod, false)] : [];
}

export function countPods(job: Job, pods: readonly StoredPod[]): PodCounts {
  const { spec, status: stored = {} } = job;
  const isIndexed = spec.completionMode === 'Indexed';
  const { succeeded: listedSucceeded = [], failed: listedFailed = [] } = stored.uncountedTerminatedPods ?? {};
  const listed = new Set([...listedSucceeded, ...listedFailed]);
  const tracked = pods.filter(isTracked);
  const trackedUids = new Set(tracked.map(({ metadata }) => metadata.uid));
  const hasMetCriteria = findTrueCondition(job, 'SuccessCriteriaMet') !== undefined;
  const isFailing = findTrueCondition(job, 'FailureTarget') !== undefined;
  const { completedIndexes, failedIndexes, wasCompleted } = countIndexes(job, tracked);

  const uncounted = {
    succeeded: listedSucceeded.filter((uid) => trackedUids.has(uid)),
    failed: listedFailed.filter((uid) => trackedUids.has(uid)),
  };
  const succeeded = (stored.succeeded ?? 0) + listedSucceeded.length - uncounted.succeeded.length;
  const failed = (stored.failed ?? 0) + listedFailed.length - uncounted.failed.length;
  const finished = tracked.filter((pod) => hasSucceeded(pod) || hasFailed(job, pod));
  const released: StoredPod[] = [];
  let awaitingReplacement = 0;
  for (const pod of finished) {
    const { uid } = pod.metadata;
    const index = indexOf(pod);
    const isOpen = !hasMetCriteria && !isFailing && !completedIndexes.has(index) && !failedIndexes.has(index);
    const isCounted = hasSucceeded(pod) || (!hasMetCriteria && matchFailurePolicy(job, pod).action !== 'Ignore');
    const isOutOfRange = isIndexed && !(index < (spec.completions ?? 0));
    if (listed.has(uid) || isOutOfRange) released.push(pod);
    else if (isIndexed && hasSucceeded(pod)) released.push(...(wasCompleted(index) ? [pod] : []));
    else if (isOpen && carriesCount(job, pod, pods)) awaitingReplacement += Number(isCounted);
    else if (isCounted) uncounted[hasSucceeded(pod) ? 'succeeded' : 'failed'].push(uid);
    else released.push(pod);
  }
  return {
    succeeded: isIndexed ? completedIndexes.size : succeeded + uncounted.succeeded.length,
    failed: failed + uncounted.failed.length + awaitingReplacement,
    completedIndexes,
    failedIndexes,
    finalizerRemovals: released.map((pod) => setTracked(pod, false)),
    isSettled: finished.length === 0,
    status: {
      succeeded: (isIndexed ? completedIndexes.size : succeeded) || undefined,
      failed: failed || undefined,
      completedIndexes: formatIndexes(completedIndexes) || undefined,
      failedIndexes: spec.backoffLimitPerIndex === undefined ? undefined : formatIndexes(failedIndexes),
      uncountedTerminatedPods: Object.fromEntries(Object.entries(uncounted).filter(([, uids]) => uids.length > 0)),
    },
  };
}

function countIndexes(
  job: Job,
  tracked: readonly StoredPod[],
): Pick<PodCounts, 'completedIndexes' | 'failedIndexes'> & { wasCompleted: (index: number) => boolean } {
  const { completionMode, completions = 0, backoffLimitPerIndex = Infinity } = job.spec;
  const before = parseIndexes(job.status?.completedIndexes, completions);
  const pods = completionMode === 'Indexed' ? tracked.filter((pod) => indexOf(pod) < completions) : [];
  const completedIndexes = new Set([...before, ...pods.filter(hasSucceeded).map(indexOf)]);
  const failsIndex = (pod: StoredPod): boolean => {
    const { action } = matchFailurePolicy(job, pod);
    return action === 'FailIndex' || (action !== 'Ignore' && countOf(pod, FAILURE_COUNT) >= backoffLimitPerIndex);
  };
  const failing = pods.filter((pod) => hasFailed(job, pod) && failsIndex(pod)).map(indexOf);
  const failed = [...parseIndexes(job.status?.failedIndexes, completions), ...failing];
  return {
    completedIndexes,
    failedIndexes: new Set(failed.filter((index) => !completedIndexes.has(index))),
    wasCompleted: (index) => before.has(index),
  };
}

/**
 * Only an index's latest Pod records how often the index has failed, so that Pod must stay until its replacement
 * exists.
 */
function carriesCount({ spec }: Job, pod: StoredPod, pods: readonly StoredPod[]): boolean {
  if (spec.backoffLimitPerIndex === undefined) return false;
  return !pods.some((other) => indexOf(other) === indexOf(pod) && attemptOf(other) > attemptOf(pod));
}
