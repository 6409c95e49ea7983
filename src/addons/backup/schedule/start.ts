// The daemon's part in scheduled backups. Until there is a schedule, that is one watch.
import { waitAtMost } from '../../../base/concurrency.ts';
import type { GaugeSource } from '../../../base/timings.ts';
import type { Manager } from '../../../client/controller/manager.ts';
import type { ScheduleOptions } from './controller.ts';
import { BACKUP_SCHEDULES, type StoredSchedule } from './types.ts';

/** How long a daemon that stops waits for its runs to roll back. The next daemon finishes the rest. */
const STOP_TIMEOUT_MS = 5000;

const seconds = (time: string | undefined): number => (time ? Date.parse(time) / 1000 : 0);

/** `close` also closes the manager. */
export async function startBackupSchedules(
  manager: Manager,
  options: ScheduleOptions,
): Promise<{ gauges: GaugeSource[]; close(): Promise<void> }> {
  const schedules = await manager.informer(BACKUP_SCHEDULES);
  const started = schedules
    .waitUntil(() => schedules.list().length > 0, manager.signal)
    .then(async () => (await import('./controller.ts')).startScheduleController(manager, options))
    .catch((error: unknown) => {
      if (!manager.signal.aborted) manager.onWarning(error);
    });

  const gauge = (name: string, help: string, valueOf: (schedule: StoredSchedule) => number): GaugeSource => ({
    name: `backup_schedule_${name}`,
    help,
    labelNames: ['namespace', 'schedule'],
    read: () =>
      schedules.list().map((schedule) => {
        const { namespace = '', name } = schedule.metadata;
        return { labels: { namespace, schedule: name }, value: valueOf(schedule) };
      }),
  });
  return {
    gauges: [
      gauge('created_timestamp_seconds', 'When a BackupSchedule was created', ({ metadata }) =>
        seconds(metadata.creationTimestamp),
      ),
      gauge('last_success_timestamp_seconds', 'When a run last succeeded, or 0', ({ status }) =>
        seconds(status?.lastSuccessfulTime),
      ),
      gauge('consecutive_failures', 'Failed runs since then', ({ status }) => status?.consecutiveFailures ?? 0),
      gauge('suspended', 'Whether a BackupSchedule is suspended', ({ spec }) => Number(spec.suspend)),
    ],
    async close() {
      await manager.close();
      await waitAtMost(Promise.resolve((await started)?.close()), STOP_TIMEOUT_MS, new AbortController().signal);
    },
  };
}
