import { normalEvent, type Plan, type Rebase, warningEvent } from '../../client/controller/plan.ts';
import { findFinishedCondition, type Job, JOB_CONTROLLER, JOBS } from '../../kube/types/batch.ts';
import { findTrueCondition, type Part, timestamp } from '../../kube/types/meta.ts';
import { isDeleted, type Stored } from '../../kube/types/object-meta.ts';
import { deletePod, isActive, isReady, type StoredPod } from '../workload/pods.ts';
import { isTerminating } from './failures.ts';
import { manageJob } from './manage.ts';
import { outcomeOf } from './outcome.ts';
import { countPods } from './tracking.ts';

type Status = Part<Job, 'status'>;
type Condition = Part<Status, 'conditions'>;

export function isManagedHere({ spec }: Job): boolean {
  return (spec.managedBy ?? JOB_CONTROLLER) === JOB_CONTROLLER;
}

export function planJob(
  job: Stored<Job>,
  { pods, now, rebase }: { pods: readonly StoredPod[]; now: number; rebase: Rebase },
): Plan<Job> {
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
  const withCondition = (condition: Condition, more?: Status): Status => {
    const others = (status.conditions ?? []).filter(({ type }) => type !== condition.type);
    const times = { lastProbeTime: timestamp(now), lastTransitionTime: timestamp(now) };
    return { ...status, ...more, conditions: [...others, { ...condition, ...times }] };
  };

  // The outcome is stored before any Pod is stopped for it, and the Job ends only once all have stopped.
  const decided = findTrueCondition(job, 'FailureTarget', 'SuccessCriteriaMet');
  if (decided) {
    if (active.length > 0 || status.terminating || !counts.isSettled) {
      return { writes: [...counts.finalizerRemovals, ...active.map(deletePod)], status };
    }
    const { type, reason = '', message = '' } = decided;
    if (type === 'FailureTarget')
      return { status: withCondition({ ...decided, type: 'Failed' }), events: [warningEvent(reason, message)] };
    const completed = withCondition({ ...decided, type: 'Complete' }, { completionTime: timestamp(now) });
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
  const deadline = suspend
    ? Infinity
    : rebase(Date.parse(status.startTime ?? '')) + 1000 * Number(activeDeadlineSeconds);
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

function planTtl(job: Stored<Job>, endedAt: number, now: number): Plan<Job> {
  const time = endedAt + 1000 * (job.spec.ttlSecondsAfterFinished ?? Infinity);
  return now >= time
    ? { writes: [{ verb: 'delete', type: JOBS, object: job }], requiresLiveCheck: true }
    : { requeueAt: time };
}
