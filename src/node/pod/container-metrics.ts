// The metrics that both lxpod's kubelet and CRI serve. They have cAdvisor's names, which dashboards expect.
import type { InterfaceStats } from '../../base/host/net-dev.ts';
import type { Usage } from '../../runtime/runtime.ts';

/** A metric whose name ends in `_total` is a counter, and any other a gauge. `read` returns undefined to leave it out. */
export type MetricTable<T> = readonly (readonly [
  name: string,
  help: string,
  read: (source: T) => number | undefined,
])[];

export const MEMORY_METRICS: MetricTable<Usage['memory']> = [
  ['container_memory_usage_bytes', 'Memory in use, caches included.', (it) => it.usageBytes],
  ['container_memory_working_set_bytes', 'Memory in use, less idle caches.', (it) => it.workingSetBytes],
  ['container_memory_rss', 'Anonymous memory, in bytes.', (it) => it.rssBytes],
  ['container_memory_cache', 'The page cache, in bytes.', (it) => it.cacheBytes],
  ['container_memory_mapped_file', 'Files mapped into memory, in bytes.', (it) => it.mappedFileBytes],
  ['container_memory_swap', 'Swap in use, in bytes.', (it) => it.swapBytes],
  ['container_memory_max_usage_bytes', 'The most memory that was ever in use.', (it) => it.peakBytes],
  ['container_memory_failcnt', 'How often the memory limit was reached.', (it) => it.limitHits],
  ['container_oom_events_total', 'Processes that were killed for lack of memory.', (it) => it.oomKills],
  ['container_spec_memory_limit_bytes', 'The memory limit, or 0.', (it) => it.limitBytes ?? 0],
];

export const NETWORK_METRICS: MetricTable<InterfaceStats> = [
  ['container_network_receive_bytes_total', 'Bytes received.', (it) => it.rxBytes],
  ['container_network_receive_packets_total', 'Packets received.', (it) => it.rxPackets],
  ['container_network_receive_packets_dropped_total', 'Packets dropped in receiving.', (it) => it.rxDropped],
  ['container_network_receive_errors_total', 'Errors in receiving.', (it) => it.rxErrors],
  ['container_network_transmit_bytes_total', 'Bytes sent.', (it) => it.txBytes],
  ['container_network_transmit_packets_total', 'Packets sent.', (it) => it.txPackets],
  ['container_network_transmit_packets_dropped_total', 'Packets dropped in sending.', (it) => it.txDropped],
  ['container_network_transmit_errors_total', 'Errors in sending.', (it) => it.txErrors],
];
