import { existsSync, readFileSync, statSync } from 'node:fs';
import { chmod, mkdir, open, rmdir } from 'node:fs/promises';
import { hasCode, ignoring } from '../errors.ts';

/**
 * Reads a file that is small and in memory, or nothing if it is gone, as one in /proc is with its process. The four
 * trips to the thread pool that `readFile` makes would hold up the event loop for longer than this does.
 */
export function readSmallFile(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ESRCH')) return undefined;
    throw error;
  }
}

/** Makes a folder that anyone may pass through, whatever the umask, as an unprivileged container's set-up must. */
export async function makeTraversableDirectory(path: string): Promise<void> {
  if (!existsSync(path)) await mkdir(path, { recursive: true });
  const { mode } = statSync(path);
  if ((mode & 0o011) !== 0o011) await chmod(path, mode | 0o011);
}

/** Leaves a folder that holds something, and a mount point or a link, which only the user can have put there. */
export async function removeIfEmpty(path: string): Promise<void> {
  await rmdir(path).catch(ignoring('ENOENT', 'ENOTEMPTY', 'EBUSY', 'ENOTDIR'));
}

/** Waits until the names in a folder are on the disk. */
export async function syncDirectory(path: string): Promise<void> {
  const directory = await open(path);
  await directory.sync().finally(() => directory.close());
}
