import { existsSync, statSync } from 'node:fs';
import { chmod, mkdir, open } from 'node:fs/promises';

/** Makes a folder that anyone may pass through, whatever the umask, as an unprivileged container's set-up must. */
export async function makeOpenFolder(path: string): Promise<void> {
  if (!existsSync(path)) await mkdir(path, { recursive: true });
  const { mode } = statSync(path);
  if ((mode & 0o011) !== 0o011) await chmod(path, mode | 0o011);
}

/** Waits until the names in a folder are on the disk. */
export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}
