import { join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { tryProgram } from '../../../base/host/program.ts';
import { sumContainerResources } from '../../../kube/machinery/pod.ts';
import { quantityValue } from '../../../kube/machinery/quantity.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { memberNamed } from '../spec.ts';
import type { PodContext } from './types.ts';

const STORAGE = 'ephemeral-storage';

/** In kubelet's words, the first limit on disk space that the Pod has passed. Only what has a limit is measured. */
export async function storageExcess(context: PodContext, running: readonly Container[]): Promise<string | undefined> {
  const { pod, files, host } = context;
  const podLimit = sumContainerResources(pod.spec, 'limits')[STORAGE];
  const passes = (bytes: number, limit = '0'): boolean => quantityValue(limit) > 0 && bytes > quantityValue(limit);
  let total = 0;
  for (const { name, emptyDir } of pod.spec.volumes ?? []) {
    if (!emptyDir || emptyDir.medium || !(emptyDir.sizeLimit ?? podLimit)) continue;
    const bytes = await diskUsage(files.volume(name));
    if (passes(bytes, emptyDir.sizeLimit)) {
      return `Usage of EmptyDir volume "${name}" exceeds the limit "${emptyDir.sizeLimit}". `;
    }
    total += bytes;
  }
  if (!podLimit) return undefined;

  let ofContainer: string | undefined;
  for (const { id, config } of running) {
    const stats = await host.runtime.containerStats(id).catch(ignoring('not-found'));
    const bytes = (stats?.writableLayer.bytes ?? 0) + (await diskUsage(join(files.logs, config.name)));
    const limit = memberNamed(pod, config.name)?.spec.resources?.limits?.[STORAGE];
    if (passes(bytes, limit))
      ofContainer ??= `Container ${config.name} exceeded its local ephemeral storage limit "${limit}". `;
    total += bytes;
  }
  if (passes(total, podLimit))
    return `Pod ephemeral local storage usage exceeds the total limit of containers ${podLimit}. `;
  return ofContainer;
}

/** du fails when a file goes while it counts, and still prints the sum. */
async function diskUsage(directory: string): Promise<number> {
  const { stdout } = await tryProgram('du', ['--summarize', '--one-file-system', '--block-size=1', directory]);
  return Number.parseInt(stdout) || 0;
}
