import { expect, test } from 'vitest';
import { planSchedule } from '../../../../src/addons/backup/schedule/plan.ts';

const at = (time) => Date.parse(`2027-${time}Z`);
const schedule = (spec, status) => ({
  metadata: { creationTimestamp: '2027-01-01T12:00:00Z', generation: 1 },
  spec: { schedule: '0 3 * * *', timeZone: 'Europe/Berlin', ...spec },
  status,
});
const BACKUP = { name: 'b', time: '2027-01-02T02:00:00Z' };
const SUCCESS = { warnings: [], result: { name: 'b', deleted: ['a'], backups: [BACKUP] } };
const FAILURE = { warnings: [], result: { reason: 'NoSpace', message: 'full' } };

/** Follows the plans from one time to another, with runs that end at once. Returns when they began. */
function follow(object, from, until, outcome = SUCCESS) {
  const runs = [];
  for (let now = at(from); now <= at(until);) {
    let plan = planSchedule(object, { now });
    if (plan.start) {
      runs.push(new Date(now).toISOString().slice(5, 19));
      plan = planSchedule({ ...object, status: plan.status }, { now, run: { cause: plan.start, outcome } });
    }
    object.status = plan.status;
    now = plan.requeueAt;
  }
  return runs;
}

test('runs at the times of its zone, and not when it is created', () => {
  const object = schedule();
  expect(follow(object, '01-01T12:00:00', '01-03T12:00:00')).toEqual(['01-02T02:00:00', '01-03T02:00:00']);
  expect(object.status).toMatchObject({ nextScheduleTime: '2027-01-04T02:00:00Z', backups: [BACKUP], backupCount: 1 });
});

test('makes up for many missed times with one run', () => {
  expect(follow(schedule(), '02-01T12:00:00', '02-02T12:00:00')).toEqual(['02-01T12:00:00', '02-02T02:00:00']);
});

test('starts no run beside another, and repeats one that a restart has cut short', () => {
  const { status, start } = planSchedule(schedule(), { now: at('01-02T02:00:00') });
  const now = at('01-05T00:00:00');
  expect(planSchedule(schedule({ trigger: 'x' }, status), { now, run: { cause: start } }).start).toBeUndefined();
  expect(planSchedule(schedule({}, status), { now: at('01-02T02:01:00') }).start).toEqual(start);
});

test('retries three times, then waits for the schedule, and keeps listing what it has', () => {
  const object = schedule({}, { backups: [BACKUP] });
  const retries = ['01-02T02:00:30', '01-02T02:02:30', '01-02T02:12:30'];
  const runs = follow(object, '01-02T00:00:00', '01-03T12:00:00', FAILURE);
  expect(runs).toEqual(['01-02T02:00:00', ...retries, '01-03T02:00:00']);
  expect(object.status).toMatchObject({ consecutiveFailures: 5, backups: [BACKUP] });
  expect(object.status.conditions[0]).toMatchObject({ status: 'False', reason: 'NoSpace', message: 'full' });
  follow(object, '01-03T12:00:00', '01-04T12:00:00');
  expect(object.status).toMatchObject({ consecutiveFailures: 0, lastSuccessfulTime: '2027-01-04T02:00:00Z' });
});

test('runs once for each trigger while it is suspended', () => {
  const object = schedule({ suspend: true, trigger: 'a' });
  expect(follow(object, '01-05T00:00:00', '01-09T00:00:00', FAILURE)).toEqual(['01-05T00:00:00']);
  object.spec.trigger = 'b';
  expect(follow(object, '01-09T00:00:00', '01-19T00:00:00')).toEqual(['01-09T00:00:00']);
  expect(object.status.nextScheduleTime).toBeUndefined();
});

test('goes on after a clock that was far ahead is corrected, and repeats no run after a slip', () => {
  const object = schedule();
  follow(object, '12-01T12:00:00', '12-01T12:00:00');
  expect(follow(object, '01-02T12:00:00', '01-03T12:00:00')).toEqual(['01-03T02:00:00']);
  expect(follow(object, '01-03T01:59:00', '01-03T12:00:00')).toEqual([]);
});
