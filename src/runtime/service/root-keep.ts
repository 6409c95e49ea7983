// Kept roots: instances that outlive their container. Under the local API, a PVC owns the instance, and the runtime
// only marks it. Under kubelet, the Pod owns it: the records of the Pod's sandboxes name it, and it is deleted with the
// last one.
import { ignoring, LxpodError } from '../../base/errors.ts';
import type { ContainerConfig } from '../config.ts';
import type { NewInstance } from '../engine/instance-api.ts';
import { deleteKeptInstance, findKeptInstance, isKept } from '../engine/kept-instance.ts';
import { type ContainerRecord, getRootKind, type KeptRoot, type SandboxRecord } from '../store/records.ts';
import { waitForMonitorExit } from './container-exit.ts';
import { failStart } from './container-start.ts';
import type { Context } from './context.ts';
import { reportUndoneSettings } from './engine-notices.ts';
import { createWithRoot } from './root-create.ts';
import { rootInUseError } from './root-volume.ts';

export function keepContainerRoot(context: Context, id: string): Promise<void> {
  return context.containers.withRecord(id, async (container) => {
    if (getRootKind(container) !== 'instance')
      throw new LxpodError('invalid', `the container ${container.config.name} has no root of its own to keep`);
    await markKept(context, container);
  });
}

/** The caller holds the container's lock. */
async function markKept(context: Context, container: ContainerRecord): Promise<void> {
  const { id, config } = container;
  await context.instances.keep(container, config.imageName ?? config.image).catch(ignoring('not-found'));
  await context.containers.update(id, { keptInstance: true });
}

/** Gives the container a new instance, or the kept one that holds its root. The caller holds the container's lock. */
export async function ensureInstance(context: Context, container: ContainerRecord, plan: NewInstance): Promise<void> {
  const { id, sandboxId, instance, config } = container;
  const kind = getRootKind(container);
  const keepsForPod = config.keepsRootForPod && (kind === 'instance' || kind === 'kept');
  // This is recorded before the instance is marked, so that a crash can't leave a kept instance with no owner.
  if (keepsForPod) await addKeptRoots(context, sandboxId, [{ container: config.name, instance }]);
  if (kind === 'kept') return reuseInstance(context, container, plan);
  if (kind === 'instance') await createWithRoot(context, container, plan);
  else await context.instances.create(id, plan, { unpacks: false });
  if (keepsForPod) await markKept(context, container);
}

/** Fails earlier attempts that never started. Kubelet abandons those, and the new one needs their instance. */
export async function failSupersededContainers(context: Context, container: ContainerRecord): Promise<void> {
  const podOf = ({ sandboxId }: ContainerRecord): string | undefined => context.sandboxes.find(sandboxId)?.config.uid;
  const isEarlier = (other: ContainerRecord): boolean =>
    podOf(other) === podOf(container) &&
    other.config.name === container.config.name &&
    (other.config.attempt ?? 0) < (container.config.attempt ?? 0);
  for (const { id } of context.containers.list().filter(isEarlier)) {
    await context.containers.withRecordIfExists(id, async ({ state }) => {
      if (state === 'created') await failStart(context, id, { message: 'a later container has taken its root' });
    });
  }
}

/** Call this in the same tick as `add`, so that of two containers that want one instance, the second is refused. */
export function checkInstanceNotInUse(context: Context, { instance, keptInstance }: ContainerRecord): void {
  if (!keptInstance) return;
  if (context.containers.list().some((other) => other.instance === instance && other.state !== 'exited'))
    throw rootInUseError();
}

async function reuseInstance(context: Context, container: ContainerRecord, plan: NewInstance): Promise<void> {
  const { id, instance, config } = container;
  const earlier = context.containers.list().filter((run) => run.instance === instance && run.id !== id);
  for (const run of earlier) await waitForMonitorExit(run);
  const image = earlier[0]?.config.imageName ?? config.imageName ?? config.image;
  const dropped = await context.instances.reuse(id, plan, image);
  const isUsers = (key: string): boolean => !earlier.some((run) => run.instanceSettings?.config[key]);
  reportUndoneSettings(context, container, dropped.filter(isUsers));
}

/** Returns the instance in which the Pod's previous container of this name ran, if the engine still has it. */
export async function findPreviousInstance(
  context: Context,
  sandbox: SandboxRecord,
  { name }: ContainerConfig,
): Promise<string | undefined> {
  const sandboxes = [sandbox, ...otherSandboxesOfPod(context, sandbox)];
  const recorded = sandboxes.flatMap(({ keptRoots = [] }) => keptRoots.filter(({ container }) => container === name));
  // Unkept instances count too, because the Pod may have asked to keep its roots only after that container was created.
  const runs = context.containers
    .list()
    .filter((run) => run.config.name === name && sandboxes.some(({ id }) => id === run.sandboxId))
    .filter((run) => run.state !== 'creating' && getRootKind(run) === 'instance')
    .sort((a, b) => (b.config.attempt ?? 0) - (a.config.attempt ?? 0));
  for (const { instance } of [...recorded, ...runs]) {
    const found = await findKeptInstance(context.engine, instance);
    // An instance whose creation never finished has no mark, and is about to be removed.
    if (found && (isKept(found) || runs.some((run) => run.instance === instance))) return instance;
  }
  return undefined;
}

/** Passes a removed sandbox's kept roots on to another sandbox of its Pod, or deletes them if there is none. */
export async function releaseKeptRoots(context: Context, sandbox: SandboxRecord): Promise<void> {
  const { keptRoots = [] } = sandbox;
  if (keptRoots.length === 0) return;
  const [successor] = otherSandboxesOfPod(context, sandbox);
  if (successor) return addKeptRoots(context, successor.id, keptRoots);
  for (const { instance } of keptRoots) await deleteKeptInstance(context.engine, instance);
}

function otherSandboxesOfPod(context: Context, { id, config }: SandboxRecord): SandboxRecord[] {
  return context.sandboxes.list().filter((other) => other.id !== id && other.config.uid === config.uid);
}

async function addKeptRoots(context: Context, id: string, added: readonly KeptRoot[]): Promise<void> {
  const { keptRoots = [] } = context.sandboxes.get(id);
  const others = keptRoots.filter(({ instance }) => !added.some((each) => each.instance === instance));
  // The change is made in memory first, because the Pod's containers are created concurrently.
  context.sandboxes.updateInMemory(id, { keptRoots: [...others, ...added] });
  await context.sandboxes.update(id, {});
}
