import { create } from '@bufbuild/protobuf';
import { ignoring } from '../../base/errors.ts';
import type { DiskUsage } from '../../runtime/images.ts';
import type { Container, InterfaceStats, Sandbox, Usage } from '../../runtime/runtime.ts';
import * as api from './api.gen.ts';
import { containerId } from './container-calls.ts';
import { CpuRates } from './cpu-rates.ts';
import { sandboxId } from './sandbox-calls.ts';
import { selectContainers, selectSandboxes } from './select.ts';
import type { Backend, Calls } from './service.ts';
import { containerAttributes, sandboxAttributes } from './status.ts';
import { count, nanoseconds } from './values.ts';

type StatsCalls = Calls<'containerStats' | 'listContainerStats' | 'podSandboxStats' | 'listPodSandboxStats'>;

export function statsCalls({ runtime }: Backend): StatsCalls {
  const rates = new CpuRates();

  function cpu(id: string, since: number, usage: Usage): api.CpuUsage {
    return create(api.CpuUsageSchema, {
      timestamp: nanoseconds(usage.time),
      usageCoreNanoSeconds: count(usage.cpuNanoseconds),
      usageNanoCores: count(rates.rate(id, since, usage)),
    });
  }

  async function ofContainer(container: Container): Promise<api.ContainerStats> {
    const { usage, writableLayer } = await runtime().containerStats(container.id);
    return create(api.ContainerStatsSchema, {
      attributes: containerAttributes(container),
      cpu: usage && cpu(container.id, container.startedAt ?? container.createdAt, usage),
      memory: usage && memory(usage),
      swap: usage && { timestamp: nanoseconds(usage.time), swapUsageBytes: count(usage.memory.swapBytes) },
      writableLayer: filesystemUsage(writableLayer, writableLayer.time),
    });
  }

  async function ofSandbox(sandbox: Sandbox): Promise<api.PodSandboxStats> {
    const { usage, interfaces } = await runtime().sandboxStats(sandbox.id);
    const timestamp = nanoseconds(usage?.time ?? Date.now());
    const links = interfaces.map(link);
    const running = selectContainers(runtime(), { podSandboxId: sandbox.id }).filter((it) => it.state === 'running');
    return create(api.PodSandboxStatsSchema, {
      attributes: sandboxAttributes(sandbox),
      linux: {
        cpu: usage && cpu(sandbox.id, sandbox.createdAt, usage),
        memory: usage && memory(usage),
        process: usage && { timestamp, processCount: count(usage.processes) },
        network: { timestamp, defaultInterface: links.find(({ name }) => name === 'eth0'), interfaces: links },
        containers: await ofEach(running, ofContainer),
      },
    });
  }

  function forgetRemoved(): void {
    rates.keepOnly([...runtime().listSandboxes(), ...runtime().listContainers()]);
  }

  return {
    containerStats: async (request) => ({ stats: await ofContainer(runtime().getContainer(containerId(request))) }),
    podSandboxStats: async (request) => ({ stats: await ofSandbox(runtime().getSandbox(sandboxId(request))) }),
    async listContainerStats({ filter }) {
      forgetRemoved();
      return { stats: await ofEach(selectContainers(runtime(), filter), ofContainer) };
    },
    async listPodSandboxStats({ filter }) {
      forgetRemoved();
      const ready = selectSandboxes(runtime(), filter).filter((sandbox) => sandbox.ready);
      return { stats: await ofEach(ready, ofSandbox) };
    },
  };
}

/** Leaves out what is removed while the list is being made. */
export async function ofEach<T, R>(items: readonly T[], read: (item: T) => Promise<R>): Promise<R[]> {
  const results = await Promise.all(items.map((item) => read(item).catch(ignoring('not-found'))));
  return results.filter((result) => result !== undefined);
}

export function filesystemUsage({ directory, bytes, inodes }: DiskUsage, time: number): api.FilesystemUsage {
  return create(api.FilesystemUsageSchema, {
    timestamp: nanoseconds(time),
    fsId: { mountpoint: directory },
    usedBytes: count(bytes),
    inodesUsed: count(inodes),
  });
}

function memory({ time, memory: used }: Usage): api.MemoryUsage {
  return create(api.MemoryUsageSchema, {
    timestamp: nanoseconds(time),
    workingSetBytes: count(used.workingSetBytes),
    availableBytes: used.limitBytes === undefined ? undefined : count(used.limitBytes - used.workingSetBytes),
    usageBytes: count(used.usageBytes),
    rssBytes: count(used.rssBytes),
    pageFaults: count(used.pageFaults),
    majorPageFaults: count(used.majorPageFaults),
  });
}

function link(stats: InterfaceStats): api.NetworkInterfaceUsage {
  return create(api.NetworkInterfaceUsageSchema, {
    name: stats.name,
    rxBytes: count(stats.rxBytes),
    rxErrors: count(stats.rxErrors),
    txBytes: count(stats.txBytes),
    txErrors: count(stats.txErrors),
  });
}
