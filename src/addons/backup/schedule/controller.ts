// Carries out the plans of BackupSchedules: starts their runs, and writes their status and Events.
import { isDeepStrictEqual } from 'node:util';
import type { Paths } from '../../../base/host/paths.ts';
import { copyJson } from '../../../base/json.ts';
import type { Manager } from '../../../client/controller/manager.ts';
import { isHeld } from '../../../client/controller/plan-controller.ts';
import { updateWrite } from '../../../client/controller/plan.ts';
import type { Reconcile } from '../../../client/controller/work-queue.ts';
import { NAMESPACES } from '../../../kube/types/core.ts';
import { isDeleted, keyOf } from '../../../kube/types/meta.ts';
import type { Threshold } from '../../../node/kubelet/eviction/thresholds.ts';
import type { SnapshotService } from '../../../runtime/snapshots.ts';
import { LIST_INTERVAL_MS, Lister } from './lister.ts';
import { planSchedule } from './plan.ts';
import { Runner } from './runner.ts';
import { BACKUP_SCHEDULES } from './types.ts';

export interface ScheduleOptions {
  readonly runtime: SnapshotService;
  readonly paths: Paths;
  /** The kubelet's eviction thresholds, which a run stays clear of. */
  readonly thresholds: readonly Threshold[];
}

/** Returns the runner, which the caller closes after the manager. */
export async function startScheduleController(manager: Manager, options: ScheduleOptions): Promise<Runner> {
  const { runtime, paths, thresholds } = options;
  const [schedules, namespaces] = await manager.informers(BACKUP_SCHEDULES, NAMESPACES);
  const recorder = manager.recorder('backup-schedule-controller');
  const runner = new Runner({ paths, thresholds }, (key) => controller.queue.add(key));
  const lister = new Lister({ client: manager.client, runtime, paths }, manager.signal);

  const reconcile: Reconcile = async (key) => {
    const schedule = schedules.getByKey(key);
    if (!schedule || isDeleted(schedule) || isDeleted(namespaces.get(schedule.metadata.namespace ?? '') ?? {})) {
      lister.forget(key);
      return runner.forget(key);
    }
    const run = runner.find(schedule);
    if (!run) runner.forget(key);
    if (!run && isHeld(schedule, namespaces)) return undefined;
    const backups = run ? undefined : await lister.listIfStale(schedule);
    const { status, events, start, requeueAt = Infinity } = planSchedule(schedule, { now: Date.now(), run, backups });
    if (!isDeepStrictEqual(copyJson(status), schedule.status))
      await manager.write({ ...updateWrite(BACKUP_SCHEDULES, { ...schedule, status }), subresource: 'status' });
    for (const event of events) recorder.record(schedule, event);
    if (run?.outcome) runner.forget(key);
    if (start && !manager.signal.aborted) runner.start(schedule, start);
    return { requeueAfterMs: Math.min(requeueAt - Date.now(), LIST_INTERVAL_MS) };
  };
  const controller = manager
    .controller({ subject: BACKUP_SCHEDULES.kind, reconcile })
    .for(schedules)
    .watches(namespaces, ({ metadata }) => schedules.list(metadata.name).map(keyOf));
  return runner;
}
