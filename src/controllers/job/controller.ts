import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { normalEvent, type Plan, warningEvent } from '../../client/controller/plan.ts';
import { findFinishedCondition, type Job, JOB_CONTROLLER, JOBS } from '../../kube/types/batch.ts';
import { PODS } from '../../kube/types/core.ts';
import { findTrueCondition, isDeleted, keyOf, type Part, type Stored, timestamp } from '../../kube/types/meta.ts';
import { claimObjects, findOwner, planClaims } from '../workload/adoption.ts';
import { deletePod, isActive, isReady, type PodsView, restartsOf, type StoredPod } from '../workload/pods.ts';
import { hasFailed, isTerminating, matchFailurePolicy } from './failures.ts';
import { parseRanges } from './indexes.ts';
import { manageJob } from './manage.ts';
import { countPods, isCounting, isTracked, type PodCounts, releaseOrphanPod } from './tracking.ts';

/** Runs each Job's Pods until the Job succeeds or fails, and deletes the Job after `ttlSecondsAfterFinished`. */
export async function startJobController(manager: Manager): Promise<void> {
  const name = 'job-controller';
  const [jobs, pods] = await manager.informers(JOBS, PODS);
  const controller = await startPlanController(manager, {
    name,
    type: JOBS,
    plan: (job, clock) =>
      planClaims(isManagedHere(job) && !findFinishedCondition(job) ? claimObjects(job, pods) : []) ??
      planJob(job, { pods: pods.controlledBy(job), ...clock }),
  });
  controller.owns(pods);

  // A Pod can outlive its Job, so a second loop, keyed by Pod, removes the tracking finalizers that are left.
  const orphanController = await startPlanController(manager, {
    name,
    type: PODS,
    plan: (pod) => ({ writes: releaseOrphanPod(pod, findOwner(jobs, pod)) }),
  });
  orphanController.watches(jobs, (job) =>
    isCounting(jobs.getByKey(keyOf(job))) ? [] : pods.controlledBy(job).map(keyOf),
  );
}

type Status = Part<Job, 'status'>;
type Condition = Part<Status, 'conditions'>;

/** False if `spec.managedBy` hands the Job to another controller. */
function isManagedHere({ spec }: Job): boolean {
  return (spec.managedBy ?? JOB_CONTROLLER) === JOB_CONTROLLER;
}

/** Counts the Job's finished Pods, decides whether the Job has failed or succeeded, and otherwise starts more Pods. */
export function planJob(job: Stored<Job>, { pods, now, rebase }: PodsView): Plan<Job> {
  if (isDeleted(job)) return {};
  const end = findFinishedCondition(job);
  if (end) return planTtl(job, rebase(Date.parse(end.lastTransitionTime ?? '')), now);
  if (!isManagedHere(job)) return {};

  const { suspend = false, activeDeadlineSeconds = Infinity } = job.spec;
  const counts = countPods(job, pods);
  const active = pods.filter(isActive);
  const status: Status = {
    ...job.status,
    ...counts.status,
    active: active.length || undefined,
    ready: active.filter(isReady).length,
    terminating: pods.filter(isTerminating).length,
  };
  const withCondition = (condition: Condition, extra?: Status): Status => {
    const others = (status.conditions ?? []).filter(({ type }) => type !== condition.type);
    const times = { lastProbeTime: timestamp(now), lastTransitionTime: timestamp(now) };
    return { ...status, ...extra, conditions: [...others, { ...condition, ...times }] };
  };

  // The outcome is first stored as an interim condition. Then the Pods are stopped, and only then does the Job finish.
  const interim = findTrueCondition(job, 'FailureTarget', 'SuccessCriteriaMet');
  if (interim) {
    if (active.length > 0 || status.terminating || !counts.isSettled) {
      return { writes: [...counts.finalizerRemovals, ...active.map(deletePod)], status };
    }
    const { type, reason = '', message = '' } = interim;
    if (type === 'FailureTarget')
      return { status: withCondition({ ...interim, type: 'Failed' }), events: [warningEvent(reason, message)] };
    const completed = withCondition({ ...interim, type: 'Complete' }, { completionTime: timestamp(now) });
    return { status: completed, events: [normalEvent('Completed', 'Job completed')] };
  }

  if (suspend !== (findTrueCondition(job, 'Suspended') !== undefined)) {
    const [word, flag] = suspend ? ['Suspended', 'True'] : ['Resumed', 'False'];
    const condition = { type: 'Suspended', status: flag, reason: `Job${word}`, message: `Job ${word.toLowerCase()}` };
    // The deadline starts afresh when a Job is resumed.
    const restarted = suspend ? {} : { startTime: timestamp(now) };
    return { status: withCondition(condition, restarted), events: [normalEvent(word, condition.message)] };
  }
  if (!suspend) status.startTime ??= timestamp(now);
  const startedAt = suspend ? Infinity : rebase(Date.parse(status.startTime ?? ''));
  const deadline = startedAt + 1000 * Number(activeDeadlineSeconds);
  const outcome = outcomeOf(job, { pods, counts, isOverdue: now >= deadline });
  if (outcome) return { status: withCondition({ ...outcome, status: 'True' }) };

  const { writes, requeueAt } = manageJob(job, { pods, counts, now, rebase });
  return {
    writes: [...counts.finalizerRemovals, ...writes],
    status,
    statusIfRejected: () => status,
    requeueAt: Math.min(requeueAt, deadline),
  };
}

/** Deletes a finished Job after `ttlSecondsAfterFinished`, as upstream's TTL-after-finished controller does. */
function planTtl(job: Stored<Job>, endedAt: number, now: number): Plan<Job> {
  const time = endedAt + 1000 * (job.spec.ttlSecondsAfterFinished ?? Infinity);
  if (now >= time) return { writes: [{ verb: 'delete', type: JOBS, object: job }], requiresLiveCheck: true };
  return { requeueAt: time };
}

/** An interim condition, which later becomes `Failed` or `Complete`. */
interface Outcome {
  readonly type: 'FailureTarget' | 'SuccessCriteriaMet';
  readonly reason: string;
  readonly message: string;
}

interface JobProgress {
  readonly pods: readonly StoredPod[];
  readonly counts: PodCounts;
  readonly isOverdue: boolean;
}

/** Decides whether the Job has failed or succeeded. The first decision is final, whatever the remaining Pods do. */
function outcomeOf(job: Job, progress: JobProgress): Outcome | undefined {
  return findFailure(job, progress) ?? findSuccess(job, progress);
}

const failure = (reason: string, message: string): Outcome => ({ type: 'FailureTarget', reason, message });
const success = (reason: string, message: string): Outcome => ({ type: 'SuccessCriteriaMet', reason, message });

function findFailure(job: Job, { pods, counts, isOverdue }: JobProgress): Outcome | undefined {
  const { backoffLimit = Infinity, maxFailedIndexes = Infinity, completions = 0, template } = job.spec;
  const failedPods = pods.filter((pod) => isTracked(pod) && hasFailed(job, pod));
  const fatal = failedPods.map((pod) => matchFailurePolicy(job, pod)).find(({ action }) => action === 'FailJob');
  if (fatal) return failure('PodFailurePolicy', fatal.message ?? '');
  const restarting = template.spec?.restartPolicy === 'OnFailure' ? pods.filter(isActive) : [];
  const restarts = restarting.reduce((sum, pod) => sum + restartsOf(pod), 0);
  if (counts.failed > backoffLimit || restarts >= Math.max(1, backoffLimit)) {
    return failure('BackoffLimitExceeded', 'Job has reached the specified backoff limit');
  }
  if (isOverdue) return failure('DeadlineExceeded', 'Job was active longer than specified deadline');
  const failed = counts.failedIndexes.size;
  if (failed > maxFailedIndexes) {
    return failure('MaxFailedIndexesExceeded', 'Job has exceeded the specified maximal number of failed indexes');
  }
  const areAllFinished = failed + counts.succeeded >= completions;
  return failed > 0 && areAllFinished ? failure('FailedIndexes', 'Job has failed indexes') : undefined;
}

function findSuccess({ spec }: Job, { pods, counts }: JobProgress): Outcome | undefined {
  const rule = (spec.successPolicy?.rules ?? []).findIndex(({ succeededIndexes, succeededCount }) => {
    const ranges = succeededIndexes === undefined ? [[0, Infinity] as const] : parseRanges(succeededIndexes);
    const done = [...counts.completedIndexes].filter((index) =>
      ranges.some(([first, last]) => index >= first && index <= last),
    );
    const needed = succeededCount ?? ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
    return done.length >= Math.max(1, needed);
  });
  if (rule >= 0) return success('SuccessPolicy', `Matched rules at index ${rule}`);
  const isComplete = counts.succeeded >= (spec.completions ?? 1) && !pods.some(isActive);
  return isComplete ? success('CompletionsReached', 'Reached expected number of succeeded pods') : undefined;
}
