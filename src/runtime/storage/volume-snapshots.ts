// The engine's own snapshots of a PVC's volume. `VolumeSnapshots` says what each function promises.
import { ignoring } from '../../base/errors.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { type Engine, postAndWait } from '../engine/engine.ts';
import type { VolumeSnapshot } from '../snapshots.ts';
import type { PoolVolume } from '../volumes.ts';
import { listPools, volumeUrl } from './pools.ts';

/** LXD 5.0 stores no time for a volume's snapshot, so lxpod puts it in the description. */
const DESCRIPTION_PREFIX = 'Taken by lxpod at ';

const snapshotUrl = (engine: Engine, volume: PoolVolume, name: string): Promise<string> =>
  volumeUrl(engine, volume, { below: `/snapshots/${encodeURIComponent(name)}` });

export async function hasAtomicSnapshots(engine: Engine, { pool }: PoolVolume): Promise<boolean> {
  return (await listPools(engine)).some(({ name, driver }) => name === pool && driver === 'btrfs');
}

export async function takeSnapshot(
  engine: Engine,
  volume: PoolVolume,
  name: string,
  signal: AbortSignal,
): Promise<void> {
  return postAndWait(engine, await volumeUrl(engine, volume, { below: '/snapshots' }), { body: { name }, signal });
}

export async function dateSnapshot(engine: Engine, volume: PoolVolume, name: string): Promise<void> {
  return engine.callAndWait('PUT', await snapshotUrl(engine, volume, name), {
    body: { description: DESCRIPTION_PREFIX + timestamp() },
  });
}

export async function listSnapshots(engine: Engine, volume: PoolVolume): Promise<VolumeSnapshot[]> {
  type Listed = { name: string; description: string; created_at?: string };
  const snapshots = await engine.call<Listed[] | null>(
    'GET',
    await volumeUrl(engine, volume, { below: '/snapshots?recursion=1' }),
  );
  return (snapshots ?? []).map(({ name, description, created_at: created = '' }) => {
    const time = Date.parse(
      description.startsWith(DESCRIPTION_PREFIX) ? description.slice(DESCRIPTION_PREFIX.length) : created,
    );
    return { name: name.slice(name.indexOf('/') + 1), createdAt: time > 0 ? timestamp(time) : undefined };
  });
}

export async function rollBack(engine: Engine, volume: PoolVolume, name: string): Promise<void> {
  return engine.callAndWait('PUT', await volumeUrl(engine, volume), { body: { restore: name } });
}

export async function deleteSnapshot(engine: Engine, volume: PoolVolume, name: string): Promise<void> {
  await engine.callAndWait('DELETE', await snapshotUrl(engine, volume, name)).catch(ignoring('not-found'));
}
