// Measures a Pod's local storage and enforces its limits, like the localStorageEviction part of kubelet's eviction manager.
import { join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { type DirectorySize, measureDirectory } from '../../../base/host/disk-usage.ts';
import { sumContainerResources } from '../../../kube/machinery/pod.ts';
import { quantityValue } from '../../../kube/machinery/quantity.ts';
import type { Volume } from '../../../kube/types/core.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { findContainer } from '../../pod/spec.ts';
import type { PodContext } from './context.ts';

const EPHEMERAL_STORAGE = 'ephemeral-storage';

export interface LocalStorage {
  readonly total: DirectorySize;
  /** The bytes in each `emptyDir` on disk, by name. */
  readonly volumes: ReadonlyMap<string, number>;
  /** The bytes in each container's writable layers and logs, by name. */
  readonly containers: ReadonlyMap<string, number>;
}

interface Selection {
  readonly runs: readonly Container[];
  readonly volumes?: readonly Volume[];
  /** Whether to count the roots of system containers, which lie in the engine's pool and not in the state directory. */
  readonly withPool?: boolean;
}

/** Measures afresh. Claims, kept roots and `hostPath` volumes never count. */
export async function measureLocalStorage(
  { files, host }: PodContext,
  { runs, volumes = [], withPool }: Selection,
): Promise<LocalStorage> {
  const total = { bytes: 0, inodes: 0 };
  const storage = { total, volumes: new Map<string, number>(), containers: new Map<string, number>() };
  const add = (sizes: Map<string, number>, name: string, { bytes = 0, inodes = 0 }: Partial<DirectorySize>): void => {
    sizes.set(name, (sizes.get(name) ?? 0) + bytes);
    total.bytes += bytes;
    total.inodes += inodes;
  };
  for (const { name, emptyDir } of volumes) {
    if (emptyDir && !emptyDir.medium) add(storage.volumes, name, await measureDirectory(files.volume(name)));
  }
  for (const { id, config, root } of runs) {
    const { name } = config;
    if (!storage.containers.has(name)) add(storage.containers, name, await measureDirectory(join(files.logs, name)));
    if (root !== 'layers' && !withPool) continue;
    const stats = await host.runtime.containerStats(id, { fresh: true }).catch(ignoring('not-found'));
    add(storage.containers, name, stats?.writableLayer ?? {});
  }
  return storage;
}

/** Returns kubelet's message for the first storage limit that the Pod exceeds. Only limited storage is measured. */
export async function checkStorageLimits(
  context: PodContext,
  running: readonly Container[],
): Promise<string | undefined> {
  const { pod } = context;
  const podLimit = sumContainerResources(pod.spec, 'limits')[EPHEMERAL_STORAGE];
  const limited = pod.spec.volumes?.filter(({ emptyDir }) => emptyDir?.sizeLimit ?? podLimit) ?? [];
  const selection = { runs: podLimit ? running : [], volumes: limited, withPool: true };
  const { total, volumes, containers } = await measureLocalStorage(context, selection);
  const exceeds = (bytes = 0, limit = '0'): boolean => quantityValue(limit) > 0 && bytes > quantityValue(limit);

  const volume = limited.find(({ name, emptyDir }) => exceeds(volumes.get(name), emptyDir?.sizeLimit));
  if (volume) return `Usage of EmptyDir volume "${volume.name}" exceeds the limit "${volume.emptyDir?.sizeLimit}". `;
  if (exceeds(total.bytes, podLimit))
    return `Pod ephemeral local storage usage exceeds the total limit of containers ${podLimit}. `;
  for (const [name, bytes] of containers) {
    const limit = findContainer(pod, name)?.spec.resources?.limits?.[EPHEMERAL_STORAGE];
    if (exceeds(bytes, limit)) return `Container ${name} exceeded its local ephemeral storage limit "${limit}". `;
  }
  return undefined;
}
