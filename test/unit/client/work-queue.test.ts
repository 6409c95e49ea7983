import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WorkQueue } from '../../../src/client/controller/work-queue.ts';

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

/** `turns` has the time at which each turn began. */
function queueOf(work) {
  const [turns, errors] = [[], []];
  const reconcile = async () => work(turns.push(Date.now()));
  return { queue: new WorkQueue(reconcile, { onError: (error) => errors.push(error) }), turns, errors };
}

test('changes during a turn share one further turn, which starts only after it', async () => {
  const { queue, turns } = queueOf(() => new Promise((resolve) => setTimeout(resolve, 100)));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(10);
  for (let count = 0; count < 5; count++) queue.add('a');
  await vi.advanceTimersByTimeAsync(1000);
  expect(turns).toHaveLength(2);
  expect(turns[1]).toBeGreaterThanOrEqual(100);
});

test('the pause after a failure doubles, and a success ends the retries', async () => {
  const { queue, turns, errors } = queueOf((turn) => (turn < 4 ? Promise.reject(new Error('no')) : undefined));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(600_000);
  expect(turns.slice(1).map((time, at) => Math.round((time - turns[at]) / 10))).toEqual([5, 10, 20]);
  expect(errors).toHaveLength(3);
});

test('a distant time is kept to, even if the clock is set meanwhile', async () => {
  const year = 365 * 86_400_000;
  const { queue, turns } = queueOf((turn) => (turn === 1 ? { requeueAfterMs: year } : undefined));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(3_600_000);
  expect(turns).toHaveLength(1);
  vi.setSystemTime(year);
  await vi.advanceTimersByTimeAsync(31_000);
  expect(turns).toHaveLength(2);
});

test('a retry comes on time, even if the clock is set back meanwhile', async () => {
  const { queue, turns } = queueOf((turn) => (turn === 1 ? Promise.reject(new Error('no')) : undefined));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(10);
  vi.setSystemTime(-3_600_000);
  await vi.advanceTimersByTimeAsync(50);
  expect(turns).toHaveLength(2);
});

test('closing waits for the turn under way, and starts no other', async () => {
  let isOver = false;
  const { queue, turns } = queueOf(() => new Promise((resolve) => setTimeout(() => resolve((isOver = true)), 100)));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(10);
  queue.add('a');
  const closed = queue.close().then(() => isOver);
  await vi.advanceTimersByTimeAsync(1000);
  expect([await closed, turns.length]).toEqual([true, 1]);
});
