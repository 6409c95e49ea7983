import { removeTree } from '../../../base/host/mounts.ts';
import { PodFiles } from './files.ts';
import { releaseHostResources } from './reservation.ts';
import type { PodHost } from './types.ts';

/** Removes all that a Pod has on the machine, and kills what still runs. The Pod must have no worker. */
export async function removePod(host: Pick<PodHost, 'runtime' | 'paths' | 'scope'>, uid: string): Promise<void> {
  const { runtime, paths, scope } = host;
  const sandboxes = runtime.listSandboxes().filter(({ config }) => config.uid === uid);
  await Promise.all(sandboxes.map(({ id }) => runtime.removeSandbox(id)));
  await releaseHostResources(paths, uid);
  await removeTree(new PodFiles(paths, scope, uid).directory);
}
