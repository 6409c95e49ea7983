// Implements `Pools` with the engine's custom volumes, so that the engine's snapshots, quotas and exports apply.
import { chmod, mkdir, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { pathsFromEnv } from '../../base/host/paths.ts';
import { createOnAllMembers, onThisMember } from '../engine/cluster.ts';
import type { Engine } from '../engine/engine.ts';
import { inspectInstallation, isVisibleToHost, poolPath } from '../engine/installation.ts';
import type { Settings } from '../engine/instance-api.ts';
import { Instances } from '../engine/instances.ts';
import { CLAIM_KEY, POOL_KEY, RECORD_KEY, STATE_KEY } from '../engine/keys.ts';
import type { Pools, PoolVolume } from '../volumes.ts';
import { addGuard, hasGuard, removeGuard } from './guard.ts';
import { InstanceVolumes } from './instance-volumes.ts';

/** The engines mount other drivers' volumes only while an instance has them as a device. */
const MOUNTED_DRIVERS = ['btrfs', 'dir'];
export const OWN_POOL = 'lxpod';
/** The subdirectory that Pods mount. Any of their users may write to it, and its parent keeps the host's users out. */
const DATA_DIRECTORY = 'data';
/** The longest that a hanging engine can delay the daemon's shutdown. */
const MONITOR_TIMEOUT_MS = 10_000;
const RECHECK_DELAY_MS = 1000;

type VolumeRef = Pick<PoolVolume, 'pool' | 'name'>;

interface EngineVolume {
  readonly description: string;
  readonly config: Settings;
}

interface EnginePool {
  readonly name: string;
  readonly driver: string;
  /** `Pending` while a cluster's members are being configured, and `Unavailable` if the pool could not be mounted. */
  readonly status: string;
  readonly config: Readonly<Record<string, string>>;
  readonly used_by: readonly string[] | null;
}

export function listPools(engine: Engine, signal?: AbortSignal): Promise<EnginePool[]> {
  return engine.call('GET', '/1.0/storage-pools?recursion=1', { signal });
}

/** Lists the pools that the engine always has mounted, if only in its own mount namespace. */
export async function mountedPools(engine: Engine): Promise<string[]> {
  const pools = await listPools(engine);
  return pools
    .filter(({ driver, status }) => MOUNTED_DRIVERS.includes(driver) && status !== 'Pending')
    .map(({ name }) => name);
}

/** Lists the pools that can hold PVCs, because the host can mount their files in a container at any time. */
export async function usablePools(engine: Engine): Promise<string[]> {
  const [installation, pools] = await Promise.all([inspectInstallation(engine), mountedPools(engine)]);
  const seen = await Promise.all(pools.map((pool) => isVisibleToHost(installation, poolPath(installation, pool))));
  return pools.filter((_, index) => seen[index]);
}

export const volumesPath = (pool: string): string => `/1.0/storage-pools/${encodeURIComponent(pool)}/volumes/custom`;

/** Returns the API path of a volume on this host, with `below` appended. */
export function volumeUrl(
  engine: Engine,
  { pool, name }: VolumeRef,
  { below = '', signal }: { below?: string; signal?: AbortSignal } = {},
): Promise<string> {
  return onThisMember(engine, `${volumesPath(pool)}/${encodeURIComponent(name)}${below}`, signal);
}

/** Returns the directory that holds the Pods' files, in a volume or in one of its snapshots. */
export async function dataDirectory(engine: Engine, { pool, name }: VolumeRef, snapshot?: string): Promise<string> {
  const installation = await inspectInstallation(engine);
  const place =
    snapshot === undefined ? ['custom', `default_${name}`] : ['custom-snapshots', `default_${name}`, snapshot];
  return poolPath(installation, pool, ...place, DATA_DIRECTORY);
}

export function enginePools(engine: () => Engine): Pools {
  const [custom, instances] = [customVolumes(engine), new InstanceVolumes(engine)];
  return {
    ...custom,
    resize: (volume, bytes) =>
      volume.instance ? instances.resize(volume.instance, bytes) : custom.resize(volume, bytes),
    label: (volume, label) => (volume.instance ? instances.label(volume.instance, label) : custom.label(volume, label)),
    guard: (volume) => (volume.instance ? instances.guard(volume.instance) : custom.guard(volume)),
    unguard: (volume) => (volume.instance ? instances.unguard(volume.instance) : custom.unguard(volume)),
    hasVanished: (volume, path) =>
      volume.instance ? instances.hasVanished(volume.instance) : custom.hasVanished(volume, path),
    remove: (volume) => (volume.instance ? instances.remove(volume.instance) : custom.remove(volume)),
  };
}

function customVolumes(engine: () => Engine): Pools {
  // Changes are serialized, because each is a read-modify-write, and a guard must not reappear during a removal.
  const withLock = pLimit(1);
  const deadline = (): AbortSignal => AbortSignal.timeout(MONITOR_TIMEOUT_MS);

  const find = async (volume: PoolVolume, signal?: AbortSignal): Promise<EngineVolume | undefined> => {
    const url = await volumeUrl(engine(), volume, { signal });
    const found = await engine().find<EngineVolume>(url, signal);
    if (!found || found.config[CLAIM_KEY] === volume.claim) return found;
    throw new LxpodError('invalid', `the volume ${volume.name} in the pool ${volume.pool} was not made for this claim`);
  };
  /** Returns whether the volume exists. */
  const change = async (volume: PoolVolume, desired: Partial<EngineVolume>, signal?: AbortSignal): Promise<boolean> => {
    const present = await find(volume, signal);
    if (!present) return false;
    const { description = present.description } = desired;
    const config = { ...present.config, ...desired.config, ...ownershipSettings(volume) };
    if (description === present.description && isDeepStrictEqual(config, present.config)) return true;
    const url = await volumeUrl(engine(), volume, { signal });
    await engine().callAndWait('PUT', url, { body: { description, config }, signal });
    return true;
  };
  const isMissing = async (volume: PoolVolume, path: string): Promise<boolean> => {
    if (await stat(path).catch(ignoring('ENOENT'))) return false;
    const pool = (await listPools(engine(), deadline())).find(({ name }) => name === volume.pool);
    // The path may belong to the host's other engine, or the pool's disk may be missing.
    if (path !== (await dataDirectory(engine(), volume)) || (pool && pool.status !== 'Created'))
      throw new LxpodError('unavailable', `${engine().title} does not have the pool of ${path} mounted`);
    return true;
  };

  return {
    async place(name, requested) {
      const pool = await choosePool(engine(), requested);
      return { pool, path: await dataDirectory(engine(), { pool, name }) };
    },
    ensure: (volume, bytes) =>
      withLock(async () => {
        const { pool, name } = volume;
        await choosePool(engine(), pool);
        const config = { size: String(bytes), ...ownershipSettings(volume) };
        const body = { name, config };
        if (!(await change(volume, { config })))
          await engine().callAndWait('POST', await onThisMember(engine(), volumesPath(pool)), { body });
        await addGuard(engine(), volume);
        const data = await dataDirectory(engine(), volume);
        await chmod(dirname(data), 0o700);
        await mkdir(data).then(() => chmod(data, 0o777), ignoring('EEXIST'));
      }),
    async resize(volume, bytes) {
      if (await withLock(() => change(volume, { config: { size: String(bytes) } }))) return;
      throw new LxpodError('not-found', `the volume ${volume.name} is no longer in the pool ${volume.pool}`);
    },
    async label(volume, { description, record }) {
      await withLock(() => change(volume, { description, config: { [RECORD_KEY]: record } }, deadline()));
    },
    async guard(volume) {
      if (await hasGuard(engine(), volume, deadline())) return;
      await withLock(async () => {
        const signal = deadline();
        if (await find(volume, signal)) await addGuard(engine(), volume, signal);
      });
    },
    unguard: (volume) => withLock(() => removeGuard(engine(), volume)),
    async hasVanished(volume, path) {
      // This checks twice, as the directory is briefly gone during a btrfs rollback and the engine's shutdown.
      return (await isMissing(volume, path)) && sleep(RECHECK_DELAY_MS).then(() => isMissing(volume, path));
    },
    remove: (volume) =>
      withLock(async () => {
        const present = await find(volume);
        await removeGuard(engine(), volume);
        if (present) await engine().callAndWait('DELETE', await volumeUrl(engine(), volume));
      }),
  };
}

function ownershipSettings({ pool, claim }: PoolVolume): Settings {
  return { [CLAIM_KEY]: claim, [POOL_KEY]: pool, [STATE_KEY]: pathsFromEnv().state };
}

export async function choosePool(engine: Engine, requested: string | undefined): Promise<string> {
  const usable = await usablePools(engine);
  if (requested !== undefined) {
    if (usable.includes(requested)) return requested;
    const found = (await listPools(engine)).find(({ name }) => name === requested);
    throw new LxpodError('invalid', `the pool ${requested} ${whyUnusable(engine, found)}`);
  }
  const defaultPool = await new Instances(engine).pool();
  const chosen = [defaultPool, OWN_POOL].find((name) => usable.includes(name));
  if (chosen) return chosen;
  await createOnAllMembers(engine, '/1.0/storage-pools', {
    perMember: { name: OWN_POOL, driver: 'dir' },
    rest: { config: { [POOL_KEY]: 'true' } },
  });
  return OWN_POOL;
}

function whyUnusable({ title }: Engine, pool: EnginePool | undefined): string {
  if (!pool) return 'does not exist';
  if (!MOUNTED_DRIVERS.includes(pool.driver))
    return `has the driver ${pool.driver}, and claims need ${MOUNTED_DRIVERS.join(' or ')}`;
  if (pool.status === 'Pending') return `is still pending in ${title}'s cluster`;
  return `is mounted only in ${title}'s own mount namespace, as under the snap, where claims need a dir pool with no source`;
}
