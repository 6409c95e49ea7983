import { errorMessage, hasCode } from '../../base/errors.ts';
import { DELETION_HOLD_POLL_MS, type DeletionHolds } from '../../base/state/deletion-hold.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { warningEvent } from '../../client/controller/plan.ts';
import type { Reconcile, Result } from '../../client/controller/work-queue.ts';
import { isStale } from '../../client/status-error.ts';
import { PERSISTENT_VOLUMES, PODS, PVCS } from '../../kube/types/core.ts';
import { PROVISIONER } from '../../kube/types/lxpod.ts';
import { isDeleted, keyOf, oldestFirst, type Stored } from '../../kube/types/meta.ts';
import {
  DEFAULT_CLASS_ANNOTATION,
  DEFAULT_CLASS_NAME,
  getPvcNames,
  STORAGE_CLASSES,
  type StorageClass,
} from '../../kube/types/storage.ts';
import { poolVolumeOf, type Pools, type PoolVolume } from '../../runtime/volumes.ts';
import { findBoundPvc, hasVanished, setStatus, type StoredPv, VANISHED, type VolumeContext } from './context.ts';
import { labelFor } from './label.ts';
import { syncClaim, syncVolume } from './sync.ts';

export interface VolumeOptions {
  readonly pools: Pools;
  /** Whether a backup, a snapshot or a restore is using the namespace. Its PVCs and their data are kept meanwhile. */
  readonly areDeletionsHeld?: DeletionHolds;
}

const RETRY_MS = 15_000;
const STALE_RETRY_MS = 100;

const DEFAULT_STORAGE_CLASS: StorageClass = {
  metadata: { name: DEFAULT_CLASS_NAME, annotations: { [DEFAULT_CLASS_ANNOTATION]: 'true' } },
  provisioner: PROVISIONER,
  allowVolumeExpansion: true,
};

/** How often the monitor looks for each volume. While all is well, that costs one `stat`. */
const CHECK_INTERVAL_MS = 2000;
const GUARD_INTERVAL_MS = 30_000;
/** Labels are checked rarely, because the engine goes through all its instances to read a volume. */
const LABEL_INTERVAL_MS = 600_000;

/**
 * Provisions, binds, expands and reclaims volumes. It does the work of upstream's PersistentVolume controller, its
 * PVC and PV protection controllers, and an external provisioner. It calls the engine between its writes, so it is a
 * plain reconcile function and not a plan.
 */
export async function startPersistentVolumeController(
  manager: Manager,
  { pools, areDeletionsHeld }: VolumeOptions,
): Promise<void> {
  const [pvcs, pvs, classes, pods] = await manager.informers(PVCS, PERSISTENT_VOLUMES, STORAGE_CLASSES, PODS);
  const recorder = manager.recorder('persistentvolume-controller');
  const context: VolumeContext = { manager, recorder, pools, pvcs, pvs, classes, pods };
  if (classes.list().length === 0) {
    await manager.write({ verb: 'create', type: STORAGE_CLASSES, object: DEFAULT_STORAGE_CLASS });
  }

  // One pass handles a namespace's PVCs in turn, and then the PVs that are reserved for them. Passes run in parallel, so
  // a slow webhook or engine call holds up no other namespace. If two choose the same free PV, one gets a conflict.
  const withClaims = (): string[] => pvcs.list().map(({ metadata }) => metadata.namespace ?? '');
  manager
    .controller({ subject: 'the claims in', reconcile: (namespace) => syncAll(context, namespace, areDeletionsHeld) })
    .watches(pvcs, ({ metadata }) => [metadata.namespace ?? ''])
    .watches(pvs, (pv) => (pv.spec?.claimRef ? [namespaceOf(pv)] : ['', ...withClaims()]))
    .watches(classes, withClaims)
    .watches(
      pods,
      (pod) => (getPvcNames(pod).length > 0 ? [pod.metadata.namespace ?? ''] : []),
      ({ before, after }) => before?.status?.phase !== after?.status?.phase,
    );
  startVolumeMonitor(context);
}

/** The namespace that a PV is reserved for, which is empty for a free one. */
function namespaceOf({ spec }: StoredPv): string {
  return spec?.claimRef?.namespace ?? '';
}

/** A PVC or a PV that fails gets an Event and is retried later. It doesn't hold up the others. */
async function syncAll(context: VolumeContext, namespace: string, areDeletionsHeld?: DeletionHolds): Promise<Result> {
  const { pvcs, pvs, recorder } = context;
  let requeueAfterMs = Infinity;
  const onFailure = (object: Stored, reason: string) => (error: unknown) => {
    requeueAfterMs = Math.min(requeueAfterMs, isStale(error) ? STALE_RETRY_MS : RETRY_MS);
    if (!isStale(error)) recorder.record(object, warningEvent(reason, errorMessage(error)));
  };
  const mustWait = async (): Promise<boolean> => {
    if (!namespace || !(await areDeletionsHeld?.(namespace))) return false;
    requeueAfterMs = Math.min(requeueAfterMs, DELETION_HOLD_POLL_MS);
    return true;
  };

  // Each object is looked up when its turn comes, as the turns before may have changed it.
  for (const key of pvcs.list(namespace).sort(oldestFirst).map(keyOf)) {
    const pvc = pvcs.getByKey(key);
    if (!pvc || (isDeleted(pvc) && (await mustWait()))) continue;
    const reason = pvc.status?.phase === 'Bound' ? 'VolumeResizeFailed' : 'ProvisioningFailed';
    await syncClaim(context, pvc).catch(onFailure(pvc, reason));
  }
  for (const key of pvs.list().map(keyOf)) {
    const pv = pvs.getByKey(key);
    if (!pv || namespaceOf(pv) !== namespace) continue;
    // A PVC disappears despite a hold if a user removes its finalizer, so the PV must check the hold too.
    const { claimRef, persistentVolumeReclaimPolicy } = pv.spec ?? {};
    const isReclaimable = persistentVolumeReclaimPolicy === 'Delete' && claimRef?.uid && !findBoundPvc(context, pv);
    if (isReclaimable && (await mustWait())) continue;
    await syncVolume(context, pv).catch(onFailure(pv, 'VolumeFailedDelete'));
  }
  return { requeueAfterMs };
}

/**
 * Checks the engine's volume behind each PV. It marks the PV as failed while the volume is gone, and restores the
 * volume's label and guard profile if they have been changed.
 */
function startVolumeMonitor(context: VolumeContext): void {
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
    // Restoring one of the engine's snapshots of an instance brings an old label back.
    const labelInterval = instance ? GUARD_INTERVAL_MS : LABEL_INTERVAL_MS;
    const isLabelled = last?.record === label.record && now - last.labelledAt < labelInterval;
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
