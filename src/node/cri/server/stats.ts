// CRI's stats and metrics RPCs.
import { create } from '@bufbuild/protobuf';
import { ignoring } from '../../../base/errors.ts';
import type { InterfaceStats } from '../../../base/host/net-dev.ts';
import { CpuUsageTracker } from '../../../runtime/cgroups/cpu-rate.ts';
import type { DiskUsage } from '../../../runtime/images.ts';
import type { Container, ContainerStats, Sandbox, Usage } from '../../../runtime/runtime.ts';
import { MEMORY_METRICS, type MetricTable, NETWORK_METRICS } from '../../pod/container-metrics.ts';
import * as api from '../api/api.gen.ts';
import {
  containerAttributes,
  type Filter,
  filterContainers,
  filterSandboxes,
  sandboxAttributes,
} from '../convert/status.ts';
import { containerIdOf, sandboxIdOf, toNanoseconds, toUInt64Value } from '../convert/values.ts';
import type { Backend, Handlers, StatsRpc } from './service.ts';

// The metrics have cAdvisor's names and labels, so that dashboards keep working when kubelet gets them from CRI.
const LABELS = ['container', 'id', 'image', 'name', 'namespace', 'pod'];

const USAGE: MetricTable<Usage> = [
  ['container_cpu_usage_seconds_total', 'CPU time used, in seconds.', (it) => Math.floor(it.cpuNanoseconds / 1e9)],
  ['container_processes', 'Processes that are running.', (it) => it.threads],
];

const DISK: MetricTable<ContainerStats['writableLayer']> = [
  ['container_fs_usage_bytes', 'The size of the writable layer.', (it) => it.bytes],
];

export function statsHandlers({ runtime }: Backend): Pick<Handlers, StatsRpc> {
  const rates = new CpuUsageTracker();
  const readySandboxes = (filter?: Filter): Sandbox[] =>
    filterSandboxes(runtime(), filter).filter(({ ready }) => ready);
  const runningIn = (podSandboxId: string): Container[] =>
    filterContainers(runtime(), { podSandboxId }).filter(({ state }) => state === 'running');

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
    const { usage, interfaces, defaultInterface } = await runtime().sandboxStats(sandbox.id);
    const timestamp = toNanoseconds(usage?.time ?? Date.now());
    const links = interfaces.map(toCriInterfaceUsage);
    return create(api.PodSandboxStatsSchema, {
      attributes: sandboxAttributes(sandbox),
      linux: {
        cpu: usage && toCriCpuUsage(sandbox.id, sandbox.createdAt, usage),
        memory: usage && toCriMemoryUsage(usage),
        process: usage && { timestamp, processCount: toUInt64Value(usage.threads) },
        network: {
          timestamp,
          defaultInterface: links.find(({ name }) => name === defaultInterface),
          interfaces: links,
        },
        containers: await mapExisting(runningIn(sandbox.id), readContainer),
      },
    });
  }

  async function readMetrics({ id, config }: Sandbox): Promise<object> {
    const { usage, interfaces } = await runtime().sandboxStats(id);
    const podLabels = ['', id, '', '', config.namespace, config.name];
    return {
      podSandboxId: id,
      metrics: [
        ...toUsageMetrics(usage, podLabels),
        ...interfaces.flatMap((link) => toMetrics(NETWORK_METRICS, link, [...podLabels, link.name])),
      ],
      containerMetrics: await mapExisting(runningIn(id), async (container) => {
        const stats = await runtime().containerStats(container.id);
        const { name, image, imageName = image } = container.config;
        const labels = [name, container.id, imageName, container.instance, config.namespace, config.name];
        const metrics = [...toUsageMetrics(stats.usage, labels), ...toMetrics(DISK, stats.writableLayer, labels)];
        return { containerId: container.id, metrics };
      }),
    };
  }

  function forgetRemoved(): void {
    rates.keepOnly([...runtime().listSandboxes(), ...runtime().listContainers()]);
  }

  return {
    containerStats: async (request) => ({
      stats: await readContainer(runtime().getContainer(containerIdOf(request))),
    }),
    podSandboxStats: async (request) => ({ stats: await readSandbox(runtime().getSandbox(sandboxIdOf(request))) }),
    async listContainerStats({ filter }) {
      forgetRemoved();
      return { stats: await mapExisting(filterContainers(runtime(), filter), readContainer) };
    },
    async listPodSandboxStats({ filter }) {
      forgetRemoved();
      return { stats: await mapExisting(readySandboxes(filter), readSandbox) };
    },
    listMetricDescriptors: () => ({
      descriptors: [
        ...[...USAGE, ...MEMORY_METRICS, ...DISK].map(([name, help]) => ({ name, help, labelKeys: LABELS })),
        ...NETWORK_METRICS.map(([name, help]) => ({ name, help, labelKeys: [...LABELS, 'interface'] })),
      ],
    }),
    listPodSandboxMetrics: async () => ({ podMetrics: await mapExisting(readySandboxes(), readMetrics) }),
  };
}

/** Reads all items concurrently, and skips those that are removed meanwhile. */
async function mapExisting<T, R>(items: readonly T[], read: (item: T) => Promise<R>): Promise<R[]> {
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

function toUsageMetrics(usage: Usage | undefined, labelValues: string[]): api.Metric[] {
  return [...toMetrics(USAGE, usage, labelValues), ...toMetrics(MEMORY_METRICS, usage?.memory, labelValues)];
}

/** The timestamps stay 0, which in CRI means that a value is live, not cached. */
function toMetrics<T>(table: MetricTable<T>, source: T | undefined, labelValues: string[]): api.Metric[] {
  if (source === undefined) return [];
  return table.map(([name, , read]) => {
    const metricType = name.endsWith('_total') ? api.MetricType.COUNTER : api.MetricType.GAUGE;
    return create(api.MetricSchema, { name, metricType, labelValues, value: toUInt64Value(read(source) ?? 0) });
  });
}
