// Enforces limits on local storage, like the localStorageEviction part of kubelet's eviction manager.
import { join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { tryProgram } from '../../../base/host/program.ts';
import { sumContainerResources } from '../../../kube/machinery/pod.ts';
import { quantityValue } from '../../../kube/machinery/quantity.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { findContainer } from '../../pod/spec.ts';
import type { PodContext } from './context.ts';

const EPHEMERAL_STORAGE = 'ephemeral-storage';

/** Returns kubelet's message for the first storage limit that the Pod exceeds. Only limited storage is measured. */
export async function checkStorageLimits(
  context: PodContext,
  running: readonly Container[],
): Promise<string | undefined> {
  const { pod, files, host } = context;
  const podLimit = sumContainerResources(pod.spec, 'limits')[EPHEMERAL_STORAGE];
  const exceeds = (bytes: number, limit = '0'): boolean => quantityValue(limit) > 0 && bytes > quantityValue(limit);
  let total = 0;
  for (const { name, emptyDir } of pod.spec.volumes ?? []) {
    if (!emptyDir || emptyDir.medium || !(emptyDir.sizeLimit ?? podLimit)) continue;
    const bytes = await diskUsage(files.volume(name));
    if (exceeds(bytes, emptyDir.sizeLimit)) {
      return `Usage of EmptyDir volume "${name}" exceeds the limit "${emptyDir.sizeLimit}". `;
    }
    total += bytes;
  }
  if (!podLimit) return undefined;

  let containerMessage: string | undefined;
  for (const { id, config } of running) {
    const stats = await host.runtime.containerStats(id).catch(ignoring('not-found'));
    const bytes = (stats?.writableLayer.bytes ?? 0) + (await diskUsage(join(files.logs, config.name)));
    const limit = findContainer(pod, config.name)?.spec.resources?.limits?.[EPHEMERAL_STORAGE];
    if (exceeds(bytes, limit))
      containerMessage ??= `Container ${config.name} exceeded its local ephemeral storage limit "${limit}". `;
    total += bytes;
  }
  if (exceeds(total, podLimit))
    return `Pod ephemeral local storage usage exceeds the total limit of containers ${podLimit}. `;
  return containerMessage;
}

/** Ignores du's exit code: du fails if a file disappears while it counts, but it still prints the total. */
async function diskUsage(directory: string): Promise<number> {
  const { stdout } = await tryProgram('du', ['--summarize', '--one-file-system', '--block-size=1', directory]);
  return Number.parseInt(stdout) || 0;
}
