// One run of a schedule: it makes a backup, and then deletes those that have expired.
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { NAMESPACES, PERSISTENT_VOLUMES } from '../../../kube/types/core.ts';
import { isDeleted, type Stored } from '../../../kube/types/meta.ts';
import { type PoolVolume, poolVolumeOf } from '../../../runtime/volumes.ts';
import { encryptTo } from '../archive/encryption.ts';
import { backUp, collectBackup, findVolumeData } from '../backup.ts';
import { capture } from '../capture.ts';
import { collectClaim } from '../objects/collect.ts';
import { filterByType } from '../objects/kinds.ts';
import { pvcSnapshotSource } from '../snapshot-pvc.ts';
import { rootSnapshotKey } from '../snapshot-root.ts';
import type { NamespaceTask } from '../task.ts';
import { ensureDirectory, fileNameOf, type Item, listItems, toBackups } from './inventory.ts';
import { nextBackupName } from './names.ts';
import type { Success } from './plan.ts';
import { findExpired } from './retention.ts';
import type { SpaceGuard } from './space.ts';
import { BACKUP_SCHEDULES, type StoredSchedule } from './types.ts';

interface Saving {
  readonly schedule: StoredSchedule;
  readonly name: string;
  readonly objects: Stored[];
  readonly space: SpaceGuard;
}

export async function runSchedule(
  task: NamespaceTask,
  { name: scheduleName, uid, space }: { name: string; uid: string; space: SpaceGuard },
): Promise<Success> {
  const { client, namespace } = task;
  // Read only now, as the wait for the lock may have been long.
  const schedule = (await client.resource(BACKUP_SCHEDULES, namespace).get(scheduleName)) as StoredSchedule;
  if (schedule.metadata.uid !== uid || isDeleted(await client.resource(NAMESPACES).get(namespace)))
    throw new LxpodError('cancelled', 'the schedule or its namespace is being deleted');
  const { claimName, method, retention } = schedule.spec;

  const name = nextBackupName(schedule, await listItems(task, schedule), Date.now());
  const objects = await (claimName ? collectClaim(task, claimName) : collectBackup(task));
  const volumes = filterByType(objects, PERSISTENT_VOLUMES).flatMap((pv) => poolVolumeOf(pv) ?? []);
  if (volumes.length === 0 && (claimName || method === 'Snapshot')) {
    const subject = claimName ? `the claim ${claimName} is not` : 'no claim of the namespace is';
    throw new LxpodError('wrong-state', `${subject} bound to a volume on a pool of ${task.runtime.engineTitle()}`);
  }
  const sizeBytes = await checkPools(task, volumes, space);
  await (method === 'File' ? writeFile : takeSnapshots)(task, { schedule, name, objects, space });

  const items = await listItems(task, schedule);
  const deleted = await deleteItems(task, findExpired(items, name, retention));
  const remaining = items.filter((item) => !deleted.includes(item));
  return {
    name,
    deleted: [...new Set(deleted.map((item) => item.name))],
    backups: toBackups(remaining, [{ name, sizeBytes }, ...(schedule.status?.backups ?? [])]),
  };
}

/**
 * Throws unless the pools have room for the snapshots, because the engine's copy can't be stopped halfway. Returns the
 * size of the files, if that is known.
 */
async function checkPools(
  { runtime, signal }: NamespaceTask,
  volumes: readonly PoolVolume[],
  space: SpaceGuard,
): Promise<number | undefined> {
  let [total, copied] = [0, 0];
  for (const volume of volumes) {
    signal.throwIfAborted();
    const usage = await runtime.measure(volume);
    total += usage?.bytes ?? NaN;
    if (!usage || (await runtime.volumes.isAtomic(volume))) continue;
    // Several `dir` pools are usually on one disk, so their copies are added up.
    copied += usage.bytes;
    await space.require(usage.poolDirectory, `the pool ${volume.pool}`, copied);
  }
  return Number.isNaN(total) ? undefined : total;
}

async function takeSnapshots(task: NamespaceTask, { schedule, name, objects }: Saving): Promise<void> {
  const { namespace } = task;
  const { volumes, roots } = findVolumeData(objects, task);
  await capture(task, {
    command: 'snapshot',
    freeze: schedule.spec.freeze,
    snapshot: name,
    volumes,
    roots: roots.map((root) => ({ ...root, snapshotKey: rootSnapshotKey({ ...root, namespace }, name) })),
  });
  for (const { volume } of volumes) await task.runtime.volumes.dateSnapshot(volume, name);
  await task.journal.commit('snapshot', 'root');
}

async function writeFile(task: NamespaceTask, { schedule, name, objects, space }: Saving): Promise<void> {
  const { freeze, recipients } = schedule.spec;
  const directory = await ensureDirectory(task.namespace);
  const path = join(directory, fileNameOf(name, schedule));
  const options = { path, objects, freeze, encrypt: recipients && encryptTo({ keys: recipients }) };
  await space.watch(directory, (full) =>
    task.journal.scope(() => backUp({ ...task, signal: AbortSignal.any([task.signal, full]) }, options)),
  );
}

/** Returns the items that are gone. The new backup is good even if an old one stays, so that is only a warning. */
async function deleteItems(task: NamespaceTask, items: readonly Item[]): Promise<Item[]> {
  const deleted: Item[] = [];
  for (const item of items) {
    if (task.signal.aborted) break;
    const { name, source, file } = item;
    // A root that has lost its claim during the run keeps its snapshots.
    if (!file && !source.startsWith('pvc/')) continue;
    try {
      if (file) await rm(file.path, { force: true });
      else await (await pvcSnapshotSource(task, source.slice('pvc/'.length))).delete(name);
      deleted.push(item);
    } catch (error) {
      task.warn(`cannot delete the expired backup ${name}: ${errorMessage(error)}`);
    }
  }
  return deleted;
}
