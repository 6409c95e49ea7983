import { constants } from 'node:fs';
import { chmod, chown, open, readdir } from 'node:fs/promises';
import { ignoring } from '../../../base/errors.ts';
import { SET_GROUP_ID } from './folder.ts';

/** Opens a name without opening what it names. Node.js has no constant for it. */
const O_PATH = 0o10_000_000;
const FILE_MODE = 0o660;
export const DIRECTORY_MODE = 0o770 | SET_GROUP_ID;

/**
 * Gives a tree to a group, as `fsGroup` asks. Another Pod may be changing it meanwhile, so each file is held by a
 * descriptor, and no link that is slipped in can lead the change to the host's files.
 */
export async function setGroupRecursively(path: string | Buffer, gid: number): Promise<void> {
  const handle = await open(path, O_PATH | constants.O_NOFOLLOW).catch(ignoring('ENOENT'));
  if (!handle) return;
  try {
    const status = await handle.stat();
    if (status.isSymbolicLink()) return;
    const fdPath = `/proc/self/fd/${handle.fd}`;
    await chown(fdPath, -1, gid);
    await chmod(fdPath, (status.mode & 0o7777) | (status.isDirectory() ? DIRECTORY_MODE : FILE_MODE));
    const names = status.isDirectory() ? await readdir(fdPath, 'buffer') : [];
    for (const name of names) await setGroupRecursively(Buffer.concat([Buffer.from(`${fdPath}/`), name]), gid);
  } finally {
    await handle.close();
  }
}
