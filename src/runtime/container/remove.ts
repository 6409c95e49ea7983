import { removeTree } from '../../base/host/mounts.ts';
import type { Context } from '../context.ts';
import type { ContainerRecord } from '../records.ts';
import { untilMonitorHasEnded } from './exit.ts';
import { placesOf } from './places.ts';
import { endContainer } from './stop.ts';

export function volumeLease(id: string, index: number): string {
  return `${id}-${index}`;
}

export function removeContainer(context: Context, id: string): Promise<void> {
  return context.containers.ifThere(id, async (container) => {
    await endContainer(context, container, 0);
    await discardContainer(context, container);
    context.emit({ type: 'deleted', sandboxId: container.sandboxId, containerId: container.id });
  });
}

/** Waits for a creation that is under way, and removes what it has left if it failed. */
export function removeUnfinishedContainer(context: Context, id: string): Promise<void> {
  return context.containers.ifThere(id, async (container) => {
    if (container.state === 'creating') await discardContainer(context, container);
  });
}

/** Removes whatever there is of a container that doesn't run. The caller has its turn. */
export async function discardContainer(context: Context, container: ContainerRecord): Promise<void> {
  const { id, cgroups, config } = container;
  await context.cgroups.kill(cgroups.outer);
  await untilMonitorHasEnded(container);
  await removeTree(placesOf(context, id).shared);
  await context.instances.remove(container);
  await Promise.all([context.cgroups.remove(cgroups.outer), context.cgroups.remove(cgroups.monitor)]);
  await removeTree(placesOf(context, id).staging);
  const volumes = (config.mounts ?? []).flatMap(({ source }, index) =>
    typeof source === 'string' ? [] : [volumeLease(id, index)],
  );
  for (const holder of [id, ...volumes]) await context.images.release(holder);
  await context.containers.delete(id);
}
