// Claims' volumes on the engine's pools, where the engine's own snapshots, quotas and exports apply to them.
import { chmod, mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Engine } from '../engine/engine.ts';
import { ignoring, LxpodError } from '../errors.ts';
import { defaultPaths } from '../host/paths.ts';
import { inspectInstallation } from '../runtime/instance/installation.ts';
import { Instances } from '../runtime/instance/instances.ts';

export interface PoolVolume {
  readonly pool: string;
  readonly name: string;
  /** The UID of its claim. lxpod changes no volume that lacks it. */
  readonly claim: string;
}

export interface Pools {
  /** Chooses the pool unless one is asked for, and says where the volume's data will be. It makes no volume. */
  place(name: string, pool: string | undefined): Promise<{ pool: string; path: string }>;
  /** Makes the volume, or gives the one that is there this size. With 0 bytes it has no quota. */
  ensure(volume: PoolVolume, bytes: number): Promise<void>;
  remove(volume: PoolVolume): Promise<void>;
}

export const VOLUME_MARK = 'user.lxpod.claim';
/** Holds the state folder of the lxpod that made it, as several can share an engine. */
export const STATE_MARK = 'user.lxpod.state';
/** On a pool, that lxpod made it. On a volume, the pool that it was made in. */
export const POOL_MARK = 'user.lxpod.pool';
/** The engines mount other drivers' volumes only while an instance has them as a device. */
const DRIVERS = ['btrfs', 'dir'];
export const OWN_POOL = 'lxpod';
/** Any user of a Pod may write to its volume. The folder above this one keeps the host's users out. */
const DATA = 'data';

export interface EnginePool {
  readonly name: string;
  readonly driver: string;
  readonly description: string;
  readonly config: Readonly<Record<string, string>>;
  readonly used_by: readonly string[] | null;
}

export function listPools(engine: Engine): Promise<EnginePool[]> {
  return engine.call('GET', '/1.0/storage-pools?recursion=1');
}

/** The pools whose files can be reached from the host at any time. */
export async function usablePools(engine: Engine): Promise<string[]> {
  return (await listPools(engine)).filter(({ driver }) => DRIVERS.includes(driver)).map(({ name }) => name);
}

export function volumeUrl({ pool, name }: Omit<PoolVolume, 'claim'>): string {
  return `/1.0/storage-pools/${encodeURIComponent(pool)}/volumes/custom/${encodeURIComponent(name)}`;
}

/** Where the Pods' files are, in a volume or in one of its snapshots. */
export async function dataFolder(
  engine: Engine,
  { pool, name }: Omit<PoolVolume, 'claim'>,
  snapshot?: string,
): Promise<string> {
  const { folder } = await inspectInstallation(engine);
  const place =
    snapshot === undefined ? ['custom', `default_${name}`] : ['custom-snapshots', `default_${name}`, snapshot];
  return join(folder, 'storage-pools', pool, ...place, DATA);
}

export function enginePools(engine: () => Engine): Pools {
  const find = async (volume: PoolVolume): Promise<Record<string, string> | undefined> => {
    const found = await engine()
      .call<{ config: Record<string, string> }>('GET', volumeUrl(volume))
      .catch(ignoring('not-found'));
    if (!found || found.config[VOLUME_MARK] === volume.claim) return found?.config;
    throw new LxpodError('invalid', `the volume ${volume.name} in the pool ${volume.pool} was not made for this claim`);
  };

  return {
    async place(name, asked) {
      const pool = await choosePool(engine(), asked);
      return { pool, path: await dataFolder(engine(), { pool, name }) };
    },
    async ensure(volume, bytes) {
      const { pool, name, claim } = volume;
      const present = await find(volume);
      const marks = { [VOLUME_MARK]: claim, [POOL_MARK]: pool, [STATE_MARK]: defaultPaths().state };
      const config = { ...present, size: String(bytes), ...marks };
      if (present) await engine().settle('PUT', volumeUrl(volume), { body: { config } });
      else
        await engine().settle('POST', `/1.0/storage-pools/${encodeURIComponent(pool)}/volumes/custom`, {
          body: { name, config },
        });
      const data = await dataFolder(engine(), volume);
      await chmod(dirname(data), 0o700);
      await mkdir(data).then(() => chmod(data, 0o777), ignoring('EEXIST'));
    },
    async remove(volume) {
      if (await find(volume)) await engine().settle('DELETE', volumeUrl(volume));
    },
  };
}

export async function choosePool(engine: Engine, asked: string | undefined): Promise<string> {
  const usable = await usablePools(engine);
  if (asked !== undefined) {
    if (usable.includes(asked)) return asked;
    const driver = (await listPools(engine)).find(({ name }) => name === asked)?.driver;
    const reason = driver ? `has the driver ${driver}, and claims need ${DRIVERS.join(' or ')}` : 'does not exist';
    throw new LxpodError('invalid', `the pool ${asked} ${reason}`);
  }
  const usual = await new Instances(engine).pool();
  const chosen = [usual, OWN_POOL].find((name) => usable.includes(name));
  if (chosen) return chosen;
  const body = { name: OWN_POOL, driver: 'dir', config: { [POOL_MARK]: 'true' } };
  await engine.settle('POST', '/1.0/storage-pools', { body });
  return OWN_POOL;
}
