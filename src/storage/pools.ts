// Claims' volumes on the engine's pools, where the engine's own snapshots, quotas and exports apply to them.
import { chmod, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Engine } from '../engine/engine.ts';
import { ignoring, LxpodError } from '../errors.ts';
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
  /** Makes the volume, or gives the one that is there this size. */
  ensure(volume: PoolVolume, bytes: number): Promise<void>;
  remove(volume: PoolVolume): Promise<void>;
}

const MARK = 'user.lxpod.claim';
/** The engines mount other drivers' volumes only while an instance has them as a device. */
const DRIVERS = ['btrfs', 'dir'];
const OWN_POOL = 'lxpod';
/** Any user of a Pod may write to its volume. The folder above this one keeps the host's users out. */
const DATA = 'data';

export function enginePools(engine: () => Engine): Pools {
  const urlOf = ({ pool, name }: PoolVolume): string =>
    `/1.0/storage-pools/${encodeURIComponent(pool)}/volumes/custom/${encodeURIComponent(name)}`;
  const folderOf = async (pool: string, name: string): Promise<string> =>
    join((await inspectInstallation(engine())).folder, 'storage-pools', pool, 'custom', `default_${name}`);
  const find = async (volume: PoolVolume): Promise<Record<string, string> | undefined> => {
    const found = await engine()
      .call<{ config: Record<string, string> }>('GET', urlOf(volume))
      .catch(ignoring('not-found'));
    if (!found || found.config[MARK] === volume.claim) return found?.config;
    throw new LxpodError('invalid', `the volume ${volume.name} in the pool ${volume.pool} was not made for this claim`);
  };

  return {
    async place(name, asked) {
      const pool = await choosePool(engine(), asked);
      return { pool, path: join(await folderOf(pool, name), DATA) };
    },
    async ensure(volume, bytes) {
      const { pool, name, claim } = volume;
      const present = await find(volume);
      const config = { ...present, size: String(bytes), [MARK]: claim };
      if (present) await engine().settle('PUT', urlOf(volume), { body: { config } });
      else
        await engine().settle('POST', `/1.0/storage-pools/${encodeURIComponent(pool)}/volumes/custom`, {
          body: { name, config },
        });
      const folder = await folderOf(pool, name);
      await chmod(folder, 0o700);
      await mkdir(join(folder, DATA)).then(() => chmod(join(folder, DATA), 0o777), ignoring('EEXIST'));
    },
    async remove(volume) {
      if (await find(volume)) await engine().settle('DELETE', urlOf(volume));
    },
  };
}

async function choosePool(engine: Engine, asked: string | undefined): Promise<string> {
  const pools = await engine.call<{ name: string; driver: string }[]>('GET', '/1.0/storage-pools?recursion=1');
  const usable = pools.filter(({ driver }) => DRIVERS.includes(driver)).map(({ name }) => name);
  if (asked !== undefined) {
    if (usable.includes(asked)) return asked;
    const driver = pools.find(({ name }) => name === asked)?.driver;
    const reason = driver ? `has the driver ${driver}, and claims need ${DRIVERS.join(' or ')}` : 'does not exist';
    throw new LxpodError('invalid', `the pool ${asked} ${reason}`);
  }
  const usual = await new Instances(engine).pool();
  const chosen = [usual, OWN_POOL].find((name) => usable.includes(name));
  if (!chosen) await engine.settle('POST', '/1.0/storage-pools', { body: { name: OWN_POOL, driver: 'dir' } });
  return chosen ?? OWN_POOL;
}
