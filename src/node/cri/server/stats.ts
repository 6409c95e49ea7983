// CRI's stats RPCs.
import { create } from '@bufbuild/protobuf';

import { ignoring } from '../../../base/errors.ts';
import { clockStep } from '../../../base/host/clock.ts';
import type { DiskUsage } from '../../../runtime/images.ts';
import type { Container, InterfaceStats, Sandbox, Usage } from '../../../runtime/runtime.ts';
import * as api from '../api/api.gen.ts';
import { containerAttributes, sandboxAttributes } from '../convert/status.ts';
import { toUInt64Value, toNanoseconds } from '../convert/values.ts';
import { requireContainerId } from './containers.ts';
import { filterContainers, filterSandboxes } from './filters.ts';
import { requireSandboxId } from './sandboxes.ts';
import type { Backend, HandlersFor } from './service.ts';

type StatsHandlers = HandlersFor<'containerStats' | 'listContainerStats' | 'podSandboxStats' | 'listPodSandboxStats'>;

export function statsHandlers({ runtime }: Backend): StatsHandlers {
  const rates = new CpuUsageTracker();

  function toCriCpuUsage(id: string, since: number, usage: Usage): api.CpuUsage {
    return create(api.CpuUsageSchema, {
      timestamp: toNanoseconds(usage.time),
      usageCoreNanoSeconds: toUInt64Value(usage.cpuNanoseconds),
      usageNanoCores: toUInt64Value(rates.nanoCores(id, since, usage)),
    });
  }

  async function readContainer(container: Container): Promise<api.ContainerStats> {
    const { usage, writableLayer } = await runtime().containerStats(container.id);
    return create(api.ContainerStatsSchema, {
      attributes: containerAttributes(container),
      cpu: usage && toCriCpuUsage(container.id, container.startedAt ?? container.createdAt, usage),
      memory: usage && toCriMemoryUsage(usage),
      swap: usage && { timestamp: toNanoseconds(usage.time), swapUsageBytes: toUInt64Value(usage.memory.swapBytes) },
      writableLayer: toCriFilesystemUsage(writableLayer, writableLayer.time),
    });
  }

  async function readSandbox(sandbox: Sandbox): Promise<api.PodSandboxStats> {
    const { usage, interfaces } = await runtime().sandboxStats(sandbox.id);
    const timestamp = toNanoseconds(usage?.time ?? Date.now());
    const links = interfaces.map(toCriInterfaceUsage);
    const running = filterContainers(runtime(), { podSandboxId: sandbox.id }).filter((it) => it.state === 'running');
    return create(api.PodSandboxStatsSchema, {
      attributes: sandboxAttributes(sandbox),
      linux: {
        cpu: usage && toCriCpuUsage(sandbox.id, sandbox.createdAt, usage),
        memory: usage && toCriMemoryUsage(usage),
        process: usage && { timestamp, processCount: toUInt64Value(usage.processes) },
        network: { timestamp, defaultInterface: links.find(({ name }) => name === 'eth0'), interfaces: links },
        containers: await mapExisting(running, readContainer),
      },
    });
  }

  function forgetRemoved(): void {
    rates.keepOnly([...runtime().listSandboxes(), ...runtime().listContainers()]);
  }

  return {
    containerStats: async (request) => ({
      stats: await readContainer(runtime().getContainer(requireContainerId(request))),
    }),
    podSandboxStats: async (request) => ({ stats: await readSandbox(runtime().getSandbox(requireSandboxId(request))) }),
    async listContainerStats({ filter }) {
      forgetRemoved();
      return { stats: await mapExisting(filterContainers(runtime(), filter), readContainer) };
    },
    async listPodSandboxStats({ filter }) {
      forgetRemoved();
      const ready = filterSandboxes(runtime(), filter).filter((sandbox) => sandbox.ready);
      return { stats: await mapExisting(ready, readSandbox) };
    },
  };
}

/** Reads all items concurrently, and skips those that are removed meanwhile. */
export async function mapExisting<T, R>(items: readonly T[], read: (item: T) => Promise<R>): Promise<R[]> {
  const results = await Promise.all(items.map((item) => read(item).catch(ignoring('not-found'))));
  return results.filter((result) => result !== undefined);
}

export function toCriFilesystemUsage({ directory, bytes, inodes }: DiskUsage, time: number): api.FilesystemUsage {
  return create(api.FilesystemUsageSchema, {
    timestamp: toNanoseconds(time),
    fsId: { mountpoint: directory },
    usedBytes: toUInt64Value(bytes),
    inodesUsed: toUInt64Value(inodes),
  });
}

function toCriMemoryUsage({ time, memory: used }: Usage): api.MemoryUsage {
  return create(api.MemoryUsageSchema, {
    timestamp: toNanoseconds(time),
    workingSetBytes: toUInt64Value(used.workingSetBytes),
    availableBytes: used.limitBytes === undefined ? undefined : toUInt64Value(used.limitBytes - used.workingSetBytes),
    usageBytes: toUInt64Value(used.usageBytes),
    rssBytes: toUInt64Value(used.rssBytes),
    pageFaults: toUInt64Value(used.pageFaults),
    majorPageFaults: toUInt64Value(used.majorPageFaults),
  });
}

function toCriInterfaceUsage(stats: InterfaceStats): api.NetworkInterfaceUsage {
  return create(api.NetworkInterfaceUsageSchema, {
    name: stats.name,
    rxBytes: toUInt64Value(stats.rxBytes),
    rxErrors: toUInt64Value(stats.rxErrors),
    txBytes: toUInt64Value(stats.txBytes),
    txErrors: toUInt64Value(stats.txErrors),
  });
}

interface Sample {
  /** On the monotonic clock. */
  readonly time: number;
  readonly cpuNanoseconds: number;
  readonly rate: number;
}

/** Over a shorter interval, the granularity of the kernel's scheduler would show up as spikes. */
const MIN_SAMPLE_INTERVAL_MS = 500;

/**
 * Computes `usageNanoCores`: the rate of CPU use since the previous sample, or since the start for the first sample.
 */
export class CpuUsageTracker {
  readonly #samples = new Map<string, Sample>();

  nanoCores(id: string, startedAt: number, { time: wallTime, cpuNanoseconds }: Usage): number {
    const step = clockStep();
    const time = wallTime - step;
    const known = this.#samples.get(id);
    if (known && time >= known.time && time - known.time < MIN_SAMPLE_INTERVAL_MS) return known.rate;
    const last = known ?? { time: startedAt - step, cpuNanoseconds: 0 };
    const rate = time > last.time ? ((cpuNanoseconds - last.cpuNanoseconds) * 1000) / (time - last.time) : 0;
    this.#samples.set(id, { time, cpuNanoseconds, rate });
    return rate;
  }

  keepOnly(live: readonly { readonly id: string }[]): void {
    const ids = new Set(live.map(({ id }) => id));
    for (const id of this.#samples.keys()) if (!ids.has(id)) this.#samples.delete(id);
  }
}
