// Keeps each of the engine's volumes labelled and guarded, and notices one that has vanished.
import { hasCode, messageOf } from '../../base/errors.ts';
import { isStale } from '../../client/controller/manager.ts';
import { warningEvent } from '../../client/controller/plan.ts';
import { isDeleted } from '../../kube/types/object-meta.ts';
import { PERSISTENT_VOLUMES } from '../../kube/types/storage.ts';
import { boundClaim, hasVanished, poolVolumeOf, setStatus, type Storage, VANISHED, type Volume } from './context.ts';
import { labelFor } from './label.ts';
import type { PoolVolume } from './pools.ts';

/** A check costs one `stat` while all is well. */
const CHECK_MS = 2000;
/** How soon a guard that someone has removed is back. */
const GUARD_MS = 30_000;
/** The same for a label. To read one, the engine goes through all its instances. */
const LABEL_MS = 600_000;

export function monitorVolumes(storage: Storage): void {
  const { manager, pools, volumes, claims, events } = storage;
  /** What the engine was last given, by the PersistentVolume's name. */
  const given = new Map<string, { record: string; guardedAt: number; labelledAt: number }>();

  const check = async (volume: Volume, onPool: PoolVolume): Promise<void> => {
    const isGone = await pools.hasVanished(onPool, volume.spec?.local?.path ?? '');
    if (isGone !== hasVanished(volume)) {
      const message = `the ${onPool.instance ? `instance ${onPool.instance}` : `volume ${onPool.name}`} has vanished from the pool ${onPool.pool}`;
      const status = isGone
        ? { phase: 'Failed', reason: VANISHED, message }
        : { phase: 'Bound', reason: undefined, message: undefined };
      await setStatus(storage, PERSISTENT_VOLUMES, volume, status);
    }
    if (isGone) return void given.delete(onPool.name);

    const label = labelFor(volume, boundClaim(storage, volume));
    const now = performance.now();
    const last = given.get(onPool.name);
    const isLabelled = last?.record === label.record && now - last.labelledAt < LABEL_MS;
    if (isLabelled && now - last.guardedAt < GUARD_MS) return;
    await pools.guard(onPool);
    if (!isLabelled) await pools.label(onPool, label);
    given.set(onPool.name, { record: label.record, guardedAt: now, labelledAt: isLabelled ? last.labelledAt : now });
  };

  const queue = manager.queue('PersistentVolume', async (name) => {
    const volume = volumes.get(name);
    const onPool = volume && poolVolumeOf(volume);
    // While it is Pending, the engine's volume is still being made.
    if (!volume || !onPool || volume.status?.phase === 'Pending') return void given.delete(name);
    if (isDeleted(volume) && !boundClaim(storage, volume)) return undefined;
    await check(volume, onPool).catch((error: unknown) => {
      // The Node tells of an engine that is down.
      if (isStale(error) || hasCode(error, 'unavailable') || manager.isClosed) return;
      events.record(volume, warningEvent('VolumeCheckFailed', messageOf(error)));
    });
    return Date.now() + CHECK_MS;
  });
  volumes.subscribe(({ before, after }) => queue.add((after ?? before)?.metadata.name ?? ''));
  claims.subscribe(({ before, after }) => queue.add((after ?? before)?.spec?.volumeName ?? ''));
  for (const { metadata } of volumes.list()) queue.add(metadata.name);
}
