// Implements `Runtime.stopSandbox` and `Runtime.removeSandbox`.
import { settleAll } from '../../base/concurrency.ts';
import { step } from '../shim/steps.ts';
import { sandboxFile } from '../spec/sandbox.ts';
import { removeContainer, stopContainer } from './container-stop.ts';
import type { Context } from './context.ts';
import { releaseKeptRoots } from './root-keep.ts';
import { detachNetwork } from './sandbox-network.ts';

export function stopSandbox(context: Context, id: string): Promise<void> {
  return context.sandboxes.withRecordIfExists(id, async (sandbox) => {
    await killContainers(context, sandbox.id);
    await releaseResources(context, sandbox.id);
  });
}

export function removeSandbox(context: Context, id: string): Promise<void> {
  return context.sandboxes.withRecordIfExists(id, async (sandbox) => {
    await destroySandbox(context, sandbox.id);
    context.emit({ type: 'deleted', sandboxId: sandbox.id });
  });
}

/** Waits for a start that is in progress, and removes its leftovers if it failed. */
export function removeUnfinishedSandbox(context: Context, id: string): Promise<void> {
  return context.sandboxes.withRecordIfExists(id, async ({ state }) => {
    if (state === 'starting') await destroySandbox(context, id);
  });
}

/** Removes a sandbox in any state, with its containers. The caller holds the sandbox's lock. */
export async function destroySandbox(context: Context, id: string): Promise<void> {
  await killContainers(context, id);
  const removals = listContainerIds(context, id).map((container) => removeContainer(context, container));
  // The engine and the CNI plugins are both slow, and independent of each other, so they run concurrently.
  await settleAll(releaseResources(context, id), ...removals);
  // liblxc creates the cgroups again if a start was still in progress when lxpod was killed.
  await context.cgroups.remove(context.sandboxes.get(id).cgroup);
  await releaseKeptRoots(context, context.sandboxes.get(id));
  await context.sandboxes.delete(id);
}

async function killContainers(context: Context, id: string): Promise<void> {
  // From here on, no container can be created or started in the sandbox.
  if (context.sandboxes.get(id).state === 'ready') context.sandboxes.updateInMemory(id, { state: 'ended' });
  await Promise.all(listContainerIds(context, id).map((container) => stopContainer(context, container, 0)));
}

async function releaseResources(context: Context, id: string): Promise<void> {
  const sandbox = context.sandboxes.get(id);
  if (sandbox.state === 'stopped') return;
  await detachNetwork(context, sandbox);
  const shm = sandboxFile(context.sandboxes.directoryOf(id), 'shm');
  const unmounting = context.spawner.runSteps([step.tryUnmount([shm])]);
  await settleAll(context.cgroups.remove(sandbox.cgroup), unmounting);
  if (sandbox.state === 'starting') return;
  // A full disk must not keep a Pod from stopping, and all of the above is safe to repeat, so this only warns.
  context.sandboxes.updateInMemory(id, { state: 'stopped', attached: undefined, cardState: undefined });
  await context.sandboxes.update(id, {}).catch(context.onWarning);
  context.emit({ type: 'stopped', sandboxId: id });
}

function listContainerIds(context: Context, sandboxId: string): string[] {
  return context.containers.list().flatMap((container) => (container.sandboxId === sandboxId ? [container.id] : []));
}
