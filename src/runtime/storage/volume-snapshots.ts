import { ignoring } from '../../base/errors.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { type Engine, postAndWait } from '../engine/engine.ts';
import type { VolumeSnapshots } from '../snapshots.ts';
import type { PoolVolume } from '../volumes.ts';
import { choosePool, dataDirectory, enginePools, listPools, usablePools, volumeUrl } from './pools.ts';

/** LXD 5.0 stores no time for a volume's snapshot, so lxpod puts it in the description. */
const TIME_PREFIX = 'Taken by lxpod at ';

/** Implements `VolumeSnapshots`, whose declaration says what each operation does. */
export function volumeSnapshots(engine: () => Engine): VolumeSnapshots {
  const url = (volume: PoolVolume, below = ''): Promise<string> => volumeUrl(engine(), volume, { below });
  const snapshotUrl = (volume: PoolVolume, name: string): Promise<string> =>
    url(volume, `/snapshots/${encodeURIComponent(name)}`);

  return {
    ...enginePools(engine),
    usablePools: () => usablePools(engine()),
    checkPool: (pool) => choosePool(engine(), pool),
    snapshotDirectory: (volume, name) => dataDirectory(engine(), volume, name),
    async isAtomic({ pool }) {
      return (await listPools(engine())).some(({ name, driver }) => name === pool && driver === 'btrfs');
    },
    async takeSnapshot(volume, name, signal) {
      await postAndWait(engine(), await url(volume, '/snapshots'), { body: { name }, signal });
    },
    async dateSnapshot(volume, name) {
      const body = { description: TIME_PREFIX + timestamp() };
      await engine().callAndWait('PUT', await snapshotUrl(volume, name), { body });
    },
    async listSnapshots(volume) {
      type Listed = { name: string; description: string; created_at?: string };
      const snapshots = await engine().call<Listed[] | null>('GET', await url(volume, '/snapshots?recursion=1'));
      return (snapshots ?? []).map(({ name, description, created_at: created = '' }) => {
        const time = Date.parse(description.startsWith(TIME_PREFIX) ? description.slice(TIME_PREFIX.length) : created);
        return { name: name.slice(name.indexOf('/') + 1), createdAt: time > 0 ? timestamp(time) : undefined };
      });
    },
    rollBack: async (volume, name) => engine().callAndWait('PUT', await url(volume), { body: { restore: name } }),
    async deleteSnapshot(volume, name) {
      const path = await snapshotUrl(volume, name);
      await engine().callAndWait('DELETE', path).catch(ignoring('not-found'));
    },
  };
}
