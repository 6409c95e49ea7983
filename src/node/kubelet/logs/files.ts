// The files of a container's log. `N.log` is the current file, and `N.log.NUMBER` are the rotated ones. A higher number
// is newer.
import { type FileHandle, open, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { listDirectory } from '../../../base/host/files.ts';
import type { LogRotation } from '../../../runtime/config.ts';

/** Kubelet's defaults for `containerLogMaxSize` and `containerLogMaxFiles`. */
export const DEFAULT_ROTATION: LogRotation = { maxBytes: 10 * 1024 * 1024, maxFiles: 5 };

/** Lists the log's files, oldest first. */
async function listLogFiles(path: string): Promise<string[]> {
  const names = await listDirectory(dirname(path));
  const paths = names.map((name) => join(dirname(path), name));
  const files = paths.filter((file) => `${basename(file)}.`.startsWith(`${basename(path)}.`));
  return files.sort((a, b) => rotationNumber(a, path) - rotationNumber(b, path));
}

async function listRotatedFiles(path: string): Promise<string[]> {
  return (await listLogFiles(path)).filter((file) => file !== path);
}

function rotationNumber(file: string, path: string): number {
  return file === path ? Infinity : Number(file.slice(path.length + 1));
}

/**
 * Rotates the log if its current file is full. Only needed where the shim doesn't rotate. `reopen` must make the shim
 * switch to a new file.
 */
export async function rotateLog(path: string, rotation: LogRotation, reopen: () => Promise<void>): Promise<void> {
  const current = await stat(path).catch(ignoring('ENOENT'));
  // The current file is missing if lxpod crashed between renaming and reopening it.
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
 * Opens the files that follow `previous`, or all files, oldest first and without gaps.
 *
 * The shim may rotate the log meanwhile, which renames the current file, so files are identified by inode. An inode
 * can't be reused while its file is open.
 */
export async function openFilesAfter(path: string, previous?: FileHandle): Promise<FileHandle[]> {
  const last = await inodeOf(previous);
  if (previous && (await inodeAt(path)) === last) return [];
  // Open the current file first: by then, every older file has its final name.
  const current = await open(path).catch(ignoring('ENOENT'));
  const rotated: (FileHandle | undefined)[] = [];
  let wanted: (FileHandle | undefined)[] = [];
  try {
    for (const name of await listRotatedFiles(path)) rotated.push(await open(name).catch(ignoring('ENOENT')));
    const inodes = await Promise.all(rotated.map(inodeOf));
    const start = inodes.findLastIndex((inode) => inode === undefined || inode === last) + 1;
    const status = await current?.stat({ bigint: true });
    // If the current file was removed meanwhile, it is older than those that are left, and better than none.
    const isNewest = status && (status.nlink > 0 || start === rotated.length) && !inodes.includes(status.ino);
    wanted = [...rotated.slice(start), isNewest ? current : undefined];
    return wanted.filter((file) => file !== undefined);
  } finally {
    for (const file of [...rotated, current]) if (!wanted.includes(file)) await file?.close();
  }
}

/** Removes the rotated files that are older than `file`. */
export async function removeFilesBefore(path: string, file: FileHandle): Promise<void> {
  const inode = await inodeOf(file);
  for (const name of await listRotatedFiles(path)) {
    if ((await inodeAt(name)) === inode) return;
    await rm(name, { force: true });
  }
}

async function inodeOf(file: FileHandle | undefined): Promise<bigint | undefined> {
  return (await file?.stat({ bigint: true }))?.ino;
}

async function inodeAt(name: string): Promise<bigint | undefined> {
  return (await stat(name, { bigint: true }).catch(ignoring('ENOENT')))?.ino;
}
