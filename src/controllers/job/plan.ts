import { normalEvent, type Plan, warningEvent } from '../../client/controller/plan.ts';
import { findFinishedCondition, type Job, JOB_CONTROLLER, JOBS } from '../../kube/types/batch.ts';
import { findTrueCondition, type Part, timestamp } from '../../kube/types/meta.ts';
import { isDeleted, type Stored } from '../../kube/types/object-meta.ts';
import { deletePod, isActive, isReady, type PodsView } from '../workload/pods.ts';
import { isTerminating } from './failures.ts';
import { manageJob } from './manage.ts';
import { outcomeOf } from './outcome.ts';
import { countPods } from './tracking.ts';

type Status = Part<Job, 'status'>;
type Condition = Part<Status, 'conditions'>;

/** False if `spec.managedBy` hands the Job to another controller. */
export function isManagedHere({ spec }: Job): boolean {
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
