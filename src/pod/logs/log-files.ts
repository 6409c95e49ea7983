// A container's log is its current file, `N.log`, and before it the rotated ones, `N.log.NUMBER`, in rising order.
import { type FileHandle, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '../../errors.ts';

export interface Rotation {
  readonly maxBytes: number;
  /** The current one included. */
  readonly maxFiles: number;
}

/** Kubelet's. */
export const DEFAULT_ROTATION: Rotation = { maxBytes: 10 * 1024 * 1024, maxFiles: 5 };

/** The oldest first. */
export async function logFiles(path: string): Promise<string[]> {
  const names = (await readdir(dirname(path)).catch(ignoring('ENOENT'))) ?? [];
  const own = names
    .filter((name) => `${name}.`.startsWith(`${basename(path)}.`))
    .map((name) => join(dirname(path), name));
  return own.sort((a, b) => numberOf(a, path) - numberOf(b, path));
}

function numberOf(file: string, path: string): number {
  return file === path ? Infinity : Number(file.slice(path.length + 1));
}

/** Starts a new file if the current one is full. `reopen` makes the writer let go of the old one. */
export async function rotateLog(path: string, rotation: Rotation, reopen: () => Promise<void>): Promise<void> {
  const current = await stat(path).catch(ignoring('ENOENT'));
  // No current file means that a crash came between the two steps.
  if (!current) return reopen();
  if (current.size < rotation.maxBytes) return;
  const older = (await logFiles(path)).filter((file) => file !== path);
  const rotated = `${path}.${Math.max(Date.now(), ...older.map((file) => numberOf(file, path) + 1))}`;
  await rename(path, rotated);
  await reopen();
  for (const file of older.slice(0, Math.max(older.length + 2 - rotation.maxFiles, 0))) await rm(file, { force: true });
}

export async function removeLog(path: string): Promise<void> {
  for (const file of await logFiles(path)) await rm(file, { force: true });
}

/**
 * Opens the file after `previous`, or without it the oldest. Files are told apart by inode, as rotation renames them;
 * one that is open keeps its inode to itself, even if it has been removed as the oldest.
 */
export async function openNextFile(
  path: string,
  previous?: FileHandle,
): Promise<{ file: FileHandle; passed: string[] } | undefined> {
  const inodeOf = async (name: string): Promise<bigint | undefined> =>
    (await stat(name, { bigint: true }).catch(ignoring('ENOENT')))?.ino;
  const inode = (await previous?.stat({ bigint: true }))?.ino;
  if (previous && (await inodeOf(path)) === inode) return undefined;
  for (;;) {
    const names = await logFiles(path);
    const index = previous ? (await Promise.all(names.map(inodeOf))).indexOf(inode) + 1 : 0;
    const name = names[index];
    const file = name === undefined ? undefined : await open(name).catch(ignoring('ENOENT'));
    if (isDeepStrictEqual(names, await logFiles(path))) return file && { file, passed: names.slice(0, index) };
    await file?.close();
  }
}
