import { normalEvent, type Plan, warningEvent, type Write } from '../../client/controller/plan.ts';
import type { EventInfo } from '../../client/events.ts';
import { parseCron } from '../../kube/machinery/cron.ts';
import { type CronJob, findFinishedCondition, type Job, JOBS } from '../../kube/types/batch.ts';
import { type Part, timestamp } from '../../kube/types/meta.ts';
import { isDeleted, newControllerRef, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import { CronSchedule } from './schedule.ts';

type Jobs = readonly Stored<Job>[];

const SCHEDULED_AT = 'batch.kubernetes.io/cronjob-scheduled-timestamp';

/** None for a Job that was made by hand from the CronJob. */
const scheduledAt = ({ metadata }: Stored<Job>): string | undefined => metadata.annotations?.[SCHEDULED_AT];

export function planCronJob(cronJob: Stored<CronJob>, view: { jobs: Jobs; now: number }): Plan<CronJob> {
  const { now } = view;
  const { metadata, spec } = cronJob;
  const jobs = view.jobs.toSorted(oldestFirst);
  const running = jobs.filter((job) => !findFinishedCondition(job) && scheduledAt(job));
  const status = calculateStatus(cronJob, jobs, running);
  const events = finishedJobEvents(cronJob, jobs);
  // A Job is pruned only once the status knows of its run, or the run would be made again.
  const isRecorded = status.lastScheduleTime === cronJob.status?.lastScheduleTime && events.length === 0;
  const idle = { writes: isRecorded && !isDeleted(cronJob) ? cleanupFinishedJobs(cronJob, jobs) : [], status, events };
  if (isDeleted(cronJob) || spec.suspend) return idle;

  const withEvent = (event: EventInfo): Plan<CronJob> => ({ ...idle, events: [...events, event] });
  const schedule = parseCron(spec.schedule);
  if (typeof schedule === 'string') {
    return withEvent(warningEvent('UnparseableSchedule', `unparseable schedule: "${spec.schedule}" : ${schedule}`));
  }
  const cronSchedule = new CronSchedule(schedule, spec.timeZone);
  const { last, next: requeueAt } = cronSchedule.around(
    Date.parse(status.lastScheduleTime ?? metadata.creationTimestamp),
    now,
  );
  if (last === undefined) {
    return requeueAt
      ? { ...idle, requeueAt }
      : withEvent(warningEvent('InvalidSchedule', `"${spec.schedule}" is never due`));
  }
  if (Math.floor((now - last) / 1000) > (spec.startingDeadlineSeconds ?? Infinity)) {
    const when = new Date(last).toUTCString().replace('GMT', '+0000');
    return { ...withEvent(warningEvent('MissSchedule', `Missed scheduled time to start a job: ${when}`)), requeueAt };
  }

  // The name says which minute a Job is for, so no minute gets two.
  const name = `${metadata.name}-${Math.floor(last / 60_000)}`;
  const started = { ...idle, status: { ...status, lastScheduleTime: timestamp(last) }, requeueAt };
  if (jobs.some((job) => job.metadata.name === name)) return started;
  if (running.length > 0 && spec.concurrencyPolicy === 'Forbid') {
    const message = 'Not starting job because prior execution is running and concurrency policy is Forbid';
    return { ...withEvent(normalEvent('JobAlreadyActive', message)), requeueAt };
  }
  const replaced = spec.concurrencyPolicy === 'Replace' ? running.filter((job) => !isDeleted(job)) : [];
  if (replaced.length > 0) {
    return { writes: replaced.map(deleteJob), status: { ...status, active: undefined }, events, requeueAt };
  }
  return { ...started, writes: [createJob(cronJob, { name, time: cronSchedule.format(last) })] };
}

function calculateStatus({ status: before = {} }: CronJob, jobs: Jobs, running: Jobs): Part<CronJob, 'status'> {
  const latest = (times: (string | undefined)[]): string | undefined => {
    const time = times.reduce((last, each) => Math.max(last, Date.parse(each ?? '') || 0), 0);
    return time ? timestamp(time) : undefined;
  };
  const active = running.map(({ apiVersion, kind, metadata: { name, namespace, uid } }) => {
    return { apiVersion, kind, name, namespace, uid };
  });
  return {
    active: active.length > 0 ? active : undefined,
    lastScheduleTime: latest([before.lastScheduleTime, ...jobs.map(scheduledAt)]),
    lastSuccessfulTime: latest([before.lastSuccessfulTime, ...jobs.map(({ status }) => status?.completionTime)]),
  };
}

/** What has become of the Jobs that were active. */
function finishedJobEvents({ status }: CronJob, jobs: Jobs): EventInfo[] {
  return (status?.active ?? []).flatMap(({ name, uid }) => {
    const job = jobs.find(({ metadata }) => metadata.uid === uid);
    if (!job) return [normalEvent('MissingJob', `Active job went missing: ${name}`)];
    const end = findFinishedCondition(job);
    return end ? [normalEvent('SawCompletedJob', `Saw completed job: ${name}, condition: ${end.type}`)] : [];
  });
}

function cleanupFinishedJobs({ spec }: CronJob, jobs: Jobs): Write[] {
  const beyond = (type: string, limit = Infinity): Stored<Job>[] =>
    jobs
      .filter((job) => findFinishedCondition(job)?.type === type && !isDeleted(job))
      .reverse()
      .slice(limit);
  return [...beyond('Complete', spec.successfulJobsHistoryLimit), ...beyond('Failed', spec.failedJobsHistoryLimit)].map(
    deleteJob,
  );
}

function createJob(cronJob: Stored<CronJob>, { name, time }: { name: string; time: string }): Write {
  const { metadata: { labels, annotations } = {}, spec } = cronJob.spec.jobTemplate;
  const metadata = {
    name,
    namespace: cronJob.metadata.namespace,
    labels,
    annotations: { ...annotations, [SCHEDULED_AT]: time },
    ownerReferences: [newControllerRef(cronJob)],
  };
  const object = { metadata, spec };
  return {
    verb: 'create',
    type: JOBS,
    object,
    successEvent: () => normalEvent('SuccessfulCreate', `Created job ${name}`),
    failureEvent: (message) => warningEvent('FailedCreate', `Error creating job: ${message}`),
  };
}

function deleteJob(object: Stored<Job>): Write {
  return {
    verb: 'delete',
    type: JOBS,
    object,
    successEvent: (name) => normalEvent('SuccessfulDelete', `Deleted job ${name}`),
    failureEvent: (message) => warningEvent('FailedDelete', `Deleted job: ${message}`),
  };
}
