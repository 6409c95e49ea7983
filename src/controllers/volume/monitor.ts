// Keeps each of the engine's volumes labelled and guarded, and notices one that has vanished.
import { errorMessage, hasCode } from '../../base/errors.ts';
import { isStale } from '../../client/controller/manager.ts';
import { warningEvent } from '../../client/controller/plan.ts';
import { PERSISTENT_VOLUMES } from '../../kube/types/core.ts';
import { isDeleted } from '../../kube/types/object-meta.ts';
import type { PoolVolume } from '../../runtime/storage/pools.ts';
import {
  findBoundPvc,
  hasVanished,
  poolVolumeOf,
  setStatus,
  type StoredPv,
  VANISHED,
  type VolumeContext,
} from './context.ts';
import { labelFor } from './label.ts';

/** A check costs one `stat` while all is well. */
const CHECK_MS = 2000;
/** How soon a guard that someone has removed is back. */
const GUARD_MS = 30_000;
/** The same for a label. To read one, the engine goes through all its instances. */
const LABEL_MS = 600_000;

export function monitorVolumes(context: VolumeContext): void {
  const { manager, pools, pvs: volumes, pvcs: claims, recorder: events } = context;
  /** What the engine was last given, by the PersistentVolume's name. */
  const given = new Map<string, { record: string; guardedAt: number; labelledAt: number }>();

  const check = async (pv: StoredPv, poolVolume: PoolVolume): Promise<void> => {
    const isGone = await pools.hasVanished(poolVolume, pv.spec?.local?.path ?? '');
    if (isGone !== hasVanished(pv)) {
      const message = `the ${poolVolume.instance ? `instance ${poolVolume.instance}` : `volume ${poolVolume.name}`} has vanished from the pool ${poolVolume.pool}`;
      const status = isGone
        ? { phase: 'Failed', reason: VANISHED, message }
        : { phase: 'Bound', reason: undefined, message: undefined };
      await setStatus(context, PERSISTENT_VOLUMES, pv, status);
    }
    if (isGone) return void given.delete(poolVolume.name);

    const label = labelFor(pv, findBoundPvc(context, pv));
    const now = performance.now();
    const last = given.get(poolVolume.name);
    const isLabelled = last?.record === label.record && now - last.labelledAt < LABEL_MS;
    if (isLabelled && now - last.guardedAt < GUARD_MS) return;
    await pools.guard(poolVolume);
    if (!isLabelled) await pools.label(poolVolume, label);
    given.set(poolVolume.name, {
      record: label.record,
      guardedAt: now,
      labelledAt: isLabelled ? last.labelledAt : now,
    });
  };

  const queue = manager.queue('PersistentVolume', async (name) => {
    const pv = volumes.get(name);
    const poolVolume = pv && poolVolumeOf(pv);
    // While it is Pending, the engine's volume is still being made.
    if (!pv || !poolVolume || pv.status?.phase === 'Pending') return void given.delete(name);
    if (isDeleted(pv) && !findBoundPvc(context, pv)) return undefined;
    await check(pv, poolVolume).catch((error: unknown) => {
      // The Node tells of an engine that is down.
      if (isStale(error) || hasCode(error, 'unavailable') || manager.isClosed) return;
      events.record(pv, warningEvent('VolumeCheckFailed', errorMessage(error)));
    });
    return Date.now() + CHECK_MS;
  });
  volumes.subscribe(({ before, after }) => queue.add((after ?? before)?.metadata.name ?? ''));
  claims.subscribe(({ before, after }) => queue.add((after ?? before)?.spec?.volumeName ?? ''));
  for (const { metadata } of volumes.list()) queue.add(metadata.name);
}
