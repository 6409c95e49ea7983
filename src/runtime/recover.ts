// Takes a scope up again. What its last owner can have left, and what becomes of it:
//
// - A record from another boot: its processes are gone, so the sandbox has ended and a running container has exited.
// - A sandbox that is `starting`, or a container that is `creating`: no caller ever learnt its ID, so it is removed.
// - A container that is `starting`: it runs if its gate was opened, which its relay's socket shows; else it never will.
// - A container that is `running`: it may have exited since. Watching it finds that out from liblxc's log.
// - A folder whose record is missing or damaged: its instance or its cgroup is found by name, and removed.
import { existsSync } from 'node:fs';
import { LxpodError } from '../errors.ts';
import { removeTree } from '../host/mounts.ts';
import { bootId, isAlive } from '../host/process-id.ts';
import { isSandboxCgroup } from './cgroups/placement.ts';
import { recordExit, unknownExit, watchContainer } from './container/exit.ts';
import { placesOf } from './container/places.ts';
import { removeContainer } from './container/remove.ts';
import { abandonStart } from './container/start.ts';
import type { Context } from './context.ts';
import type { ContainerRecord } from './records.ts';
import { removeSandbox } from './sandbox/stop.ts';
import { INTERRUPTED_START } from './types.ts';

export async function recover(context: Context): Promise<void> {
  const [lostSandboxes, lostContainers] = await Promise.all([context.sandboxes.load(), context.containers.load()]);
  noticeDeadHolders(context);
  await Promise.all(context.containers.all().map((container) => recoverContainer(context, container)));

  const unborn = context.sandboxes.all().filter(({ state }) => state === 'starting');
  const strays = context.containers
    .all()
    .filter(({ state, sandboxId }) => state === 'creating' || !context.sandboxes.find(sandboxId));
  // What can't be removed now, as the engine is down, stays on record for the next time. No caller sees these, so none
  // waits for them: an engine that is still unpacking one can take minutes.
  for (const { id } of strays) removeContainer(context, id).catch(context.onWarning);
  for (const { id } of unborn) removeSandbox(context, id).catch(context.onWarning);
  for (const id of lostContainers) await removeLostContainer(context, id).catch(context.onWarning);
  for (const id of lostSandboxes) await removeLostSandbox(context, id).catch(context.onWarning);
}

export function noticeDeadHolders(context: Context): void {
  for (const sandbox of context.sandboxes.all()) {
    if (sandbox.state !== 'ready' || (sandbox.bootId === bootId() && isAlive(sandbox.holder))) continue;
    context.sandboxes.note(sandbox.id, { state: 'ended' });
    context.emit({ type: 'stopped', sandboxId: sandbox.id });
  }
}

async function recoverContainer(context: Context, container: ContainerRecord): Promise<void> {
  const { id, state, processes } = container;
  if (state !== 'starting' && state !== 'running') return;
  if (container.bootId !== bootId())
    return recordExit(context, id, unknownExit('the machine restarted while the container ran'));
  if (!existsSync(placesOf(context, id).relaySocket)) return abandonStart(context, id, INTERRUPTED_START);
  context.containers.note(id, { state: 'running' });
  watchContainer(context, id);
  if (!isAlive(processes?.init)) await context.exits.get(id);
}

async function removeLostContainer(context: Context, id: string): Promise<void> {
  const instance = await context.instances.findByContainer(id);
  if (instance) {
    context.onWarning(new LxpodError('invalid', `the record of ${instance.instance} is damaged, so it is removed`));
    await context.instances.remove(instance);
  }
  await removeTree(placesOf(context, id).shared);
  await context.images.release(id);
  await context.containers.delete(id);
}

async function removeLostSandbox(context: Context, id: string): Promise<void> {
  for (const cgroup of await context.cgroups.all()) {
    if (isSandboxCgroup(cgroup, id)) await context.cgroups.remove(cgroup);
  }
  await context.sandboxes.delete(id);
}
