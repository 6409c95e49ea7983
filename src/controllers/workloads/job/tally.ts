// Counts each of a Job's Pods exactly once, whenever the daemon dies and whoever deletes the Pod. It takes three steps:
// the status lists the Pod's UID, the Pod loses the finalizer that has kept it, and the UID turns into a count.
import type { Write } from '../../../client/controller/plan.ts';
import type { Part } from '../../../kube/manifest/kinds.ts';
import { controllerOf, isDeleted, type Stored } from '../../../kube/types/object-meta.ts';
import { PODS } from '../../../kube/types/types.ts';
import { endOf, type Job, trueCondition } from '../../../kube/types/workloads.ts';
import type { StoredPod } from '../pods.ts';
import { attemptOf, countOf, FAILURE_COUNT, hasFailed, hasSucceeded, rulingOn } from './failures.ts';
import { formatIndexes, indexOf, parseIndexes } from './indexes.ts';

export const TRACKING = 'batch.kubernetes.io/job-tracking';

export interface Tally {
  /** These two include the Pods that the status doesn't count yet. */
  readonly succeeded: number;
  readonly failed: number;
  readonly completedIndexes: ReadonlySet<number>;
  readonly failedIndexes: ReadonlySet<number>;
  /** The Pods that the stored status has taken note of. */
  readonly releases: Write[];
  /** Whether no finished Pod waits for a further step. */
  readonly isSettled: boolean;
  readonly status: Part<Job, 'status'>;
}

export function isTracked({ metadata }: StoredPod): boolean {
  return metadata.finalizers?.includes(TRACKING) === true;
}

export function setTracked(pod: StoredPod, tracked: boolean): Write {
  const others = (pod.metadata.finalizers ?? []).filter((finalizer) => finalizer !== TRACKING);
  const metadata = { ...pod.metadata, finalizers: tracked ? [...others, TRACKING] : others };
  return { verb: 'update', type: PODS, object: { ...pod, metadata } };
}

export function isCounting(job: Job | undefined): boolean {
  return job !== undefined && !isDeleted(job) && !endOf(job);
}

/** Lets go of a Pod that no Job will count any more. `job` has the name of the Pod's controller. */
export function releaseStray(pod: StoredPod, job: Stored<Job> | undefined): Write[] {
  const isCounted = isCounting(job) && job?.metadata.uid === controllerOf(pod)?.uid;
  return isTracked(pod) && !isCounted ? [setTracked(pod, false)] : [];
}

export function tallyPods(job: Job, pods: readonly StoredPod[]): Tally {
  const { spec, status: stored = {} } = job;
  const isIndexed = spec.completionMode === 'Indexed';
  const { succeeded: notedSucceeded = [], failed: notedFailed = [] } = stored.uncountedTerminatedPods ?? {};
  const noted = new Set([...notedSucceeded, ...notedFailed]);
  const tracked = pods.filter(isTracked);
  const held = new Set(tracked.map(({ metadata }) => metadata.uid));
  const isWon = trueCondition(job, 'SuccessCriteriaMet') !== undefined;
  const isLost = trueCondition(job, 'FailureTarget') !== undefined;
  const { completedIndexes, failedIndexes, wasCompleted } = tallyIndexes(job, tracked);

  const uncounted = {
    succeeded: notedSucceeded.filter((uid) => held.has(uid)),
    failed: notedFailed.filter((uid) => held.has(uid)),
  };
  const succeeded = (stored.succeeded ?? 0) + notedSucceeded.length - uncounted.succeeded.length;
  const failed = (stored.failed ?? 0) + notedFailed.length - uncounted.failed.length;
  const finished = tracked.filter((pod) => hasSucceeded(pod) || hasFailed(job, pod));
  const releases: Write[] = [];
  let awaitingHeir = 0;
  for (const pod of finished) {
    const { uid } = pod.metadata;
    const index = indexOf(pod);
    const isOpen = !isWon && !isLost && !completedIndexes.has(index) && !failedIndexes.has(index);
    const counts = hasSucceeded(pod) || (!isWon && rulingOn(job, pod).action !== 'Ignore');
    if (noted.has(uid) || (isIndexed && !(index < (spec.completions ?? 0)))) releases.push(setTracked(pod, false));
    else if (isIndexed && hasSucceeded(pod)) releases.push(...(wasCompleted(index) ? [setTracked(pod, false)] : []));
    else if (isOpen && carriesCount(job, pod, pods)) awaitingHeir += Number(counts);
    else if (counts) uncounted[hasSucceeded(pod) ? 'succeeded' : 'failed'].push(uid);
    else releases.push(setTracked(pod, false));
  }
  return {
    succeeded: isIndexed ? completedIndexes.size : succeeded + uncounted.succeeded.length,
    failed: failed + uncounted.failed.length + awaitingHeir,
    completedIndexes,
    failedIndexes,
    releases,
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

function tallyIndexes(
  job: Job,
  tracked: readonly StoredPod[],
): Pick<Tally, 'completedIndexes' | 'failedIndexes'> & { wasCompleted: (index: number) => boolean } {
  const { completionMode, completions = 0, backoffLimitPerIndex = Infinity } = job.spec;
  const before = parseIndexes(job.status?.completedIndexes, completions);
  const pods = completionMode === 'Indexed' ? tracked.filter((pod) => indexOf(pod) < completions) : [];
  const completedIndexes = new Set([...before, ...pods.filter(hasSucceeded).map(indexOf)]);
  const failsIndex = (pod: StoredPod): boolean => {
    const { action } = rulingOn(job, pod);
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
