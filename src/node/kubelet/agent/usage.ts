import { cpus, freemem, totalmem } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../../../base/errors.ts';
import { clockStep, monotonicNow } from '../../../base/host/clock.ts';
import type { ResourceUsage, UsageSample } from '../../../client/pod-access.ts';
import type { Runtime, Usage } from '../../../runtime/runtime.ts';

const WINDOW_MS = 1000;

/** Measures twice, a second apart, as the kernel counts only the CPU time used so far. */
export async function sampleUsage(runtime: Runtime, nodeName: string): Promise<UsageSample> {
  const running = runtime.listContainers().filter(({ state }) => state === 'running');
  const uids = new Map(runtime.listSandboxes().map(({ id, config }) => [id, config.uid]));
  const measure = async (): Promise<{ time: number; busyMs: number; usages: (Usage | undefined)[] }> => {
    const stats = await Promise.all(running.map(({ id }) => runtime.containerStats(id).catch(ignoring('not-found'))));
    const busyMs = cpus().reduce((total, { times }) => total + times.user + times.nice + times.sys + times.irq, 0);
    const usages = stats.map((each) => each?.usage && { ...each.usage, time: each.usage.time - clockStep() });
    return { time: monotonicNow(), busyMs, usages };
  };
  const first = await measure();
  await sleep(WINDOW_MS);
  const second = await measure();

  const pods = new Map<string, (ResourceUsage & { name: string })[]>();
  for (const [index, { sandboxId, config }] of running.entries()) {
    const [before, after, uid] = [first.usages[index], second.usages[index], uids.get(sandboxId)];
    if (!before || !after || !uid) continue;
    const cpuCores = (after.cpuNanoseconds - before.cpuNanoseconds) / 1e6 / Math.max(after.time - before.time, 1);
    pods.set(uid, [
      ...(pods.get(uid) ?? []),
      { name: config.name, cpuCores, memoryBytes: after.memory.workingSetBytes },
    ]);
  }
  const windowMs = second.time - first.time;
  return {
    time: Date.now(),
    windowMs,
    node: { name: nodeName, cpuCores: (second.busyMs - first.busyMs) / windowMs, memoryBytes: totalmem() - freemem() },
    pods: [...pods].map(([uid, containers]) => ({ uid, containers })),
  };
}
