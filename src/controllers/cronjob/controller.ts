import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { normalEvent, type Plan, warningEvent, type Write } from '../../client/controller/plan.ts';
import type { EventInfo } from '../../client/events.ts';
import { parseCron } from '../../kube/machinery/cron.ts';
import { CRON_JOBS, type CronJob, findFinishedCondition, type Job, JOBS } from '../../kube/types/batch.ts';
import { isDeleted, newControllerRef, oldestFirst, type Part, type Stored, timestamp } from '../../kube/types/meta.ts';
import { CronSchedule } from './schedule.ts';

const SCHEDULED_AT = 'batch.kubernetes.io/cronjob-scheduled-timestamp';

/** Creates a Job whenever a CronJob's schedule is due, and deletes the Jobs beyond its history limits. */
export async function startCronJobController(manager: Manager): Promise<void> {
  const jobs = await manager.informer(JOBS);
  const controller = await startPlanController(manager, {
    name: 'cronjob-controller',
    type: CRON_JOBS,
    plan: (cronJob, { now }) => planCronJob(cronJob, { jobs: jobs.controlledBy(cronJob), now }),
  });
  controller.owns(jobs);
}

type Jobs = readonly Stored<Job>[];

/** Undefined for a Job that was created by hand, as with `kubectl create job --from`. */
const scheduledAt = ({ metadata }: Stored<Job>): string | undefined => metadata.annotations?.[SCHEDULED_AT];

/** Starts a Job for the latest due time that has none. Earlier missed times are skipped, as upstream. */
export function planCronJob(cronJob: Stored<CronJob>, view: { jobs: Jobs; now: number }): Plan<CronJob> {
  const { now } = view;
  const { metadata, spec } = cronJob;
  const jobs = view.jobs.toSorted(oldestFirst);
  const running = jobs.filter((job) => !findFinishedCondition(job) && scheduledAt(job));
  const status = calculateStatus(cronJob, jobs, running);
  const events = finishedJobEvents(cronJob, jobs);
  // A Job is deleted only once the status records its run. Otherwise that run would be started again.
  const isRecorded = status.lastScheduleTime === cronJob.status?.lastScheduleTime && events.length === 0;
  const idle = { writes: isRecorded && !isDeleted(cronJob) ? cleanupFinishedJobs(cronJob, jobs) : [], status, events };
  if (isDeleted(cronJob) || spec.suspend) return idle;

  const withEvent = (event: EventInfo): Plan<CronJob> => ({ ...idle, events: [...events, event] });
  const schedule = parseCron(spec.schedule);
  if (typeof schedule === 'string') {
    return withEvent(warningEvent('UnparseableSchedule', `unparseable schedule: "${spec.schedule}" : ${schedule}`));
  }
  const cronSchedule = new CronSchedule(schedule, spec.timeZone);
  const since = Date.parse(status.lastScheduleTime ?? metadata.creationTimestamp);
  const { last, next: requeueAt } = cronSchedule.around(since, now);
  if (last === undefined) {
    if (requeueAt) return { ...idle, requeueAt };
    return withEvent(warningEvent('InvalidSchedule', `"${spec.schedule}" is never due`));
  }
  if (Math.floor((now - last) / 1000) > (spec.startingDeadlineSeconds ?? Infinity)) {
    const when = new Date(last).toUTCString().replace('GMT', '+0000');
    return { ...withEvent(warningEvent('MissSchedule', `Missed scheduled time to start a job: ${when}`)), requeueAt };
  }

  // The name contains the scheduled minute, so the API refuses a second Job for the same minute.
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
  return { ...started, writes: [createJob(cronJob, name, cronSchedule.format(last))] };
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

/** The Events for the Jobs that the stored status lists as active, and that have finished or disappeared. */
function finishedJobEvents({ status }: CronJob, jobs: Jobs): EventInfo[] {
  return (status?.active ?? []).flatMap(({ name, uid }) => {
    const job = jobs.find(({ metadata }) => metadata.uid === uid);
    if (!job) return [normalEvent('MissingJob', `Active job went missing: ${name}`)];
    const end = findFinishedCondition(job);
    return end ? [normalEvent('SawCompletedJob', `Saw completed job: ${name}, condition: ${end.type}`)] : [];
  });
}

function cleanupFinishedJobs({ spec }: CronJob, jobs: Jobs): Write[] {
  const beyondLimit = (type: string, limit = Infinity): Stored<Job>[] =>
    jobs
      .filter((job) => findFinishedCondition(job)?.type === type && !isDeleted(job))
      .reverse()
      .slice(limit);
  const expired = [
    ...beyondLimit('Complete', spec.successfulJobsHistoryLimit),
    ...beyondLimit('Failed', spec.failedJobsHistoryLimit),
  ];
  return expired.map(deleteJob);
}

function createJob(cronJob: Stored<CronJob>, name: string, time: string): Write {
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
