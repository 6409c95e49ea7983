// Sets up the volumes that outlive their Pod: PersistentVolumes and NFS.
import { existsSync } from 'node:fs';
import { mkdir, realpath, stat } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import { listMountsBelow } from '../../../base/host/mounts.ts';
import { runProgram } from '../../../base/host/program.ts';
import type { PersistentVolumeSpec, Volume } from '../../../kube/types/core.ts';
import { ROOT_DRIVER } from '../../../kube/types/kept-roots.ts';
import { ROOT_METADATA_DIRECTORY } from '../../../runtime/config.ts';
import { checkHostPath } from './host-path.ts';
import { DIRECTORY_MODE, setGroupRecursively } from './safe-access.ts';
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
    // Call mount.nfs directly. mount(8) would interpret options such as `bind` itself, and could then mount any host
    // path.
    await runProgram(
      'mount.nfs',
      ['-o', ['retry=0', ...options, readOnly ? 'ro' : 'rw'].join(','), '--', source, directory],
      { signal },
    );
  }
  return { source: directory, readOnly };
}

/**
 * Applies `fsGroup` once per Pod, so that a daemon restart doesn't change the modes under a running database. The Pod's
 * directory for the volume is the marker that it was done.
 */
async function applyFsGroup(link: string, { directory, fsGroup, fsGroupChangePolicy }: VolumeContext): Promise<void> {
  if (fsGroup === undefined || existsSync(directory)) return;
  const path = await realpath(link);
  // This volume holds a kept root, mounted somewhere other than `/` for repair. Its owners and modes must not change.
  if (existsSync(join(path, ROOT_METADATA_DIRECTORY))) return;
  const { gid, mode } = await stat(path);
  const rootMatches = gid === fsGroup && (mode & DIRECTORY_MODE) === DIRECTORY_MODE;
  if (fsGroupChangePolicy !== 'OnRootMismatch' || !rootMatches) await setGroupRecursively(path, fsGroup);
  await mkdir(directory, { recursive: true });
}
