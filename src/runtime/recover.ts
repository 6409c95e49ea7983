// Takes a scope up again. What its last owner can have left, and what becomes of it:
//
// - A record from another boot: its processes are gone, so the sandbox has ended and a running container has exited.
// - A sandbox that is `starting`, or a container that is `creating`: no caller ever learnt its ID, so it is removed.
// - A container that is `starting`: it runs if its gate was opened, which its relay's socket shows; else it never will.
// - A container that is `running`: it may have exited since. Watching it finds that out from liblxc's log.
// - A folder whose record is missing or damaged: what it had is found by its ID, and removed.
import { existsSync } from 'node:fs';
import { bootId, isAlive } from '../base/host/process-id.ts';
import { recordExit, unknownExit, watchContainer } from './container/exit.ts';
import { containerPaths } from './container/places.ts';
import { failStart } from './container/start.ts';
import type { Context } from './context.ts';
import type { ContainerRecord } from './records.ts';
import type { Sweeper } from './sweep.ts';
import { INTERRUPTED_START } from './types.ts';

export async function recover(context: Context, sweeper: Sweeper): Promise<void> {
  const [sandboxes, containers] = await Promise.all([context.sandboxes.load(), context.containers.load()]);
  markDeadSandboxes(context);
  await Promise.all(context.containers.list().map((container) => recoverContainer(context, container)));
  await sweeper.removeLost({ sandboxes, containers });
  sweeper.sweep();
}

export function markDeadSandboxes(context: Context): void {
  for (const sandbox of context.sandboxes.list()) {
    if (sandbox.state !== 'ready' || (sandbox.bootId === bootId() && isAlive(sandbox.holder))) continue;
    context.sandboxes.updateInMemory(sandbox.id, { state: 'ended' });
    context.emit({ type: 'stopped', sandboxId: sandbox.id });
  }
}

async function recoverContainer(context: Context, container: ContainerRecord): Promise<void> {
  const { id, state, processes } = container;
  if (state !== 'starting' && state !== 'running') return;
  if (container.bootId !== bootId())
    return recordExit(context, id, unknownExit('the machine restarted while the container ran'));
  if (!existsSync(containerPaths(context, id).shimSocket))
    return failStart(context, id, { message: INTERRUPTED_START, interrupted: true });
  context.containers.updateInMemory(id, { state: 'running' });
  watchContainer(context, id);
  if (!isAlive(processes?.init)) await context.exits.get(id);
}
