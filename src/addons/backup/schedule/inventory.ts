// Finds the snapshots or files that a schedule has made.
import { lstat, mkdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { hasCode, ignoring, LxpodError } from '../../../base/errors.ts';
import { listDirectory, syncDirectory } from '../../../base/host/files.ts';
import { timestamp } from '../../../kube/types/meta.ts';
import { listKeptRoots } from '../kept-roots.ts';
import { listPvcSnapshots } from '../snapshot-pvc.ts';
import { listRootSnapshots } from '../snapshot-root.ts';
import type { NamespaceContext } from '../task.ts';
import { type BackupName, parseOwnName } from './names.ts';
import { newestFirst } from './retention.ts';
import type { Backup, StoredSchedule } from './types.ts';

/** One file, or one snapshot of one claim. */
export interface Item extends BackupName {
  /** `pvc/NAME`, or `pod/NAME` for a root that has lost its claim. Empty for a file. */
  readonly source: string;
  readonly file?: { readonly path: string; readonly bytes: number };
}

const DEFAULT_DIRECTORY = '/var/backups/lxpod';

/** No field of a schedule reaches this path but its namespace's name, which is a DNS label. */
function directoryOf(namespace: string): string {
  return resolve(process.env.LXPOD_BACKUP_DIR || DEFAULT_DIRECTORY, namespace);
}

/** Creates the directory for a namespace's files, and returns its path. */
export async function ensureDirectory(namespace: string): Promise<string> {
  const directory = directoryOf(namespace);
  const top = dirname(directory);
  // A directory of the operator's choice may be missing because its disk is not mounted.
  if (top === DEFAULT_DIRECTORY) await mkdir(top, { recursive: true, mode: 0o700 });
  await mkdir(directory, { mode: 0o700 }).catch((cause: unknown) => {
    if (hasCode(cause, 'ENOENT')) throw new LxpodError('not-found', `the backup directory ${top} does not exist`);
    if (!hasCode(cause, 'EEXIST')) throw cause;
  });
  if (!(await isPlainDirectory(directory))) throw new LxpodError('invalid', `${directory} is not a plain directory`);
  await syncDirectory(top);
  return directory;
}

async function isPlainDirectory(path: string): Promise<boolean> {
  return (await lstat(path).catch(ignoring('ENOENT')))?.isDirectory() === true;
}

export function fileNameOf(name: string, { spec }: StoredSchedule): string {
  return `${name}.tar${spec.recipients ? '.age' : ''}`;
}

export function listItems(context: NamespaceContext, schedule: StoredSchedule): Promise<Item[]> {
  return schedule.spec.method === 'File' ? listFiles(context, schedule) : listSnapshots(context, schedule);
}

async function listFiles({ namespace }: NamespaceContext, schedule: StoredSchedule): Promise<Item[]> {
  const directory = directoryOf(namespace);
  const items: Item[] = [];
  for (const fileName of (await isPlainDirectory(directory)) ? await listDirectory(directory) : []) {
    const name = parseOwnName(schedule, /^(.+)\.tar(\.age)?$/.exec(fileName)?.[1] ?? '');
    const path = join(directory, fileName);
    const stats = name && (await lstat(path).catch(ignoring('ENOENT')));
    if (name && stats?.isFile()) items.push({ ...name, source: '', file: { path, bytes: stats.size } });
  }
  return items;
}

async function listSnapshots(context: NamespaceContext, schedule: StoredSchedule): Promise<Item[]> {
  const [ofVolumes, ofRoots, roots] = await Promise.all([
    listPvcSnapshots(context),
    listRootSnapshots(context),
    listKeptRoots(context),
  ]);
  return [...ofVolumes, ...ofRoots].flatMap(({ name, source, container }) => {
    const own = parseOwnName(schedule, name);
    const root = roots.find((each) => `pod/${each.pod}` === source && each.container === container);
    return own ? [{ ...own, source: root ? `pvc/${root.claim}` : source }] : [];
  });
}

/** Groups the items by run, newest first. `sizes` has the sizes of snapshots by name, which only their run can know. */
export function toBackups(items: readonly Item[], sizes: readonly Pick<Backup, 'name' | 'sizeBytes'>[]): Backup[] {
  const backups = new Map<string, Backup>();
  for (const { name, time, source, file } of items.toSorted(newestFirst)) {
    const sizeBytes = file?.bytes ?? sizes.find((each) => each.name === name)?.sizeBytes;
    const sources = file ? undefined : [...(backups.get(name)?.sources ?? []), source].sort();
    backups.set(name, { name, time: timestamp(time), sizeBytes, path: file?.path, sources });
  }
  return [...backups.values()];
}
