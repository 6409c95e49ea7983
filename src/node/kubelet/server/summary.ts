// `/stats/summary`, in the types of kubelet's API `stats/v1alpha1`.
import { readFilesystem } from '../../../base/host/disk-usage.ts';
import { type InterfaceStats, readInterfaces } from '../../../base/host/net-dev.ts';
import { hostRoutes } from '../../../base/host/network.ts';
import { timestamp } from '../../../kube/types/meta.ts';
import { CpuUsageTracker } from '../../../runtime/cgroups/cpu-rate.ts';
import type { Usage } from '../../../runtime/runtime.ts';
import { getBootTime, readHostUsage, readPids } from '../stats/host.ts';
import { measureLogs, measureVolumes, type PodUsage } from '../stats/pod.ts';
import type { PodHost } from '../worker/context.ts';

/** The key of the host's CPU rate, which no sandbox or container has. */
const NODE = 'node';

export class SummaryProvider {
  readonly #host: PodHost;
  readonly #rates = new CpuUsageTracker();

  constructor(host: PodHost) {
    this.#host = host;
  }

  /** With `onlyCpuAndMemory`, which is the query's parameter, no volume or log is measured. */
  async get(pods: readonly PodUsage[], { onlyCpuAndMemory }: { onlyCpuAndMemory: boolean }): Promise<object> {
    const { runtime, node } = this.#host;
    this.#rates.keepOnly([{ id: NODE }, ...runtime.listSandboxes(), ...runtime.listContainers()]);
    return {
      node: {
        nodeName: node.name,
        ...this.#basics(NODE, getBootTime(), readHostUsage()),
        ...(!onlyCpuAndMemory && (await this.#nodeDetails())),
      },
      pods: await Promise.all(pods.map(async (pod) => (onlyCpuAndMemory ? this.#podBasics(pod) : this.#podStats(pod)))),
    };
  }

  async #nodeDetails(): Promise<object> {
    const { runtime, paths } = this.#host;
    const time = timestamp();
    const images = await runtime.images.usage();
    const imageFs = { time, ...readFilesystem(images.directory), usedBytes: images.bytes, inodesUsed: images.inodes };
    const uplink = hostRoutes().find(({ range }) => range.prefix === 0)?.device;
    return {
      network: toNetworkStats(readInterfaces(process.pid), uplink),
      fs: { time, ...readFilesystem(paths.state) },
      runtime: { imageFs, containerFs: imageFs },
      rlimit: { time, ...readPids() },
    };
  }

  #podBasics({ sandbox, usage, containers }: PodUsage): { podRef: object; containers: object[] } {
    const { name, namespace, uid } = sandbox.config;
    return {
      podRef: { name, namespace, uid },
      ...this.#basics(sandbox.id, sandbox.createdAt, usage),
      containers: containers.map(({ container: { id, config, startedAt, createdAt }, usage: own }) => ({
        name: config.name,
        ...this.#basics(id, startedAt ?? createdAt, own),
      })),
    };
  }

  async #podStats(pod: PodUsage): Promise<object> {
    const { worker, usage, interfaces, defaultInterface } = pod;
    const [time, disk, basics] = [timestamp(), readFilesystem(this.#host.paths.state), this.#podBasics(pod)];
    const containers = await Promise.all(
      pod.containers.map(async ({ container, writableLayer: layer }, index) => ({
        ...basics.containers[index],
        rootfs: { time: timestamp(layer.time), ...disk, usedBytes: layer.bytes, inodesUsed: layer.inodes },
        logs: { time, ...(await measureLogs(this.#host, worker.pod, container.config.name)) },
      })),
    );
    const volumes = await measureVolumes(this.#host, worker);
    const ephemeral = [
      ...containers.flatMap(({ rootfs, logs }) => [rootfs, logs]),
      ...volumes.flatMap((volume) => (volume.isEphemeral ? [volume.usage] : [])),
    ];
    const total = (key: 'usedBytes' | 'inodesUsed'): number => ephemeral.reduce((sum, each) => sum + each[key], 0);
    return {
      ...basics,
      containers,
      network: toNetworkStats(interfaces, defaultInterface),
      volume: volumes.map(({ name, claim, usage: own }) => ({
        name,
        ...own,
        time,
        pvcRef: claim && { name: claim, namespace: worker.pod.metadata.namespace },
      })),
      'ephemeral-storage': { time, ...disk, usedBytes: total('usedBytes'), inodesUsed: total('inodesUsed') },
      process_stats: { process_count: usage.threads },
    };
  }

  #basics(id: string, startedAt: number, usage: Usage): object {
    const time = timestamp(usage.time);
    const { limitBytes, usageBytes, workingSetBytes, rssBytes, pageFaults, majorPageFaults, swapBytes } = usage.memory;
    const availableBytes = limitBytes && Math.max(limitBytes - workingSetBytes, 0);
    const usageNanoCores = Math.max(Math.round(this.#rates.nanoCores(id, startedAt, usage)), 0);
    return {
      startTime: timestamp(startedAt),
      cpu: { time, usageNanoCores, usageCoreNanoSeconds: usage.cpuNanoseconds },
      memory: { time, availableBytes, usageBytes, workingSetBytes, rssBytes, pageFaults, majorPageFaults },
      swap: { time, swapUsageBytes: swapBytes },
    };
  }
}

/** The default interface's figures are repeated at the top. */
function toNetworkStats(all: readonly InterfaceStats[], defaultName: string | undefined): object {
  const interfaces = all.map(({ name, rxBytes, rxErrors, txBytes, txErrors }) => {
    return { name, rxBytes, rxErrors, txBytes, txErrors };
  });
  return { time: timestamp(), name: '', ...interfaces.find(({ name }) => name === defaultName), interfaces };
}
