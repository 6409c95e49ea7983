// Recovers a scope when it is opened. Its previous owner can have left these behind:
//
// - A record from another boot. Its processes are gone, so the sandbox has ended, and a running container has exited.
// - A sandbox that is `starting`, or a container that is `creating`. No caller ever got its ID, so it is removed.
// - A container that is `starting`. It runs if its shim's socket exists, and otherwise it never will.
// - A container that is `running`. It may have exited or asked for a reboot since, which `supervise` finds out.
// - A directory whose record is missing or damaged. Its resources are found by its ID, and removed.
import { existsSync } from 'node:fs';
import { errorMessage, ignoring, LxpodError } from '../../base/errors.ts';
import { removeTree } from '../../base/host/mounts.ts';
import { bootId, isAlive } from '../../base/host/process.ts';
import { KEEP_ROOT_ANNOTATION } from '../../kube/types/lxpod.ts';
import { isContainerCgroup, isSandboxCgroup, monitorCgroup } from '../cgroups/paths.ts';
import type { InstanceRef } from '../engine/instances.ts';
import { isKept } from '../engine/kept-instance.ts';
import { CONTAINER_ID_KEY, POD_KEY } from '../engine/keys.ts';
import { containerPaths } from '../store/container-paths.ts';
import type { ContainerRecord } from '../store/records.ts';
import { recordExit, unknownExit } from './container-exit.ts';
import { failStart } from './container-start.ts';
import { removeContainer, removeUnfinishedContainer } from './container-stop.ts';
import { supervise } from './container-supervisor.ts';
import type { Context } from './context.ts';
import { detachLostSandbox } from './sandbox-network.ts';
import { removeUnfinishedSandbox } from './sandbox-stop.ts';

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
  const { id, state, rebooting } = container;
  if (state !== 'starting' && state !== 'running') return;
  if (container.bootId !== bootId())
    return recordExit(context, id, unknownExit('the machine restarted while the container ran'));
  if (!rebooting && !existsSync(containerPaths(context, id).shimSocket))
    return failStart(context, id, { message: 'lxpod was stopped during the start', interrupted: true });
  await supervise(context, id);
}

const STRAYS = 'strays';

type Removal = (context: Context, id: string) => Promise<void>;

/**
 * Removes the sandboxes and containers that no caller knows of, because they were never finished or their record is
 * lost. A removal fails while the engine or a CNI plugin does, so each is retried until it succeeds.
 */
export class Sweeper {
  readonly #context: Context;
  readonly #lost = new Map<string, Removal>();
  readonly #inFlight = new Set<string>();
  /** Each removal's last error, so that a persistent failure is reported only once. */
  readonly #lastErrors = new Map<string, string>();

  constructor(context: Context) {
    this.#context = context;
  }

  /** Returns after one attempt at each. Their processes have been killed by then. */
  async removeLost(lost: { sandboxes: readonly string[]; containers: readonly string[] }): Promise<void> {
    for (const id of lost.containers) this.#lost.set(id, removeLostContainer);
    for (const id of lost.sandboxes) this.#lost.set(id, removeLostSandbox);
    for (const [id, remove] of this.#lost) await this.#attempt(id, remove);
  }

  /** Starts the removals that are due. It doesn't wait, as one can take minutes while the engine unpacks an image. */
  sweep(): void {
    const { sandboxes, containers } = this.#context;
    const due = new Map(this.#lost).set(STRAYS, removeStrays);
    for (const { id, state, sandboxId } of containers.list()) {
      if (!sandboxes.find(sandboxId)) due.set(id, removeContainer);
      else if (state === 'creating') due.set(id, removeUnfinishedContainer);
    }
    for (const { id, state } of sandboxes.list()) if (state === 'starting') due.set(id, removeUnfinishedSandbox);
    for (const id of this.#lastErrors.keys()) if (!due.has(id)) this.#lastErrors.delete(id);
    for (const [id, remove] of due) if (!this.#inFlight.has(id)) void this.#attempt(id, remove);
  }

  async #attempt(id: string, remove: Removal): Promise<void> {
    this.#inFlight.add(id);
    try {
      await remove(this.#context, id);
      this.#lost.delete(id);
    } catch (error) {
      if (this.#lastErrors.get(id) !== errorMessage(error)) this.#context.onWarning(error);
      this.#lastErrors.set(id, errorMessage(error));
    } finally {
      this.#inFlight.delete(id);
    }
  }
}

/** An unavailable engine is ignored here, because `Runtime.status` reports it. */
async function removeStrays({ instances }: Context): Promise<void> {
  await instances.removeStrays().catch(ignoring('unavailable'));
}

function removeLostContainer(context: Context, id: string): Promise<void> {
  const { containers, instances, images } = context;
  return containers.withLock(id, async () => {
    await removeCgroups(context, (path) => isContainerCgroup(path, id));
    const ref = await instances.findByContainer(id);
    if (ref) {
      const outcome = (await keepIfAnnotated(context, ref)) ? 'it is stopped, and keeps its root' : 'it is removed';
      context.onWarning(new LxpodError('invalid', `the record of ${ref.instance} is damaged, so ${outcome}`));
      await instances.remove(ref);
      await context.cgroups.remove(monitorCgroup(ref.instance));
    }
    await removeTree(containerPaths(context, id).runDirectory);
    for (const leaseId of await images.listLeases()) if (leaseId.startsWith(id)) await images.release(leaseId);
    await containers.delete(id);
  });
}

/** Returns whether the instance holds a kept root. Version 0.2.0 marked none, so the Pod's annotation counts too. */
async function keepIfAnnotated({ instances, sandboxes }: Context, ref: InstanceRef): Promise<boolean> {
  const instance = await instances.get(ref).catch(ignoring('not-found'));
  if (!instance || isKept(instance)) return instance !== undefined;
  const { [POD_KEY]: pod, 'user.network-config': ofSystemContainer, [CONTAINER_ID_KEY]: id } = instance.config;
  const ofPod = sandboxes.list().filter(({ config }) => `${config.namespace}/${config.name}` === pod);
  const isAnnotated = ofPod.some(({ config }) => config.annotations?.[KEEP_ROOT_ANNOTATION] === 'true');
  if (!isAnnotated || ofSystemContainer === undefined || id !== ref.id) return false;
  await instances.keep(ref, instance.config['volatile.base_image'] ?? '');
  return true;
}

function removeLostSandbox(context: Context, id: string): Promise<void> {
  const { sandboxes } = context;
  return sandboxes.withLock(id, async () => {
    if (await removeCgroups(context, (path) => isSandboxCgroup(path, id)))
      context.onWarning(new LxpodError('invalid', `the record of the sandbox ${id} is damaged, so it is removed`));
    await detachLostSandbox(context, id);
    await sandboxes.delete(id);
  });
}

/** Returns whether any cgroup matched. */
async function removeCgroups({ cgroups }: Context, matches: (path: string) => boolean): Promise<boolean> {
  const found = (await cgroups.list()).filter(matches);
  for (const path of found) await cgroups.remove(path);
  return found.length > 0;
}
