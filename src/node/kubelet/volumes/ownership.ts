import { constants } from 'node:fs';
import { chmod, chown, open, readdir } from 'node:fs/promises';
import { ignoring } from '../../../base/errors.ts';
import { SET_GROUP_ID } from './folder.ts';

/** Opens a name without opening what it names. Node.js has no constant for it. */
const O_PATH = 0o10_000_000;
const FILE_RIGHTS = 0o660;
export const DIRECTORY_RIGHTS = 0o770 | SET_GROUP_ID;

/**
 * Gives a tree to a group, as `fsGroup` asks. Another Pod may be changing it meanwhile, so each file is held by a
 * descriptor, and no link that is slipped in can lead the change to the host's files.
 */
export async function giveTreeToGroup(path: string | Buffer, gid: number): Promise<void> {
  const handle = await open(path, O_PATH | constants.O_NOFOLLOW).catch(ignoring('ENOENT'));
  if (!handle) return;
  try {
    const status = await handle.stat();
    if (status.isSymbolicLink()) return;
    const held = `/proc/self/fd/${handle.fd}`;
    await chown(held, -1, gid);
    await chmod(held, (status.mode & 0o7777) | (status.isDirectory() ? DIRECTORY_RIGHTS : FILE_RIGHTS));
    const names = status.isDirectory() ? await readdir(held, 'buffer') : [];
    for (const name of names) await giveTreeToGroup(Buffer.concat([Buffer.from(`${held}/`), name]), gid);
  } finally {
    await handle.close();
  }
}
