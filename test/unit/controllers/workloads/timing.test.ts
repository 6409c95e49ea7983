// Tests of the plan functions that depend on the clock.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { planCronJob } from '../../../../src/controllers/cronjob/controller.ts';
import { CronSchedule } from '../../../../src/controllers/cronjob/schedule.ts';
import { planReplicaSet } from '../../../../src/controllers/replicaset/controller.ts';
import { parseCron } from '../../../../src/kube/machinery/cron.ts';
import { workload } from '../../../support/workloads.ts';

const at = (time) => Date.parse(`2030-01-01T${time}Z`);
const stored = (name, more) => ({ name, uid: name, creationTimestamp: '2030-01-01T00:00:00Z', ...more });

describe('a schedule', () => {
  function nextTimes(schedule, zone, from, count) {
    const timetable = new CronSchedule(parseCron(schedule), zone);
    let time = Date.parse(from);
    return Array.from({ length: count }, () =>
      timetable.format((time = timetable.around(time, time).next)).replace(':00', ''),
    );
  }

  test.each([
    ['50/5 9 * * *', 'UTC', '2030-01-01', ['2030-01-01T09:50Z', '2030-01-01T09:55Z', '2030-01-02T09:50Z']],
    ['@monthly', 'Asia/Kathmandu', '2030-01-15', ['2030-02-01T00:00+05:45']],
    ['5 0 29 FEB ?', 'UTC', '2097-01-01', ['2104-02-29T00:05Z']],
    ['@every 1h30m', 'UTC', '2030-01-01T00:05Z', ['2030-01-01T01:35Z', '2030-01-01T03:05Z']],
    // If both the day of the month and the weekday are restricted, either may match. A step counts as a restriction.
    ['5 0 13 * fri', 'UTC', '2030-01-10', ['2030-01-11T00:05Z', '2030-01-13T00:05Z']],
    ['5 0 */20 * fri', 'UTC', '2030-01-17', ['2030-01-18T00:05Z', '2030-01-21T00:05Z']],
    // The clocks skip 02:30 on 31 March, and repeat it on 27 October.
    ['30 2 * * *', 'Europe/Berlin', '2030-03-30', ['2030-03-30T02:30+01:00', '2030-04-01T02:30+02:00']],
    ['30 2 * * *', 'Europe/Berlin', '2030-10-27', ['2030-10-27T02:30+02:00', '2030-10-27T02:30+01:00']],
  ])('%s in %s from %s', (schedule, zone, from, times) => {
    expect(nextTimes(schedule, zone, from, times.length)).toEqual(times);
  });

  test('is found the same forwards and backwards', () => {
    const field = (min, max) => fc.oneof(fc.constantFrom('*', '*/7'), fc.integer({ min, max }));
    const schedules = fc.tuple(field(0, 59), field(0, 23), field(1, 28), field(1, 12), field(0, 6));
    const zones = fc.constantFrom('UTC', 'America/Santiago', 'Australia/Lord_Howe', 'Asia/Kathmandu');
    const property = fc.property(schedules, zones, fc.nat(365 * 86_400), (fields, zone, seconds) => {
      const timetable = new CronSchedule(parseCron(fields.join(' ')), zone);
      const since = at('00:00') + 1000 * seconds;
      const { next } = timetable.around(since, since);
      expect(timetable.around(since, next - 1)).toEqual({ last: undefined, next });
      expect(timetable.around(since, next + 59_000).last).toBe(next);
    });
    fc.assert(property, { seed: 1, numRuns: 40 });
  });
});

describe('a CronJob', () => {
  const jobAt = (time, end) => ({
    metadata: stored(`tick-${at(time) / 60_000}`, {
      annotations: { 'batch.kubernetes.io/cronjob-scheduled-timestamp': `2030-01-01T${time}:00Z` },
    }),
    status: { conditions: end && [{ type: end, status: 'True' }] },
  });
  function plan(time, spec, jobs = [], status = {}) {
    const cronJob = {
      metadata: stored('tick'),
      spec: { schedule: '@hourly', timeZone: 'UTC', jobTemplate: {}, ...spec },
      status,
    };
    const { writes, events, requeueAt } = planCronJob(cronJob, { jobs, now: at(time) });
    const timeOf = ({ metadata }) => new Date(metadata.name.slice(5) * 60_000).toISOString().slice(11, 16);
    return {
      does: [...writes.map(({ verb, object }) => `${verb} ${timeOf(object)}`), ...events.map(({ reason }) => reason)],
      requeueAt,
    };
  }

  test('waits for its first time', () => expect(plan('00:59')).toEqual({ does: [], requeueAt: at('01:00') }));

  test('waits for the next time once it has started a Job', () => {
    expect(plan('05:00')).toEqual({ does: ['create 05:00'], requeueAt: at('06:00') });
  });

  test.each([
    ['makes up for only the last of the missed times', '05:10', {}, [], ['create 05:00']],
    ['starts within its deadline', '05:01', { startingDeadlineSeconds: 60 }, [], ['create 05:00']],
    ['misses a time past its deadline', '05:02', { startingDeadlineSeconds: 60 }, [], ['MissSchedule']],
    ['rests while suspended', '05:00', { suspend: true }, [], []],
    ['never repeats a run that its status has missed', '05:00', {}, [jobAt('05:00')], []],
    ['allows a second run', '05:00', { concurrencyPolicy: 'Allow' }, [jobAt('04:00')], ['create 05:00']],
    ['forbids a second run', '05:00', { concurrencyPolicy: 'Forbid' }, [jobAt('04:00')], ['JobAlreadyActive']],
    ['replaces a run', '05:00', { concurrencyPolicy: 'Replace' }, [jobAt('04:00')], ['delete 04:00']],
    ['says that a date never comes', '05:00', { schedule: '0 0 30 2 *' }, [], ['InvalidSchedule']],
  ])('%s', (_, time, spec, jobs, does) => expect(plan(time, spec, jobs).does).toEqual(does));

  test('keeps the latest Jobs of each outcome', () => {
    const jobs = [
      jobAt('01:00', 'Complete'),
      jobAt('02:00', 'Failed'),
      jobAt('03:00', 'Complete'),
      jobAt('04:00', 'Failed'),
    ];
    const limits = { successfulJobsHistoryLimit: 1, failedJobsHistoryLimit: 0 };
    const { does } = plan('04:30', limits, jobs, { lastScheduleTime: '2030-01-01T04:00:00Z' });
    expect(does).toEqual(['delete 01:00', 'delete 04:00', 'delete 02:00']);
  });
});

describe('a ReplicaSet', () => {
  const plan = (time, spec, pods) =>
    planReplicaSet(
      { ...workload('ReplicaSet', 'web', spec), metadata: stored('web') },
      { pods, rebase: (time) => time, now: at(time) },
    );
  const ready = (name, time, metadata) => ({
    metadata: stored(name, metadata),
    status: {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: `2030-01-01T${time}Z` }],
    },
  });

  test('counts a Pod as available only after minReadySeconds', () => {
    const after = (time) => plan(time, { minReadySeconds: 30 }, [ready('a', '00:01:00')]);
    expect(after('00:01:29')).toMatchObject({ status: { availableReplicas: undefined }, requeueAt: at('00:01:30') });
    expect(after('00:01:30').status.availableReplicas).toBe(1);
  });

  test('deletes the unready Pods first, then those with a low deletion cost, then the newest', () => {
    const cheap = { annotations: { 'controller.kubernetes.io/pod-deletion-cost': '-5' } };
    const pods = [
      ready('old', '00:01:00'),
      ready('new', '00:02:00'),
      ready('cheap', '00:00:00', cheap),
      { metadata: stored('unready') },
    ];
    expect(plan('00:05', { replicas: 1 }, pods).writes.map(({ object }) => object.metadata.name)).toEqual([
      'unready',
      'cheap',
      'new',
    ]);
  });

  test('slows down, and keeps only a few Pods, when each is rejected at once', () => {
    const pods = [1, 2, 3, 4, 5, 6].map((number) => ({
      metadata: stored(`pod-${number}`),
      status: { phase: 'Failed' },
    }));
    const verbsAt = (time) => plan(time, {}, pods).writes.map(({ verb }) => verb);
    expect([verbsAt('00:00:09'), verbsAt('00:00:10')]).toEqual([['delete'], ['delete', 'create']]);
  });
});
