// The kubelet's smaller pages for Prometheus: `/metrics`, `/metrics/resource` and `/metrics/probes`.
import type { FilesystemUsage } from '../../../base/host/disk-usage.ts';
import { KUBERNETES_VERSION } from '../../../base/version.ts';
import type { Usage } from '../../../runtime/runtime.ts';
import type { MetricTable } from '../../pod/container-metrics.ts';
import { PROBE_BUCKETS } from '../prober/counters.ts';
import { readHostUsage } from '../stats/host.ts';
import { measureLogs, measureVolumes, type PodUsage } from '../stats/pod.ts';
import type { PodHost } from '../worker/context.ts';
import type { PodWorker } from '../worker/pod-worker.ts';
import { MetricsPage } from './metrics-page.ts';

const VOLUME: MetricTable<FilesystemUsage> = [
  ['kubelet_volume_stats_capacity_bytes', "The size of the volume's file system.", (it) => it.capacityBytes],
  ['kubelet_volume_stats_available_bytes', 'Its free bytes.', (it) => it.availableBytes],
  ['kubelet_volume_stats_used_bytes', 'Its bytes in use.', (it) => it.usedBytes],
  ['kubelet_volume_stats_inodes', 'Its inodes.', (it) => it.inodes],
  ['kubelet_volume_stats_inodes_free', 'Its free inodes.', (it) => it.inodesFree],
  ['kubelet_volume_stats_inodes_used', 'Its inodes in use.', (it) => it.inodesUsed],
];

/** Renders the state of the node. The daemon adds the counters and durations of its operations. */
export async function renderKubeletMetrics(host: PodHost, active: readonly PodWorker[]): Promise<string> {
  const { runtime, node } = host;
  const page = new MetricsPage();
  page.addOne('kubernetes_build_info', 'The version of Kubernetes.', 1, { git_version: KUBERNETES_VERSION });
  page.addOne('kubelet_node_name', "The Node's name.", 1, { node: node.name });
  page.addOne('kubelet_active_pods', 'Pods that have not finished.', active.length, { static: '' });
  const sandboxes = runtime.listSandboxes().filter(({ ready }) => ready);
  page.addOne('kubelet_running_pods', 'Pods that have a running sandbox.', sandboxes.length);
  const containers = runtime.listContainers();
  for (const state of ['created', 'running', 'exited']) {
    const { length } = containers.filter((container) => container.state === state);
    page.addOne('kubelet_running_containers', 'Containers, by state.', length, { container_state: state });
  }

  // Several Pods may mount one claim, and Prometheus rejects a page that repeats a series.
  const claims = new Set<string>();
  const addStorage = async (worker: PodWorker): Promise<void> => {
    const { name: pod, namespace, uid } = worker.pod.metadata;
    for (const container of new Set(worker.containers().map(({ config }) => config.name))) {
      const { usedBytes } = await measureLogs(host, worker.pod, container);
      const labels = { container, namespace, pod, uid };
      page.addOne('kubelet_container_log_filesystem_used_bytes', "The size of a container's logs.", usedBytes, labels);
    }
    for (const { claim = '', usage } of await measureVolumes(host, worker, { onlyClaims: true })) {
      if (!claims.has(`${namespace}/${claim}`)) page.add(VOLUME, usage, { namespace, persistentvolumeclaim: claim });
      claims.add(`${namespace}/${claim}`);
    }
  };
  await Promise.all(active.map(addStorage));
  return page.toString();
}

function resourceMetrics(prefix: string): MetricTable<Usage> {
  return [
    [`${prefix}_cpu_usage_seconds_total`, 'CPU time used.', (it) => it.cpuNanoseconds / 1e9],
    [`${prefix}_memory_working_set_bytes`, 'Memory in use, less idle caches.', (it) => it.memory.workingSetBytes],
    [`${prefix}_swap_usage_bytes`, 'Swap in use.', (it) => it.memory.swapBytes],
  ];
}

/** Renders what metrics-server reads. It computes rates from the samples' timestamps. */
export function renderResourceMetrics(pods: readonly PodUsage[]): string {
  const page = new MetricsPage();
  const [ofPod, ofContainer, host] = [resourceMetrics('pod'), resourceMetrics('container'), readHostUsage()];
  page.add(resourceMetrics('node'), host, {}, host.time);
  for (const { sandbox, usage, containers } of pods) {
    const { name: pod, namespace } = sandbox.config;
    page.add(ofPod, usage, { namespace, pod }, usage.time);
    for (const { container, usage: own } of containers) {
      const { config, startedAt = container.createdAt } = container;
      const labels = { container: config.name, namespace, pod };
      page.add(ofContainer, own, labels, own.time);
      page.addOne('container_start_time_seconds', 'When it started, since the epoch.', startedAt / 1000, labels);
    }
  }
  page.addOne('resource_scrape_error', 'Always 0, because a failure fails the whole request.', 0);
  return page.toString();
}

export function renderProbeMetrics(workers: readonly PodWorker[]): string {
  const page = new MetricsPage();
  for (const worker of workers) {
    const { name: pod, namespace, uid } = worker.pod.metadata;
    for (const { container, type, results, buckets, seconds } of worker.probeCounters) {
      const labels = { container, namespace, pod, probe_type: type };
      for (const [result, count] of Object.entries(results))
        if (count > 0)
          page.addOne('prober_probe_total', 'Probes, by result.', count, { ...labels, pod_uid: uid, result });
      const count = results.successful + results.failed + results.unknown;
      const durations = { bounds: PROBE_BUCKETS, buckets, sum: seconds, count };
      page.addHistogram('prober_probe_duration_seconds', 'How long probes took.', durations, labels);
    }
  }
  return page.toString();
}
