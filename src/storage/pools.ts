// Claims' volumes on the engine's pools, where the engine's own snapshots, quotas and exports apply to them.
import { chmod, mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { createOnAllMembers, onThisMember } from '../engine/cluster.ts';
import type { Engine } from '../engine/engine.ts';
import { ignoring, LxpodError } from '../errors.ts';
import { defaultPaths } from '../host/paths.ts';
import { inspectInstallation } from '../runtime/instance/installation.ts';
import { Instances } from '../runtime/instance/instances.ts';
import { isSeenByHost, poolPath } from './engine-paths.ts';
import { STATE_MARK } from './ownership.ts';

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
export { STATE_MARK };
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
  /** `Pending` while a cluster's members are being told of it, and `Unavailable` if it could not be mounted. */
  readonly status: string;
  readonly config: Readonly<Record<string, string>>;
  readonly used_by: readonly string[] | null;
}

export function listPools(engine: Engine): Promise<EnginePool[]> {
  return engine.call('GET', '/1.0/storage-pools?recursion=1');
}

/** The pools whose files the engine has mounted at any time, if only in its own mount namespace. */
export async function mountedPools(engine: Engine): Promise<string[]> {
  const pools = await listPools(engine);
  return pools.filter(({ driver, status }) => DRIVERS.includes(driver) && status !== 'Pending').map(({ name }) => name);
}

/** The pools that can hold claims, as the host can mount their files in a container at any time. */
export async function usablePools(engine: Engine): Promise<string[]> {
  const [installation, pools] = await Promise.all([inspectInstallation(engine), mountedPools(engine)]);
  const seen = await Promise.all(pools.map((pool) => isSeenByHost(installation, poolPath(installation, pool))));
  return pools.filter((_, index) => seen[index]);
}

const volumesPath = (pool: string): string => `/1.0/storage-pools/${encodeURIComponent(pool)}/volumes/custom`;

/** The API path of a volume on this machine, or of what lies `below` it. */
export function volumeUrl(engine: Engine, { pool, name }: Omit<PoolVolume, 'claim'>, below = ''): Promise<string> {
  return onThisMember(engine, `${volumesPath(pool)}/${encodeURIComponent(name)}${below}`);
}

/** Where the Pods' files are, in a volume or in one of its snapshots. */
export async function dataFolder(
  engine: Engine,
  { pool, name }: Omit<PoolVolume, 'claim'>,
  snapshot?: string,
): Promise<string> {
  const installation = await inspectInstallation(engine);
  const place =
    snapshot === undefined ? ['custom', `default_${name}`] : ['custom-snapshots', `default_${name}`, snapshot];
  return poolPath(installation, pool, ...place, DATA);
}

export function enginePools(engine: () => Engine): Pools {
  const find = async (volume: PoolVolume): Promise<Record<string, string> | undefined> => {
    const found = await engine()
      .call<{ config: Record<string, string> }>('GET', await volumeUrl(engine(), volume))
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
      await choosePool(engine(), pool);
      const present = await find(volume);
      const marks = { [VOLUME_MARK]: claim, [POOL_MARK]: pool, [STATE_MARK]: defaultPaths().state };
      const config = { ...present, size: String(bytes), ...marks };
      if (present) await engine().settle('PUT', await volumeUrl(engine(), volume), { body: { config } });
      else
        await engine().settle('POST', await onThisMember(engine(), volumesPath(pool)), {
          body: { name, config },
        });
      const data = await dataFolder(engine(), volume);
      await chmod(dirname(data), 0o700);
      await mkdir(data).then(() => chmod(data, 0o777), ignoring('EEXIST'));
    },
    async remove(volume) {
      if (await find(volume)) await engine().settle('DELETE', await volumeUrl(engine(), volume));
    },
  };
}

export async function choosePool(engine: Engine, asked: string | undefined): Promise<string> {
  const usable = await usablePools(engine);
  if (asked !== undefined) {
    if (usable.includes(asked)) return asked;
    const found = (await listPools(engine)).find(({ name }) => name === asked);
    throw new LxpodError('invalid', `the pool ${asked} ${whyUnusable(engine, found)}`);
  }
  const usual = await new Instances(engine).pool();
  const chosen = [usual, OWN_POOL].find((name) => usable.includes(name));
  if (chosen) return chosen;
  await createOnAllMembers(engine, '/1.0/storage-pools', {
    perMember: { name: OWN_POOL, driver: 'dir' },
    rest: { config: { [POOL_MARK]: 'true' } },
  });
  return OWN_POOL;
}

function whyUnusable({ title }: Engine, pool: EnginePool | undefined): string {
  if (!pool) return 'does not exist';
  if (!DRIVERS.includes(pool.driver)) return `has the driver ${pool.driver}, and claims need ${DRIVERS.join(' or ')}`;
  if (pool.status === 'Pending') return `is still pending in ${title}'s cluster`;
  return `is mounted only in ${title}'s own mount namespace, as under the snap, where claims need a dir pool with no source`;
}
