import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { runProbeWorker } from '../../../../src/node/kubelet/prober/manager.ts';

// Time passes only by sleeping.
vi.mock('node:timers/promises', () => ({
  setTimeout: async (ms, value, { signal }) => {
    signal.throwIfAborted();
    vi.setSystemTime(Date.now() + ms);
    return value;
  },
}));
vi.mock('../../../../src/base/host/clock.ts', () => ({ monotonicNow: () => Date.now() }));
beforeEach(() => vi.useFakeTimers({ toFake: ['Date'], now: 0 }));
afterEach(() => vi.useRealTimers());

/** The seconds at which probes are made and results are reported, up to `end`. */
async function timeline(probe, { isEager, resultAt, end }) {
  const controller = new AbortController();
  const seen = { probes: [], transitions: [] };
  const attempt = async () => {
    const second = Date.now() / 1000;
    if (second > end) controller.abort();
    else seen.probes.push(second);
    return resultAt(second);
  };
  for await (const isHealthy of runProbeWorker({ probe, startedAt: 0, isEager, attempt, signal: controller.signal })) {
    seen.transitions.push([Date.now() / 1000, isHealthy]);
  }
  return seen;
}

test('liveness begins after a period or the initial delay, and fails at its threshold', async () => {
  const failing = { isEager: false, resultAt: () => false, end: 45 };
  expect(await timeline({ initialDelaySeconds: 25 }, failing)).toEqual({
    probes: [25, 35, 45],
    transitions: [[45, false]],
  });
  vi.setSystemTime(0);
  expect((await timeline({ failureThreshold: 1 }, failing)).transitions[0]).toEqual([10, false]);
});

test('an early success is taken within a second, and an early failure does not count', async () => {
  const starting = { isEager: true, resultAt: (second) => second > 2, end: 15 };
  expect(await timeline({ failureThreshold: 1 }, starting)).toEqual({
    probes: [0, 0.1, 0.3, 0.7, 1.5, 2.5, 12.5],
    transitions: [
      [2.5, true],
      [12.5, true],
    ],
  });
});

test('a startup probe gives a container its full time', async () => {
  const { transitions } = await timeline({}, { isEager: true, resultAt: () => false, end: 30 });
  expect(transitions).toEqual([[30, false]]);
});

test('a success resets the count, and an unknown result is ignored', async () => {
  const results = [false, true, false, undefined, false];
  const probe = { periodSeconds: 1, failureThreshold: 2 };
  const { transitions } = await timeline(probe, { isEager: false, resultAt: (second) => results[second - 1], end: 5 });
  expect(transitions).toEqual([
    [2, true],
    [5, false],
  ]);
});
