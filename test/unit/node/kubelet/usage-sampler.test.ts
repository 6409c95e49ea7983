import { expect, test, vi } from 'vitest';
import { UsageSampler } from '../../../../src/node/kubelet/stats/usage-sampler.ts';

const clock = vi.hoisted(() => ({ now: 0 }));
vi.mock('node:timers/promises', () => ({ setTimeout: async (ms) => void (clock.now += ms) }));
vi.mock('../../../../src/base/host/clock.ts', () => ({ monotonicNow: () => clock.now, clockStep: () => 0 }));

test("a sample covers the time since a recent one, so that it can't miss a burst", async () => {
  const cpuSeconds = { old: 0 };
  const sampler = new UsageSampler({
    listContainers: () =>
      Object.keys(cpuSeconds).map((id) => ({ id, sandboxId: 's', state: 'running', config: { name: id } })),
    listSandboxes: () => [{ id: 's', config: { uid: 'pod' } }],
    containerStats: async (id) => ({ usage: { time: clock.now, cpuNanoseconds: 1e9 * cpuSeconds[id], memory: {} } }),
  });
  const sampleAt = async (seconds, used) => {
    clock.now = 1000 * seconds;
    Object.assign(cpuSeconds, used);
    const { windowMs, pods } = await sampler.sample();
    return {
      waitedMs: clock.now - 1000 * seconds,
      windowMs,
      cores: pods[0].containers.map(({ cpuCores }) => cpuCores),
    };
  };
  expect(await sampleAt(0)).toEqual({ waitedMs: 1000, windowMs: 1000, cores: [0] });
  expect(await sampleAt(15, { old: 3 })).toEqual({ waitedMs: 0, windowMs: 15_000, cores: [0.2] });
  expect(await sampleAt(30, { old: 11, new: 5 })).toEqual({ waitedMs: 1000, windowMs: 16_000, cores: [0.5, 0] });
  expect(await sampleAt(90, { old: 50 })).toEqual({ waitedMs: 1000, windowMs: 1000, cores: [0, 0] });
});
