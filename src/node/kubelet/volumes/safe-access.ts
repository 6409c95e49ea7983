// Operations on volumes that running containers can change at any time. Each file is opened first and then used through
// its descriptor, so a symlink that a container swaps in cannot redirect the operation to the host's files.
import { constants } from 'node:fs';
import { chmod, chown, open, readdir, readFile, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../../base/errors.ts';

/** Opens a path without opening the device or pipe that it may name. Node.js has no constant for this flag. */
const O_PATH = 0o10_000_000;

const MAX_FILE_BYTES = 1024 * 1024;
export const SET_GROUP_ID = 0o2000;
const FILE_MODE = 0o660;
export const DIRECTORY_MODE = 0o770 | SET_GROUP_ID;

/** Gives a group ownership of a tree and access to it, as `fsGroup` requires. Symlinks are skipped. */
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

/** Reads a regular file that lies inside the volume once its symlinks are resolved. A missing file reads as empty. */
export async function readFileInVolume(directory: string, path: string): Promise<string> {
  const handle = await open(join(directory, path), O_PATH).catch(ignoring('ENOENT'));
  if (!handle) return '';
  try {
    const opened = `/proc/self/fd/${handle.fd}`;
    const [found, real, root] = await Promise.all([handle.stat(), realpath(opened), realpath(directory)]);
    if (!found.isFile() || !real.startsWith(`${root}/`) || found.size > MAX_FILE_BYTES) {
      throw new LxpodError('invalid', `"${path}" is not a file of up to 1 MiB within its volume`);
    }
    return await readFile(opened, 'utf8');
  } finally {
    await handle.close();
  }
}
