import { existsSync, readFileSync, statSync } from 'node:fs';
import { chmod, mkdir, open, readdir, rmdir } from 'node:fs/promises';
import { hasCode, ignoring } from '../errors.ts';

/**
 * Reads a small file that is in memory, such as one in /proc. Returns `undefined` if the file or its process is gone.
 * It is synchronous because `readFile`'s four trips to the thread pool would cost the event loop more.
 */
export function readSmallFile(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ESRCH', 'ENODEV')) return undefined;
    throw error;
  }
}

/** Creates a directory that every user can traverse, whatever the umask. Unprivileged containers need that to start. */
export async function makeTraversableDirectory(path: string): Promise<void> {
  if (!existsSync(path)) await mkdir(path, { recursive: true });
  const { mode } = statSync(path);
  if ((mode & 0o011) !== 0o011) await chmod(path, mode | 0o011);
}

/** Removes an empty directory. It leaves a mount point or a symlink, which only the user can have put there. */
export async function removeIfEmpty(path: string): Promise<void> {
  await rmdir(path).catch(ignoring('ENOENT', 'ENOTEMPTY', 'EBUSY', 'ENOTDIR'));
}

/** Flushes a directory's entries to disk. */
export async function syncDirectory(path: string): Promise<void> {
  const directory = await open(path);
  await directory.sync().finally(() => directory.close());
}

/** Lists a directory's entries. A missing directory counts as empty. */
export async function listDirectory(path: string): Promise<string[]> {
  return (await readdir(path).catch(ignoring('ENOENT'))) ?? [];
}
