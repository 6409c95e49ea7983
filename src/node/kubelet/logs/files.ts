// A container's log is its current file, `N.log`, and before it the rotated ones, `N.log.NUMBER`, in rising order.
import { type FileHandle, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import type { LogRotation } from '../../../runtime/config.ts';

/** Kubelet's. */
export const DEFAULT_ROTATION: LogRotation = { maxBytes: 10 * 1024 * 1024, maxFiles: 5 };

/** The oldest first. */
async function listLogFiles(path: string): Promise<string[]> {
  const names = (await readdir(dirname(path)).catch(ignoring('ENOENT'))) ?? [];
  const own = names
    .filter((name) => `${name}.`.startsWith(`${basename(path)}.`))
    .map((name) => join(dirname(path), name));
  return own.sort((a, b) => rotationNumber(a, path) - rotationNumber(b, path));
}

async function listRotatedFiles(path: string): Promise<string[]> {
  return (await listLogFiles(path)).filter((file) => file !== path);
}

function rotationNumber(file: string, path: string): number {
  return file === path ? Infinity : Number(file.slice(path.length + 1));
}

/** For a relay that can't rotate. Starts a new file if the current one is full. `reopen` makes the writer let go of the old one. */
export async function rotateLog(path: string, rotation: LogRotation, reopen: () => Promise<void>): Promise<void> {
  const current = await stat(path).catch(ignoring('ENOENT'));
  // No current file means that a crash came between the two steps.
  if (!current) return reopen();
  if (current.size < rotation.maxBytes) return;
  const older = await listRotatedFiles(path);
  const rotated = `${path}.${Math.max(Date.now(), ...older.map((file) => rotationNumber(file, path) + 1))}`;
  await rename(path, rotated);
  await reopen();
  for (const file of older.slice(0, Math.max(older.length + 2 - rotation.maxFiles, 0))) await rm(file, { force: true });
}

export async function removeLog(path: string): Promise<void> {
  for (const file of await listLogFiles(path)) await rm(file, { force: true });
}

/**
 * Opens the files after `previous`, or without it all, the oldest first and with none missing between them. The writer may
 * rotate meanwhile, which renames the current file, so files are told apart by inode. An open one keeps its inode to itself.
 */
export async function openFilesAfter(path: string, previous?: FileHandle): Promise<FileHandle[]> {
  const last = await inodeOf(previous);
  if (previous && (await inodeAt(path)) === last) return [];
  // The current one first: all that is older has its final name by then.
  const current = await open(path).catch(ignoring('ENOENT'));
  const rotated: (FileHandle | undefined)[] = [];
  let wanted: (FileHandle | undefined)[] = [];
  try {
    for (const name of await listRotatedFiles(path)) rotated.push(await open(name).catch(ignoring('ENOENT')));
    const inodes = await Promise.all(rotated.map(inodeOf));
    const start = inodes.findLastIndex((inode) => inode === undefined || inode === last) + 1;
    const status = await current?.stat({ bigint: true });
    const isNewest = status && status.nlink > 0 && !inodes.includes(status.ino);
    wanted = [...rotated.slice(start), isNewest ? current : undefined];
    return wanted.filter((file) => file !== undefined);
  } finally {
    for (const file of [...rotated, current]) if (!wanted.includes(file)) await file?.close();
  }
}

/** Removes the files that are older than this one. */
export async function removeFilesBefore(path: string, file: FileHandle): Promise<void> {
  const own = await inodeOf(file);
  for (const name of await listRotatedFiles(path)) {
    if ((await inodeAt(name)) === own) return;
    await rm(name, { force: true });
  }
}

async function inodeOf(file: FileHandle | undefined): Promise<bigint | undefined> {
  return (await file?.stat({ bigint: true }))?.ino;
}

async function inodeAt(name: string): Promise<bigint | undefined> {
  return (await stat(name, { bigint: true }).catch(ignoring('ENOENT')))?.ino;
}
