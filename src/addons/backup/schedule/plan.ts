// Decides when a schedule runs, and what its status says.
import { normalEvent, warningEvent } from '../../../client/controller/plan.ts';
import type { EventInfo } from '../../../client/events.ts';
import { CronSchedule } from '../../../controllers/cronjob/schedule.ts';
import { setConditions } from '../../../kube/machinery/conditions.ts';
import { parseCron, type Schedule } from '../../../kube/machinery/cron.ts';
import { timestamp } from '../../../kube/types/meta.ts';
import { MAX_LISTED } from './schema.ts';
import type { Backup, ScheduleStatus, StoredSchedule } from './types.ts';

/** What a run answers. The status gets this only when the run ends, so one that the daemon's end cuts short is due again. */
export type Cause = Pick<ScheduleStatus, 'lastScheduleTime' | 'lastTrigger'>;

export interface Success {
  readonly name: string;
  /** The names of the expired backups that the run has deleted. */
  readonly deleted: readonly string[];
  /** All that the schedule now has, newest first. */
  readonly backups: readonly Backup[];
}

export interface Outcome {
  readonly result: Success | { readonly reason: 'Failed' | 'NoSpace'; readonly message: string };
  readonly warnings: readonly string[];
}

export interface Run {
  readonly cause: Cause;
  /** Undefined until the run has ended. */
  readonly outcome?: Outcome;
}

interface View {
  readonly now: number;
  /** The run that the status doesn't yet record as ended. */
  readonly run?: Run;
  /** The backups that exist, if they have just been listed. */
  readonly backups?: readonly Backup[];
}

export interface SchedulePlan {
  readonly status: ScheduleStatus;
  readonly events: readonly EventInfo[];
  /** Set if a run is to start. */
  readonly start?: Cause;
  readonly requeueAt?: number;
}

/** After these, only the schedule starts runs until one succeeds, because each attempt may freeze Pods. */
const RETRY_DELAYS_MS = [30_000, 120_000, 600_000];
/** A clock that is set back by less than this just waits, and repeats no run. */
const MAX_CLOCK_SLIP_MS = 300_000;
const MAX_MESSAGE_LENGTH = 1024;

export function planSchedule(schedule: StoredSchedule, { now, run, backups }: View): SchedulePlan {
  const { metadata, spec } = schedule;
  let status: ScheduleStatus = { ...schedule.status, ...(backups && listing(backups)) };
  if (run?.outcome) status = withOutcome({ ...status, ...run.cause }, run.outcome, now);
  // A time that a wrong clock has left in the future would stop the schedule until then.
  if (Date.parse(status.lastScheduleTime ?? metadata.creationTimestamp) > now + MAX_CLOCK_SLIP_MS)
    status.lastScheduleTime = timestamp(now);

  const cron = new CronSchedule(parseCron(spec.schedule) as Schedule, spec.timeZone);
  const since = Date.parse(status.lastScheduleTime ?? metadata.creationTimestamp);
  const { last, next = Infinity } = spec.suspend ? {} : cron.around(since, now);
  const retryAt = spec.suspend ? Infinity : retryTime(status, now);
  const isTriggered = spec.trigger !== undefined && spec.trigger !== status.lastTrigger;
  const isDue = last !== undefined || isTriggered || retryAt <= now;
  const cause = { ...(last !== undefined && { lastScheduleTime: timestamp(last) }), lastTrigger: spec.trigger };
  const start = isDue && !run ? cause : undefined;

  const isRunning = run ? !run.outcome : isDue;
  const nextAt = Math.min(next, retryAt > now ? retryAt : Infinity);
  const conditions = [
    ...(status.conditions?.some(({ type }) => type === 'Succeeded') ? [] : [NOT_RUN_YET]),
    { type: 'Running', ...(isRunning ? RUNNING : { status: 'False', reason: spec.suspend ? 'Suspended' : 'Idle' }) },
  ];
  return {
    status: {
      ...status,
      observedGeneration: metadata.generation,
      nextScheduleTime: nextAt < Infinity ? timestamp(nextAt) : undefined,
      conditions: setConditions(status.conditions, conditions, now),
    },
    events: run?.outcome ? eventsOf(run.outcome) : [],
    start,
    requeueAt: isRunning ? undefined : isDue ? now : nextAt,
  };
}

const NOT_RUN_YET = { type: 'Succeeded', status: 'Unknown', reason: 'Pending', message: 'no run has finished yet' };
const RUNNING = { status: 'True', reason: 'Running' };

function listing(backups: readonly Backup[]): ScheduleStatus {
  return { backupCount: backups.length, backups: backups.slice(0, MAX_LISTED) };
}

function retryTime({ consecutiveFailures = 0, lastFailureTime }: ScheduleStatus, now: number): number {
  const delay = RETRY_DELAYS_MS[consecutiveFailures - 1];
  if (delay === undefined || !lastFailureTime) return Infinity;
  const failedAt = Date.parse(lastFailureTime);
  return failedAt > now + MAX_CLOCK_SLIP_MS ? now : failedAt + delay;
}

function withOutcome(status: ScheduleStatus, { result }: Outcome, now: number): ScheduleStatus {
  const succeeded = (condition: { status: string; reason: string; message: string }): ScheduleStatus['conditions'] =>
    setConditions(status.conditions, [{ type: 'Succeeded', ...condition }], now);
  if ('reason' in result) {
    const message = result.message.slice(0, MAX_MESSAGE_LENGTH);
    return {
      ...status,
      lastFailureTime: timestamp(now),
      consecutiveFailures: (status.consecutiveFailures ?? 0) + 1,
      conditions: succeeded({ status: 'False', reason: result.reason, message }),
    };
  }
  return {
    ...status,
    ...listing(result.backups),
    lastSuccessfulTime: timestamp(now),
    consecutiveFailures: 0,
    conditions: succeeded({ status: 'True', reason: 'Completed', message: `created ${result.name}` }),
  };
}

function eventsOf({ result, warnings }: Outcome): EventInfo[] {
  const events = warnings.map((message) => warningEvent('BackupWarning', message));
  if ('reason' in result) return [...events, warningEvent('BackupFailed', result.message)];
  const expired = result.deleted.map((name) => normalEvent('BackupExpired', `Deleted ${name}`));
  return [...events, normalEvent('BackupCompleted', `Created ${result.name}`), ...expired];
}
