import { chmod, chown, mkdir, realpath, rename, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { existsSync, type Stats } from 'node:fs';
import { isIPv6 } from 'node:net';

import { ignoring, LxpodError } from '../../../base/errors.ts';
import { listMountsBelow } from '../../../base/host/mounts.ts';
import { runProgram } from '../../../base/host/program.ts';
import { quantityValue } from '../../../kube/machinery/quantity.ts';
import type { PersistentVolumeSpec, Volume } from '../../../kube/types/core.ts';
import { ROOT_DRIVER } from '../../../kube/types/kept-roots.ts';
import { ROOT_METADATA_DIRECTORY } from '../../../runtime/config.ts';
import { collectPayload, toProjectedSources, writeAtomically } from './projected.ts';
import { DIRECTORY_MODE, setGroupRecursively } from './safe-access.ts';
import type { PreparedVolume, VolumeContext } from './types.ts';

/** Whether the volume's files come from objects or fields that can change while the Pod runs. */
export function isProjection(volume: Volume): boolean {
  return toProjectedSources(volume) !== undefined;
}

/**
 * Sets up or updates one volume, like a kubelet volume plugin's SetUp. It is safe to repeat while containers use the
 * volume.
 */
export async function prepareVolume(volume: Volume, context: VolumeContext): Promise<PreparedVolume> {
  const { directory, fsGroup, memoryBytes } = context;
  const { emptyDir, hostPath, image, nfs, persistentVolumeClaim: pvc, ephemeral } = volume;
  if (pvc || ephemeral) return preparePersistent(context.getBoundVolume().spec ?? {}, pvc?.readOnly ?? false, context);
  if (nfs) return mountNfs(nfs, directory);
  if (emptyDir) {
    const bytes = Math.min(quantityValue(emptyDir.sizeLimit ?? '0') || Infinity, memoryBytes);
    await setUpEmptyDir(directory, { medium: emptyDir.medium, bytes, fsGroup });
    return { source: directory, readOnly: false };
  }
  if (hostPath) {
    await checkHostPath(hostPath.path, hostPath.type ?? '');
    return { source: hostPath.path, readOnly: false };
  }
  if (image)
    return { source: { image: await context.ensureImage(image.reference ?? '', image.pullPolicy) }, readOnly: true };

  const sources = toProjectedSources(volume);
  if (!sources) throw new LxpodError('unsupported', 'this kind of volume is not supported');
  const files = await collectPayload(sources, context);
  // As under kubelet, only a `configMap` volume is on disk. The other kinds may contain secrets, so they use tmpfs.
  await setUpEmptyDir(directory, { medium: volume.configMap ? '' : 'Memory', bytes: memoryBytes, fsGroup });
  await writeAtomically(directory, files, fsGroup);
  return { source: directory, readOnly: true };
}

export interface EmptyDirOptions {
  /** As in an emptyDir: empty for the disk, or `Memory`, `HugePages` or `HugePages-SIZE`. */
  readonly medium?: string;
  /** The size of the tmpfs, if the medium is `Memory`. */
  readonly bytes: number;
  readonly fsGroup?: number;
}

export const SET_GROUP_ID = 0o2000;
const STICKY = 0o1000;

/** Creates a world-writable directory on the given medium. If it exists already, it is left unchanged. */
export async function setUpEmptyDir(directory: string, { medium, bytes, fsGroup }: EmptyDirOptions): Promise<void> {
  const mode = 0o777 | (fsGroup === undefined ? 0 : SET_GROUP_ID);
  const existing = await stat(directory).catch(ignoring('ENOENT'));
  if (!medium) {
    if (existing) return;
    // Prepare it under a temporary name, so that a crash can't leave the volume with the wrong owner. No volume's name
    // has a dot.
    const temporary = `${directory}.draft`;
    await mkdir(temporary, { recursive: true });
    await chown(temporary, -1, fsGroup ?? -1);
    await chmod(temporary, mode);
    return rename(temporary, directory);
  }
  if (existing && existing.dev !== (await stat(dirname(directory))).dev) return;
  const [type, option] = fileSystemFor(medium, bytes);
  await mkdir(directory, { recursive: true });
  const options = ['nodev', `mode=${(mode | STICKY).toString(8)}`, `gid=${fsGroup ?? 0}`, ...option];
  await runProgram('mount', ['--no-mtab', '-t', type, '-o', options.join(','), type, directory]);
}

function fileSystemFor(medium: string, bytes: number): [type: string, options: string[]] {
  if (medium === 'Memory') return ['tmpfs', [`size=${bytes}`]];
  const huge = /^HugePages(?:-(\d+[KMG])i)?$/.exec(medium);
  if (!huge) throw new LxpodError('invalid', `unknown storage medium "${medium}"`);
  return ['hugetlbfs', huge[1] ? [`pagesize=${huge[1]}`] : []];
}

interface PathType {
  readonly noun: string;
  readonly matches: (found: Stats) => boolean;
  readonly create?: (path: string) => Promise<unknown>;
}

const directory: PathType = { noun: 'directory', matches: (found) => found.isDirectory() };
const file: PathType = { noun: 'file', matches: (found) => found.isFile() };
const makeDirectory = (path: string): Promise<unknown> => mkdir(path, { recursive: true, mode: 0o755 });

const HOST_PATH_TYPES: Readonly<Record<string, PathType>> = {
  '': { noun: 'path', matches: () => true, create: makeDirectory },
  Directory: directory,
  DirectoryOrCreate: { ...directory, create: makeDirectory },
  File: file,
  FileOrCreate: { ...file, create: (path) => writeFile(path, '', { flag: 'a', mode: 0o644 }) },
  Socket: { noun: 'socket file', matches: (found) => found.isSocket() },
  CharDevice: { noun: 'character device', matches: (found) => found.isCharacterDevice() },
  BlockDevice: { noun: 'block device', matches: (found) => found.isBlockDevice() },
};

/** Throws unless `path` is of the given hostPath type. Creates a missing path if the type allows that. */
export async function checkHostPath(path: string, typeName: string): Promise<void> {
  const type = HOST_PATH_TYPES[typeName];
  if (!type) throw new LxpodError('invalid', `${typeName} is an invalid volume type`);
  const found = await stat(path).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (!found && type.create) await type.create(path);
  else if (!found || !type.matches(found)) {
    throw new LxpodError('invalid', `hostPath type check failed: ${path} is not a ${type.noun}`);
  }
}

// Sets up the volumes that outlive their Pod: PersistentVolumes and NFS.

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
