// Volumes that outlive their Pod: what a claim is bound to, and NFS.
import { constants, existsSync } from 'node:fs';
import { chmod, chown, mkdir, open, readdir, realpath, stat } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import { listMountsBelow } from '../../../base/host/mounts.ts';
import { runProgram } from '../../../base/host/program.ts';
import type { PersistentVolumeSpec, Volume } from '../../../kube/types/core.ts';
import { ROOT_DRIVER } from '../../../kube/types/kept-roots.ts';
import { ROOT_METADATA_DIRECTORY } from '../../../runtime/config.ts';
import { SET_GROUP_ID } from './empty-dir.ts';
import { checkHostPath } from './host-path.ts';
import type { PreparedVolume, VolumeContext } from './types.ts';

const MOUNT_TIMEOUT_MS = 120_000;

export async function preparePersistent(
  spec: PersistentVolumeSpec,
  readOnly: boolean,
  context: VolumeContext,
): Promise<PreparedVolume> {
  const { hostPath, local, nfs, csi, mountOptions } = spec;
  if (csi?.driver === ROOT_DRIVER) return { source: '', readOnly, isInstance: true };
  if (nfs) return mountNfs({ ...nfs, readOnly: readOnly || nfs.readOnly }, context.directory, mountOptions);
  if (mountOptions) throw new LxpodError('unsupported', 'mountOptions work only for NFS volumes');
  if (hostPath) {
    await checkHostPath(hostPath.path, hostPath.type ?? '');
    return { source: hostPath.path, readOnly };
  }
  if (!local) throw new LxpodError('unsupported', 'the claim is bound to a volume that is not hostPath, local or nfs');

  const found = await stat(local.path).catch(ignoring('ENOENT'));
  const block = spec.volumeMode === 'Block';
  if (!(block ? found?.isBlockDevice() : found?.isDirectory())) {
    throw new LxpodError('invalid', `the volume's path ${local.path} is not a ${block ? 'block device' : 'folder'}`);
  }
  if (!block && !readOnly) await applyFsGroup(local.path, context);
  return { source: local.path, readOnly, block };
}

export async function mountNfs(
  { server, path, readOnly = false }: NonNullable<Volume['nfs']>,
  directory: string,
  options: readonly string[] = [],
): Promise<PreparedVolume> {
  await mkdir(directory, { recursive: true });
  if ((await listMountsBelow(directory)).length === 0) {
    const source = `${isIPv6(server) ? `[${server}]` : server}:${path}`;
    const signal = AbortSignal.timeout(MOUNT_TIMEOUT_MS);
    // mount(8) would take options such as `bind` for itself, and mount anything.
    await runProgram(
      'mount.nfs',
      ['-o', ['retry=0', ...options, readOnly ? 'ro' : 'rw'].join(','), '--', source, directory],
      { signal },
    );
  }
  return { source: directory, readOnly };
}

/** Once for each Pod, which its folder for the volume records: a database that runs must not have its modes changed. */
async function applyFsGroup(link: string, { directory, fsGroup, fsGroupChangePolicy }: VolumeContext): Promise<void> {
  if (fsGroup === undefined || existsSync(directory)) return;
  const path = await realpath(link);
  // A root that some Pod mounts elsewhere, to mend it, must keep its owners and modes too.
  if (existsSync(join(path, ROOT_METADATA_DIRECTORY))) return;
  const { gid, mode } = await stat(path);
  const rootMatches = gid === fsGroup && (mode & DIRECTORY_MODE) === DIRECTORY_MODE;
  if (fsGroupChangePolicy !== 'OnRootMismatch' || !rootMatches) await setGroupRecursively(path, fsGroup);
  await mkdir(directory, { recursive: true });
}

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
