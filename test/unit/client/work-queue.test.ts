import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WorkQueue } from '../../../src/client/controller/work-queue.ts';

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

/** `runs` has the time at which each run began. */
function queueOf(work) {
  const [runs, errors] = [[], []];
  const reconcile = async () => work(runs.push(Date.now()));
  return { queue: new WorkQueue(reconcile, { onError: (error) => errors.push(error) }), runs, errors };
}

test('changes during a run share one further run, which starts only after it', async () => {
  const { queue, runs } = queueOf(() => new Promise((resolve) => setTimeout(resolve, 100)));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(10);
  for (let count = 0; count < 5; count++) queue.add('a');
  await vi.advanceTimersByTimeAsync(1000);
  expect(runs).toHaveLength(2);
  expect(runs[1]).toBeGreaterThanOrEqual(100);
});

test('the back-off after a failure doubles, and a success ends the retries', async () => {
  const { queue, runs, errors } = queueOf((run) => (run < 4 ? Promise.reject(new Error('no')) : undefined));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(600_000);
  expect(runs.slice(1).map((time, at) => Math.round((time - runs[at]) / 10))).toEqual([5, 10, 20]);
  expect(errors).toHaveLength(3);
});

test('a distant requeue comes on time, even if the clock is set meanwhile', async () => {
  const year = 365 * 86_400_000;
  const { queue, runs } = queueOf((run) => (run === 1 ? { requeueAfterMs: year } : undefined));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(3_600_000);
  expect(runs).toHaveLength(1);
  vi.setSystemTime(year);
  await vi.advanceTimersByTimeAsync(31_000);
  expect(runs).toHaveLength(2);
});

test('a retry comes on time, even if the clock is set back meanwhile', async () => {
  const { queue, runs } = queueOf((run) => (run === 1 ? Promise.reject(new Error('no')) : undefined));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(10);
  vi.setSystemTime(-3_600_000);
  await vi.advanceTimersByTimeAsync(50);
  expect(runs).toHaveLength(2);
});

test('closing waits for the run in progress, and starts no other', async () => {
  let isOver = false;
  const { queue, runs } = queueOf(() => new Promise((resolve) => setTimeout(() => resolve((isOver = true)), 100)));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(10);
  queue.add('a');
  const closed = queue.close().then(() => isOver);
  await vi.advanceTimersByTimeAsync(1000);
  expect([await closed, runs.length]).toEqual([true, 1]);
});

test('addAndWait waits for a run that begins after the call, and idle for every run', async () => {
  const { queue } = queueOf(() => new Promise((resolve) => setTimeout(resolve, 100)));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(10);
  const hundreds = () => Math.floor(Date.now() / 100);
  const waited = queue.addAndWait('a').then(hundreds);
  const idle = queue.idle().then(hundreds);
  await vi.advanceTimersByTimeAsync(140);
  queue.add('a');
  await vi.advanceTimersByTimeAsync(1000);
  expect([await waited, await idle]).toEqual([2, 3]);
});

test('closing releases a caller whose key will never run', async () => {
  const { queue, runs } = queueOf(() => {});
  const waited = queue.addAndWait('a');
  await queue.close();
  await vi.advanceTimersByTimeAsync(10);
  await waited;
  expect(runs).toEqual([]);
});

test('runs that hang give up their workers, but a key still runs only once at a time', async () => {
  const { queue, runs } = queueOf(() => new Promise(() => {}));
  for (const key of 'abcdefghi') queue.add(key);
  await vi.advanceTimersByTimeAsync(500);
  expect(runs).toHaveLength(8);
  queue.add('a');
  await vi.advanceTimersByTimeAsync(60_000);
  expect(runs).toHaveLength(9);
});
