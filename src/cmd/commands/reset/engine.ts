// What an engine has of lxpod's beside instances and volumes.
import { ignoring } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import type { Settings } from '../../../runtime/engine/instance-api.ts';
import { POOL_KEY } from '../../../runtime/engine/keys.ts';
import { ImageStore } from '../../../runtime/image/store.ts';
import { listEngineImages, SystemImages } from '../../../runtime/image/system-images.ts';
import { listPools, OWN_POOL } from '../../../runtime/storage/pools.ts';
import { BRIDGE_MARK, networkPath } from '../../lxe/bridge.ts';

type Warn = (message: string) => void;

const EMPTY_IMAGE = 'An empty root, for the containers that lxpod runs from OCI images';

/** Those that the engine lacked until lxpod pulled them, unless the user has since given them an alias. */
export async function removePulledImages(engine: Engine, paths: Paths, onWarning: Warn): Promise<void> {
  const store = new ImageStore(paths);
  const catalog = await store.read().catch(ignoring('invalid', 'unsupported'));
  if (!catalog)
    onWarning(`the list of images can't be read, so system images that lxpod pulled stay in ${engine.title}`);
  const images = new SystemImages(store, engine);
  for (const record of catalog ?? []) if (record.kind === 'system') await images.deleteFromEngine(record);
}

export async function removeEmptyImage(engine: Engine): Promise<void> {
  for (const image of await listEngineImages(engine)) {
    const { properties } = image as { properties?: Settings | null };
    if (properties?.description === EMPTY_IMAGE && !image.aliases?.length)
      await engine.callAndWait('DELETE', `/1.0/images/${image.fingerprint}`);
  }
}

export async function removeOwnPool(engine: Engine, onWarning: Warn): Promise<void> {
  const pool = (await listPools(engine)).find(({ name, config }) => name === OWN_POOL && config[POOL_KEY]);
  if (!pool) return;
  if (pool.used_by?.length) onWarning(`the pool ${OWN_POOL} stays, as it is not empty`);
  else await engine.callAndWait('DELETE', `/1.0/storage-pools/${OWN_POOL}`);
}

/** The bridges that `lxe` made. */
export async function removeEngineBridges(engine: Engine, onWarning: Warn): Promise<void> {
  type Network = { name: string; config: Settings | null; used_by: string[] | null };
  for (const { name, config, used_by: users } of await engine.call<Network[]>('GET', '/1.0/networks?recursion=1')) {
    if (!config?.[BRIDGE_MARK]) continue;
    if (users?.length) onWarning(`the bridge ${name} stays, as ${users.join(', ')} uses it`);
    else await engine.callAndWait('DELETE', networkPath(name));
  }
}
