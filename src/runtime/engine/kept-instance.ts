// A kept instance outlives its container, and the next container runs in it. Nothing is copied, and the root stays on
// its pool, whatever the driver. The instance is protected, so the engine refuses to delete it.
import { waitUntil } from '../../base/concurrency.ts';
import { hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import { pathsFromEnv } from '../../base/host/paths.ts';
import type { RootInfo } from '../runtime.ts';
import { listLocalInstances, STAY_ON_MEMBER } from './cluster.ts';
import { type Engine, waitForOperations } from './engine.ts';
import {
  BUSY_TIMEOUT_MS,
  findInstance,
  forceStop,
  getRootDisk,
  type Instance,
  instanceUrl,
  patchInstance,
  type Settings,
  withInstanceLock,
} from './instance-api.ts';
import { CONTAINER_ID_KEY, CREATED_KEY, DELETE_PROTECTION_KEY, IMAGE_KEY, KEPT_KEY, STATE_KEY } from './keys.ts';
import { findOverlayRoot } from './overlay-root.ts';

export function isKept({ name, config }: Pick<Instance, 'name' | 'config'>): boolean {
  return config[KEPT_KEY] === name;
}

/** Returns the settings that mark an instance as kept. Without `image`, its image name is left as it is. */
export function keptSettings(name: string, image?: string): Settings {
  const settings = {
    ...STAY_ON_MEMBER,
    [KEPT_KEY]: name,
    [DELETE_PROTECTION_KEY]: 'true',
    [STATE_KEY]: pathsFromEnv().state,
  };
  return image ? { ...settings, [IMAGE_KEY]: image } : settings;
}

/** Returns `keptSettings` for an instance that exists, with the key by which it is found again after a rename. */
export function keptMarks({ name, created_at: created }: Instance, image?: string): Settings {
  return { ...keptSettings(name, image), [CREATED_KEY]: created };
}

/** Whether this is the kept instance `name` under another name. An import of its export looks the same, but no copy. */
export function wasKeptAs(instance: Instance, name: string): boolean {
  const { config, created_at: created } = instance;
  return config[KEPT_KEY] === name && config[CREATED_KEY] === created && instance.name !== name;
}

/** Gives a kept instance its name back, because PVs and records refer to it by that. */
export function undoRename(engine: Engine, renamed: string, name: string): Promise<void> {
  return withInstanceLock(name, async () => {
    await waitForOperations(engine, renamed);
    if (!(await findInstance(engine, name))) await engine.callAndWait('POST', instanceUrl(renamed), { body: { name } });
  });
}

/** Finds a kept instance, and undoes a rename of it. If several instances could be the renamed one, it takes none. */
export async function findKeptInstance(engine: Engine, name: string): Promise<Instance | undefined> {
  const found = await findInstance(engine, name);
  if (found) return found;
  const [renamed, another] = (await listLocalInstances(engine)).filter((each) => wasKeptAs(each, name));
  if (renamed && !another) await undoRename(engine, renamed.name, name);
  return findInstance(engine, name);
}

export function getImageName({ config }: Pick<Instance, 'config'>): string {
  return config[IMAGE_KEY] ?? '';
}

export async function inspectKeptRoot(engine: Engine, name: string): Promise<RootInfo> {
  const instance = await findKeptInstance(engine, name);
  if (!instance)
    throw new LxpodError('not-found', `${engine.title} has lost the instance ${name}, which held the root`);
  const fingerprint = instance.config['volatile.base_image'];
  const [, { pool, size }] = getRootDisk(instance);
  return { image: getImageName(instance), imageId: fingerprint ? `sha256:${fingerprint}` : '', pool, size };
}

/**
 * Separates an instance from its container and leaves the root in place. It stops the instance, and clears `raw.lxc`,
 * which names the processes and cgroups of a Pod that is going away. `settings` are stored in the same request.
 */
export async function releaseInstance(engine: Engine, name: string, settings: Settings = {}): Promise<void> {
  const { status } = await engine.call<Instance>('GET', instanceUrl(name));
  if (status !== 'Stopped') await forceStop(engine, name);
  await (await findOverlayRoot(engine, name))?.flatten();
  await patchInstance(engine, name, { config: { 'raw.lxc': '', ...settings, [CONTAINER_ID_KEY]: '' } });
}

/** Succeeds if the instance is gone or isn't kept. Throws `wrong-state` if it is running. */
export async function deleteKeptInstance(engine: Engine, name: string): Promise<void> {
  const instance = await findInstance(engine, name);
  if (!instance || !isKept(instance)) return;
  if (instance.status !== 'Stopped') throw new LxpodError('wrong-state', `the instance ${name} is still running`);
  await deleteProtected(engine, name);
}

/** Kills the container that runs in a kept instance, if there is one, and deletes the instance. */
export async function forceDeleteKeptInstance(engine: Engine, name: string): Promise<void> {
  // This retries, because a container that was being created may still start in the instance.
  const isDeleted = await waitUntil(async () => {
    try {
      const instance = await findInstance(engine, name);
      if (instance && instance.status !== 'Stopped') await forceStop(engine, name);
      await deleteKeptInstance(engine, name);
      return true;
    } catch (error) {
      if (hasCode(error, 'failed', 'wrong-state')) return false;
      throw error;
    }
  }, BUSY_TIMEOUT_MS);
  if (!isDeleted) throw new LxpodError('timeout', `the instance ${name}, whose root was replaced, cannot be deleted`);
}

/** Deletes a stopped instance, whether or not the engine protects it. */
export async function deleteProtected(engine: Engine, name: string): Promise<void> {
  await withInstanceLock(name, async () => {
    await unprotect(engine, name);
    await engine.callAndWait('DELETE', instanceUrl(name));
  }).catch(ignoring('not-found'));
}

/** Takes away what keeps the engine from deleting a stopped instance. */
export async function unprotect(engine: Engine, name: string): Promise<void> {
  await (await findOverlayRoot(engine, name))?.unmount();
  await patchInstance(engine, name, { config: { [DELETE_PROTECTION_KEY]: 'false' } });
}
