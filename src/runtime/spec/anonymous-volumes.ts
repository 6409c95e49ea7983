// The volumes that an image declares with `VOLUME`. Each is a directory beside the container's writable layer, which
// starts as a copy of what the image has at that path. Unlike the root, it is not an overlay and is never read-only.
import { mkdirSync } from 'node:fs';
import { opendir } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { settleAll } from '../../base/concurrency.ts';
import { ignoring, wrapError } from '../../base/errors.ts';
import { type ProgramRunner, stdoutOrThrow } from '../../base/host/program.ts';
import { type ContainerConfig, findMountAbove, type Mount } from '../config.ts';
import { LowerLayers } from '../image/layer/lower.ts';
import type { Image } from '../images.ts';
import { ROOT_OWNER, toHostOwner } from '../security/user-namespace.ts';
import type { HelperProcess } from '../shim/helper.ts';
import { step } from '../shim/steps.ts';
import type { ContainerPaths } from '../store/container-paths.ts';
import type { ContainerRecord } from '../store/records.ts';

/** No container can run with a volume over one of these. */
const RESERVED_PATHS = ['/', '/dev', '/proc', '/sys'];

/** Returns the absolute paths of the image's volumes, apart from those at which the container mounts something. */
export function resolveAnonymousVolumes({ mounts = [] }: Pick<ContainerConfig, 'mounts'>, image: Image): string[] {
  const declared = (image.kind === 'oci' && image.volumes) || [];
  const paths = new Set(declared.map((path) => posix.resolve('/', path)));
  for (const path of [...RESERVED_PATHS, ...mounts.map(({ target }) => target)]) paths.delete(posix.resolve('/', path));
  return [...paths];
}

/**
 * Leaves out the volumes that would hide a user's data, and take new data with them when the container goes. containerd
 * mounts these too. CRI doesn't say which mounts are persistent, so one that already has files at the path counts as such.
 */
export async function withoutCoveringVolumes(
  paths: readonly string[],
  { mounts = [] }: Pick<ContainerConfig, 'mounts'>,
  layers: readonly string[] = [],
): Promise<string[]> {
  if (paths.length === 0) return [];
  const image = new LowerLayers(layers);
  const written = mounts.map((mount) => ({ ...mount, target: posix.resolve('/', mount.target) }));
  // The image's links can lead a volume and a mount to one place under two names.
  const real = written.map((mount) => ({ ...mount, target: image.realPath(mount.target) }));
  const covering = await Promise.all(
    paths.map(async (path) => (await hasDataAt(written, path)) || hasDataAt(real, image.realPath(path))),
  );
  return paths.filter((_, index) => !covering[index]);
}

async function hasDataAt(mounts: readonly Mount[], path: string): Promise<boolean> {
  if (mounts.some(({ target }) => target === path)) return true;
  const { source, subPath = '', target = '', readOnly, persistent } = findMountAbove(mounts, path) ?? {};
  if (typeof source !== 'string' || readOnly) return false;
  return persistent ?? hasEntries(join(source, subPath, posix.relative(target, path)));
}

async function hasEntries(path: string): Promise<boolean> {
  const directory = await opendir(path).catch(ignoring('ENOENT', 'ENOTDIR', 'ELOOP'));
  return directory !== undefined && (await directory.read().finally(() => directory.close())) !== null;
}

export function anonymousVolumeDirectory(paths: ContainerPaths, index: number): string {
  return join(paths.volumes, String(index));
}

/** Fills the volumes from the root, which must be mounted on the host and not yet be in use. */
export async function seedAnonymousVolumes(
  { anonymousVolumes: targets = [], idMap, reboots }: ContainerRecord,
  paths: ContainerPaths,
  { shim, tryProgram }: { shim: HelperProcess; tryProgram: ProgramRunner },
): Promise<void> {
  if (targets.length === 0 || reboots) return;
  const seed = (index: number): string => join(paths.staging, `seed-${index}`);
  mkdirSync(paths.volumes);
  // The helper follows the image's links inside the root, so `cp` gets a path that has none.
  await shim.run([
    step.root(paths.ociRoot),
    step.owner(toHostOwner(idMap, ROOT_OWNER)),
    ...targets.map(step.directory),
    step.owner(ROOT_OWNER),
    step.root('/'),
    ...targets.map((subPath, index) => step.bind(paths.ociRoot, seed(index), { subPath, ro: true })),
  ]);
  const copy = async (target: string, index: number): Promise<void> => {
    try {
      stdoutOrThrow('cp', await tryProgram('cp', ['-a', seed(index), anonymousVolumeDirectory(paths, index)]));
    } catch (cause) {
      throw wrapError('failed', `cannot fill the image's volume ${target}`, cause);
    }
  };
  await settleAll(...targets.map(copy));
  await shim.run([step.tryUnmount(targets.map((_, index) => seed(index)))]);
}
