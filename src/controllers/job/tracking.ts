// Counts each of a Job's Pods exactly once, whenever the daemon dies and whoever deletes the Pod. It takes three steps:
// the status lists the Pod's UID, the Pod loses the finalizer that has kept it, and the UID turns into a count.
import type { Write } from '../../client/controller/plan.ts';
import { findFinishedCondition, type Job } from '../../kube/types/batch.ts';
import { PODS } from '../../kube/types/core.ts';
import { findTrueCondition, type Part } from '../../kube/types/meta.ts';
import { controllerOf, isDeleted, type Stored } from '../../kube/types/object-meta.ts';
import type { StoredPod } from '../workload/pods.ts';
import { attemptOf, countOf, FAILURE_COUNT, hasFailed, hasSucceeded, matchFailurePolicy } from './failures.ts';
import { formatIndexes, indexOf, parseIndexes } from './indexes.ts';

export const TRACKING_FINALIZER = 'batch.kubernetes.io/job-tracking';

export interface PodCounts {
  /** These two include the Pods that the status doesn't count yet. */
  readonly succeeded: number;
  readonly failed: number;
  readonly completedIndexes: ReadonlySet<number>;
  readonly failedIndexes: ReadonlySet<number>;
  /** The Pods that the stored status has taken note of. */
  readonly finalizerRemovals: Write[];
  /** Whether no finished Pod waits for a further step. */
  readonly isSettled: boolean;
  readonly status: Part<Job, 'status'>;
}

export function isTracked({ metadata }: StoredPod): boolean {
  return metadata.finalizers?.includes(TRACKING_FINALIZER) === true;
}

export function setTracked(pod: StoredPod, tracked: boolean): Write {
  const others = (pod.metadata.finalizers ?? []).filter((finalizer) => finalizer !== TRACKING_FINALIZER);
  const metadata = { ...pod.metadata, finalizers: tracked ? [...others, TRACKING_FINALIZER] : others };
  return { verb: 'update', type: PODS, object: { ...pod, metadata } };
}

export function isCounting(job: Job | undefined): boolean {
  return job !== undefined && !isDeleted(job) && !findFinishedCondition(job);
}

/** Lets go of a Pod that no Job will count any more. `job` has the name of the Pod's controller. */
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
  const finalizerRemovals: Write[] = [];
  let awaitingReplacement = 0;
  for (const pod of finished) {
    const { uid } = pod.metadata;
    const index = indexOf(pod);
    const isOpen = !hasMetCriteria && !isFailing && !completedIndexes.has(index) && !failedIndexes.has(index);
    const isCounted = hasSucceeded(pod) || (!hasMetCriteria && matchFailurePolicy(job, pod).action !== 'Ignore');
    if (listed.has(uid) || (isIndexed && !(index < (spec.completions ?? 0))))
      finalizerRemovals.push(setTracked(pod, false));
    else if (isIndexed && hasSucceeded(pod))
      finalizerRemovals.push(...(wasCompleted(index) ? [setTracked(pod, false)] : []));
    else if (isOpen && carriesCount(job, pod, pods)) awaitingReplacement += Number(isCounted);
    else if (isCounted) uncounted[hasSucceeded(pod) ? 'succeeded' : 'failed'].push(uid);
    else finalizerRemovals.push(setTracked(pod, false));
  }
  return {
    succeeded: isIndexed ? completedIndexes.size : succeeded + uncounted.succeeded.length,
    failed: failed + uncounted.failed.length + awaitingReplacement,
    completedIndexes,
    failedIndexes,
    finalizerRemovals,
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

/** An index's failures are counted only in its latest Pod, which must therefore stay until the next one is there. */
function carriesCount({ spec }: Job, pod: StoredPod, pods: readonly StoredPod[]): boolean {
  if (spec.backoffLimitPerIndex === undefined) return false;
  return !pods.some((other) => indexOf(other) === indexOf(pod) && attemptOf(other) > attemptOf(pod));
}
