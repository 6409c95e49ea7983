import { removeTree } from '../../base/host/mounts.ts';
import type { Context } from '../context.ts';
import type { ContainerRecord } from '../records.ts';
import { waitForMonitorExit } from './exit.ts';
import { containerPaths } from './places.ts';
import { terminateContainer } from './stop.ts';

export function volumeLeaseId(id: string, index: number): string {
  return `${id}-${index}`;
}

export function removeContainer(context: Context, id: string): Promise<void> {
  return context.containers.withLockIfExists(id, async (container) => {
    await terminateContainer(context, container, 0);
    await destroyContainer(context, container);
    context.emit({ type: 'deleted', sandboxId: container.sandboxId, containerId: container.id });
  });
}

/** Waits for a creation that is under way, and removes what it has left if it failed. */
export function removeUnfinishedContainer(context: Context, id: string): Promise<void> {
  return context.containers.withLockIfExists(id, async (container) => {
    if (container.state === 'creating') await destroyContainer(context, container);
  });
}

/** Removes whatever there is of a container that doesn't run. The caller has its turn. */
export async function destroyContainer(context: Context, container: ContainerRecord): Promise<void> {
  const { id, cgroups, config } = container;
  await context.cgroups.kill(cgroups.outer);
  await waitForMonitorExit(container);
  await removeTree(containerPaths(context, id).runDirectory);
  await context.instances.remove(container);
  await Promise.all([context.cgroups.remove(cgroups.outer), context.cgroups.remove(cgroups.monitor)]);
  await removeTree(containerPaths(context, id).staging);
  const volumes = (config.mounts ?? []).flatMap(({ source }, index) =>
    typeof source === 'string' ? [] : [volumeLeaseId(id, index)],
  );
  for (const leaseId of [id, ...volumes]) await context.images.release(leaseId);
  await context.containers.delete(id);
}
