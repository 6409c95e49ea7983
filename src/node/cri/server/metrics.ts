// CRI's metrics RPCs. They use cAdvisor's names and labels, so that dashboards keep working when kubelet gets its
// metrics from CRI.
import { create } from '@bufbuild/protobuf';
import type { ContainerStats, InterfaceStats, Sandbox, Usage } from '../../../runtime/runtime.ts';
import { type Metric, MetricSchema, MetricType } from '../api/api.gen.ts';
import { toUInt64Value } from '../convert/values.ts';
import { filterContainers } from './filters.ts';
import type { Backend, HandlersFor } from './service.ts';
import { mapExisting } from './stats.ts';

type MetricTable<T> = readonly (readonly [name: string, help: string, read: (source: T) => number])[];

const LABELS = ['container', 'id', 'image', 'name', 'namespace', 'pod'];

const USAGE: MetricTable<Usage> = [
  ['container_cpu_usage_seconds_total', 'CPU time used, in seconds.', (it) => Math.floor(it.cpuNanoseconds / 1e9)],
  ['container_memory_usage_bytes', 'Memory in use, caches included.', (it) => it.memory.usageBytes],
  ['container_memory_working_set_bytes', 'Memory in use, less idle caches.', (it) => it.memory.workingSetBytes],
  ['container_memory_rss', 'Anonymous memory, in bytes.', (it) => it.memory.rssBytes],
  ['container_memory_swap', 'Swap in use, in bytes.', (it) => it.memory.swapBytes],
  ['container_spec_memory_limit_bytes', 'The memory limit, or 0.', (it) => it.memory.limitBytes ?? 0],
  ['container_processes', 'Processes that are running.', (it) => it.processes],
];

const DISK: MetricTable<ContainerStats['writableLayer']> = [
  ['container_fs_usage_bytes', 'The size of the writable layer.', (it) => it.bytes],
];

const NETWORK: MetricTable<InterfaceStats> = [
  ['container_network_receive_bytes_total', 'Bytes received.', (it) => it.rxBytes],
  ['container_network_receive_errors_total', 'Errors in receiving.', (it) => it.rxErrors],
  ['container_network_transmit_bytes_total', 'Bytes sent.', (it) => it.txBytes],
  ['container_network_transmit_errors_total', 'Errors in sending.', (it) => it.txErrors],
];

export function metricHandlers({ runtime }: Backend): HandlersFor<'listMetricDescriptors' | 'listPodSandboxMetrics'> {
  async function readSandbox({ id, config }: Sandbox): Promise<object> {
    const { usage, interfaces } = await runtime().sandboxStats(id);
    const podLabels = ['', id, '', '', config.namespace, config.name];
    const running = filterContainers(runtime(), { podSandboxId: id }).filter(({ state }) => state === 'running');
    return {
      podSandboxId: id,
      metrics: [
        ...toMetrics(USAGE, usage, podLabels),
        ...interfaces.flatMap((link) => toMetrics(NETWORK, link, [...podLabels, link.name])),
      ],
      containerMetrics: await mapExisting(running, async (container) => {
        const stats = await runtime().containerStats(container.id);
        const { name, image, imageName = image } = container.config;
        const labels = [name, container.id, imageName, container.instance, config.namespace, config.name];
        const metrics = [...toMetrics(USAGE, stats.usage, labels), ...toMetrics(DISK, stats.writableLayer, labels)];
        return { containerId: container.id, metrics };
      }),
    };
  }

  return {
    listMetricDescriptors: () => ({
      descriptors: [
        ...[...USAGE, ...DISK].map(([name, help]) => ({ name, help, labelKeys: LABELS })),
        ...NETWORK.map(([name, help]) => ({ name, help, labelKeys: [...LABELS, 'interface'] })),
      ],
    }),
    async listPodSandboxMetrics() {
      const sandboxes = runtime().listSandboxes();
      return {
        podMetrics: await mapExisting(
          sandboxes.filter(({ ready }) => ready),
          readSandbox,
        ),
      };
    },
  };
}

/** The timestamps stay 0, which in CRI means that a value is live, not cached. */
function toMetrics<T>(table: MetricTable<T>, source: T | undefined, labelValues: string[]): Metric[] {
  if (source === undefined) return [];
  return table.map(([name, , read]) => {
    const metricType = name.endsWith('_total') ? MetricType.COUNTER : MetricType.GAUGE;
    return create(MetricSchema, { name, metricType, labelValues, value: toUInt64Value(read(source)) });
  });
}
