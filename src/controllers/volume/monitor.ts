import { errorMessage, hasCode } from '../../base/errors.ts';
import { warningEvent } from '../../client/controller/plan.ts';
import type { Reconcile } from '../../client/controller/work-queue.ts';
import { isStale } from '../../client/status-error.ts';
import { PERSISTENT_VOLUMES } from '../../kube/types/core.ts';
import { isDeleted } from '../../kube/types/object-meta.ts';
import type { PoolVolume } from '../../runtime/volumes.ts';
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

/** While all is well, a check costs one `stat`. */
const CHECK_INTERVAL_MS = 2000;
const GUARD_INTERVAL_MS = 30_000;
/** Labels are checked rarely, because the engine goes through all its instances to read a volume. */
const LABEL_INTERVAL_MS = 600_000;

/**
 * Checks the engine's volume behind each PV. It marks the PV as failed while the volume is gone, and restores the
 * volume's label and guard profile if they have been changed.
 */
export function startVolumeMonitor(context: VolumeContext): void {
  const { manager, pools, pvs, pvcs, recorder } = context;
  /** What was last written to the engine, by the PV's name. */
  const lastWritten = new Map<string, { record: string; guardedAt: number; labelledAt: number }>();

  const check = async (pv: StoredPv, poolVolume: PoolVolume): Promise<void> => {
    const { name, pool, instance } = poolVolume;
    const isGone = await pools.hasVanished(poolVolume, pv.spec?.local?.path ?? '');
    if (isGone !== hasVanished(pv)) {
      const message = `the ${instance ? `instance ${instance}` : `volume ${name}`} has vanished from the pool ${pool}`;
      const status = isGone
        ? { phase: 'Failed', reason: VANISHED, message }
        : { phase: 'Bound', reason: undefined, message: undefined };
      await setStatus(context, PERSISTENT_VOLUMES, pv, status);
    }
    if (isGone) return void lastWritten.delete(name);

    const label = labelFor(pv, findBoundPvc(context, pv));
    const now = performance.now();
    const last = lastWritten.get(name);
    const isLabelled = last?.record === label.record && now - last.labelledAt < LABEL_INTERVAL_MS;
    if (isLabelled && now - last.guardedAt < GUARD_INTERVAL_MS) return;
    await pools.guard(poolVolume);
    if (!isLabelled) await pools.label(poolVolume, label);
    lastWritten.set(name, { record: label.record, guardedAt: now, labelledAt: isLabelled ? last.labelledAt : now });
  };

  const reconcile: Reconcile = async (name) => {
    const pv = pvs.get(name);
    const poolVolume = pv && poolVolumeOf(pv);
    // While the PV is Pending, the engine's volume is still being created.
    if (!pv || !poolVolume || pv.status?.phase === 'Pending') return void lastWritten.delete(name);
    if (isDeleted(pv) && !findBoundPvc(context, pv)) return undefined;
    await check(pv, poolVolume).catch((error: unknown) => {
      // An engine that is down needs no Event on each PV, as the Node's Ready condition reports it.
      if (isStale(error) || hasCode(error, 'unavailable') || manager.signal.aborted) return;
      recorder.record(pv, warningEvent('VolumeCheckFailed', errorMessage(error)));
    });
    return { requeueAfterMs: CHECK_INTERVAL_MS };
  };
  manager
    .controller({ subject: 'PersistentVolume', reconcile })
    .watches(pvs, ({ metadata }) => [metadata.name])
    .watches(pvcs, ({ spec }) => (spec?.volumeName ? [spec.volumeName] : []));
}
