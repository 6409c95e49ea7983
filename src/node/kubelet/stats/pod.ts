// Measures one Pod. The kubelet's pages and eviction all get their figures here.
import { join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { type FilesystemUsage, measureDirectory, readFilesystem } from '../../../base/host/disk-usage.ts';
import type { Volume } from '../../../kube/types/core.ts';
import { getPvcName } from '../../../kube/types/storage.ts';
import type { Container, ContainerStats, Sandbox, SandboxStats, Usage } from '../../../runtime/runtime.ts';
import { type StoredPod, usedVolumes } from '../../pod/spec.ts';
import { PodFiles } from '../host/pod-files.ts';
import type { PreparedVolume } from '../volumes/types.ts';
import type { PodHost } from '../worker/context.ts';
import type { PodWorker } from '../worker/pod-worker.ts';

export interface PodUsage extends Pick<SandboxStats, 'interfaces' | 'defaultInterface'> {
  readonly worker: PodWorker;
  readonly sandbox: Sandbox;
  /** That of all its containers, its pause process and its shims. */
  readonly usage: Usage;
  /** Only those that are running. */
  readonly containers: readonly (Required<ContainerStats> & { readonly container: Container })[];
}

export interface VolumeUsage {
  readonly name: string;
  readonly usage: FilesystemUsage;
  /** The name of its PersistentVolumeClaim. */
  readonly claim?: string;
  /** Whether it counts as the Pod's ephemeral storage. */
  readonly isEphemeral: boolean;
}

/** Returns undefined unless the Pod has a running sandbox. */
export async function readPodUsage({ runtime }: PodHost, worker: PodWorker): Promise<PodUsage | undefined> {
  const sandbox = worker.sandboxes().find(({ ready }) => ready);
  const stats = sandbox && (await runtime.sandboxStats(sandbox.id).catch(ignoring('not-found')));
  if (!sandbox || !stats?.usage) return undefined;
  const readContainer = async (container: Container): Promise<PodUsage['containers']> => {
    const own = await runtime.containerStats(container.id).catch(ignoring('not-found'));
    return own?.usage ? [{ ...own, usage: own.usage, container }] : [];
  };
  const running = worker.containers().filter(({ state }) => state === 'running');
  const containers = (await Promise.all(running.map(readContainer))).flat();
  return { ...stats, usage: stats.usage, worker, sandbox, containers };
}

/** Measures the logs of all of a container's runs. */
export function measureLogs({ paths, scope }: PodHost, pod: StoredPod, container: string): Promise<FilesystemUsage> {
  return measureOnStateDisk(paths.state, join(new PodFiles(paths, scope, pod.metadata.uid).logs, container));
}

/** Kubelet's `volumeStatsAggPeriod`. A directory may hold many files, so it is measured no more often than this. */
const VOLUME_STATS_TTL_MS = 60_000;
const measuredVolumes = new WeakMap<PreparedVolume, { staleAt: number; usage: Promise<FilesystemUsage> }>();

/** Measures the volumes that the Pod has set up. As under kubelet, a claim has the figures of its whole file system. */
export async function measureVolumes(
  { paths }: PodHost,
  { pod, volumes }: PodWorker,
  { onlyClaims = false } = {},
): Promise<VolumeUsage[]> {
  const measure = async (volume: Volume): Promise<VolumeUsage[]> => {
    const { name, emptyDir, configMap } = volume;
    const [prepared, claim] = [volumes.get(name), getPvcName(pod, volume)];
    if (typeof prepared?.source !== 'string' || (onlyClaims && !claim)) return [];
    if (prepared.mayBeRemote || prepared.block || prepared.isInstance) return [];
    const isEphemeral = configMap !== undefined || (emptyDir !== undefined && !emptyDir.medium);
    const usage = isEphemeral
      ? await measureCached(paths.state, prepared, prepared.source)
      : readFilesystem(prepared.source);
    return [{ name, claim, isEphemeral, usage }];
  };
  // A volume is removed when its Pod ends.
  const all = await Promise.all(usedVolumes(pod).map((volume) => measure(volume).catch(ignoring('ENOENT'))));
  return all.flatMap((each) => each ?? []);
}

function measureCached(state: string, volume: PreparedVolume, directory: string): Promise<FilesystemUsage> {
  const known = measuredVolumes.get(volume);
  if (known && monotonicNow() < known.staleAt) return known.usage;
  const measuring = { staleAt: Infinity, usage: measureOnStateDisk(state, directory) };
  measuredVolumes.set(volume, measuring);
  return measuring.usage.finally(() => (measuring.staleAt = monotonicNow() + VOLUME_STATS_TTL_MS));
}

/** What is used is the directory's own. What is free is its disk's. */
async function measureOnStateDisk(state: string, directory: string): Promise<FilesystemUsage> {
  const { bytes, inodes } = await measureDirectory(directory);
  return { ...readFilesystem(state), usedBytes: bytes, inodesUsed: inodes };
}
