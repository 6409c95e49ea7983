// `/metrics/cadvisor`. As under kubelet, the host, each Pod and each container have a row, and a Pod's network belongs to
// the row of its pause process. Queries tell them apart by which of the labels `pod`, `container` and `image` are empty.
import { availableParallelism } from 'node:os';
import { type FilesystemUsage, readFilesystem } from '../../../base/host/disk-usage.ts';
import { type InterfaceStats, readInterfaces } from '../../../base/host/net-dev.ts';
import type { Labels } from '../../../kube/types/meta.ts';
import { pauseCgroup } from '../../../runtime/cgroups/paths.ts';
import type { Resources } from '../../../runtime/config.ts';
import type { BlockIo, Usage } from '../../../runtime/runtime.ts';
import { MEMORY_METRICS, type MetricTable, NETWORK_METRICS } from '../../pod/container-metrics.ts';
import { getBootTime, readBlockDevices, readHostUsage } from '../stats/host.ts';
import type { PodUsage } from '../stats/pod.ts';
import { MetricsPage } from './metrics-page.ts';

/** A cgroup, with what it was started with. */
interface Row {
  readonly usage: Usage;
  readonly startedAt: number;
  readonly resources: Resources;
}

const NO_LABELS = { container: '', id: '/', image: '', name: '', namespace: '', pod: '' };
const DEFAULT_CPU_PERIOD = 100_000;

const CPU_TOTAL: MetricTable<Usage> = [
  ['container_cpu_usage_seconds_total', 'CPU time used.', (it) => it.cpuNanoseconds / 1e9],
];

const USAGE: MetricTable<Usage> = [
  ['container_cpu_user_seconds_total', 'CPU time used in user mode.', (it) => it.userNanoseconds / 1e9],
  ['container_cpu_system_seconds_total', 'CPU time used in the kernel.', (it) => it.systemNanoseconds / 1e9],
  ['container_threads', 'The threads of all its processes.', (it) => it.threads],
  ['container_last_seen', 'When it was last measured, in seconds since the epoch.', (it) => Math.floor(it.time / 1000)],
];

const THROTTLING: MetricTable<Usage['throttling']> = [
  ['container_cpu_cfs_periods_total', "The CPU limit's periods in which it ran.", (it) => it.periods],
  ['container_cpu_cfs_throttled_periods_total', 'The periods in which it was throttled.', (it) => it.throttledPeriods],
  ['container_cpu_cfs_throttled_seconds_total', 'How long it was throttled.', (it) => it.nanoseconds / 1e9],
];

const SPEC: MetricTable<Row> = [
  ['container_start_time_seconds', 'When it started, since the epoch.', (it) => Math.floor(it.startedAt / 1000)],
  ['container_spec_cpu_shares', 'Its CPU weight, where 1024 is one core.', (it) => it.resources.cpuShares],
  ['container_spec_cpu_period', 'The period, in microseconds.', (it) => it.resources.cpuPeriod ?? DEFAULT_CPU_PERIOD],
  ['container_spec_cpu_quota', 'Its CPU time in each period, in microseconds.', cpuQuota],
];

const BLOCK_IO: MetricTable<BlockIo> = [
  ['container_fs_reads_total', 'Reads from the device.', (it) => it.reads],
  ['container_fs_reads_bytes_total', 'Bytes read from the device.', (it) => it.readBytes],
  ['container_fs_writes_total', 'Writes to the device.', (it) => it.writes],
  ['container_fs_writes_bytes_total', 'Bytes written to the device.', (it) => it.writtenBytes],
];

const FILESYSTEM: MetricTable<FilesystemUsage> = [
  ['container_fs_usage_bytes', "The disk's bytes in use, or the size of a writable layer.", (it) => it.usedBytes],
  ['container_fs_limit_bytes', "The disk's size.", (it) => it.capacityBytes],
  ['container_fs_inodes_free', "The disk's free inodes.", (it) => it.inodesFree],
  ['container_fs_inodes_total', "The disk's inodes.", (it) => it.inodes],
];

/** `disk` is the file system that holds lxpod's state, and `machine` has the labels of the `machine_` series. */
export function renderCadvisor(
  pods: readonly PodUsage[],
  disk: { readonly path: string; readonly device: string },
  machine: Labels,
): string {
  const page = new MetricsPage();
  const devices = new Map(readBlockDevices().map(({ device, name }) => [device, `/dev/${name}`]));
  const filesystem = readFilesystem(disk.path);
  const addRow = (row: Row, names: Labels): Labels => {
    const { usage } = row;
    const { time, memory } = usage;
    const labels = { ...NO_LABELS, ...names, id: usage.cgroup };
    page.add(CPU_TOTAL, usage, { ...labels, cpu: 'total' }, time);
    page.add(USAGE, usage, labels, time);
    if (cpuQuota(row)) page.add(THROTTLING, usage.throttling, labels, time);
    page.add(MEMORY_METRICS, memory, labels, time);
    for (const [type, count] of Object.entries({ pgfault: memory.pageFaults, pgmajfault: memory.majorPageFaults })) {
      const faults = { ...labels, failure_type: type, scope: 'container' };
      page.addOne('container_memory_failures_total', 'Page faults.', count, faults, time);
    }
    for (const io of usage.io) page.add(BLOCK_IO, io, { ...labels, device: devices.get(io.device) ?? io.device }, time);
    page.add(SPEC, row, labels);
    return labels;
  };
  const addNetwork = (interfaces: readonly InterfaceStats[], labels: Labels, time: number): void => {
    for (const each of interfaces) page.add(NETWORK_METRICS, each, { ...labels, interface: each.name }, time);
  };

  const host = readHostUsage();
  addRow({ usage: host, startedAt: getBootTime(), resources: {} }, {});
  addNetwork(readInterfaces(process.pid), NO_LABELS, host.time);
  page.add(FILESYSTEM, filesystem, { ...NO_LABELS, device: disk.device }, host.time);
  for (const { sandbox, usage, interfaces, containers } of pods) {
    const { name: pod, namespace, limits = {} } = sandbox.config;
    const podLabels = addRow({ usage, startedAt: sandbox.createdAt, resources: limits }, { namespace, pod });
    addNetwork(
      interfaces,
      { ...podLabels, id: pauseCgroup(usage.cgroup), image: 'pause', name: sandbox.id },
      usage.time,
    );
    for (const { container, usage: own, writableLayer } of containers) {
      const { id, config, startedAt = container.createdAt } = container;
      const names = { namespace, pod, container: config.name, image: config.imageName ?? config.image, name: id };
      const labels = addRow({ usage: own, startedAt, resources: config.resources ?? {} }, names);
      const layer = { ...filesystem, usedBytes: writableLayer.bytes };
      page.add(FILESYSTEM, layer, { ...labels, device: disk.device }, own.time);
    }
  }
  page.addOne('machine_cpu_cores', "The host's logical CPUs.", availableParallelism(), machine);
  page.addOne('machine_memory_bytes', "The host's memory.", host.memory.limitBytes ?? 0, machine);
  return page.toString();
}

function cpuQuota({ resources: { cpuQuota: quota = 0 } }: Row): number | undefined {
  return quota > 0 ? quota : undefined;
}
