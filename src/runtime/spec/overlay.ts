// Mounts images' layers as overlays on the host. They stay mounted there only during the container's start.
import { chmodSync, chownSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { ROOT_OWNER, toHostOwner } from '../security/user-namespace.ts';
import { step, type Step, when } from '../shim/steps.ts';
import type { ContainerPaths } from '../store/container-paths.ts';
import type { ContainerRecord } from '../store/records.ts';

/** The kernel reads one page of mount options. */
const MAX_MOUNT_OPTIONS_LENGTH = 4095;
/** liblxc mounts on these. They are created in the writable layer, which hides a link that the image has there. */
export const MOUNT_POINTS = ['dev', 'proc', 'sys'];

export function imageVolumeMountPoint(paths: ContainerPaths, index: number): string {
  return join(paths.staging, `image-${index}`);
}

/** Lists everything that a start may have mounted on the host. */
export function stagedMounts(container: ContainerRecord, paths: ContainerPaths): string[] {
  const volumes = Object.keys(container.volumeLayers).map((index) => imageVolumeMountPoint(paths, Number(index)));
  return [
    container.layers ? paths.ociRoot : paths.systemRoot,
    ...['layers', 'devices', 'proc'].map((name) => join(paths.staging, name)),
    ...volumes,
  ];
}

export function createWritableLayer({ idMap, reboots }: ContainerRecord, paths: ContainerPaths): void {
  // A reboot keeps the layer. overlayfs refuses the work directory of an earlier `volatile` mount.
  if (reboots) return rmSync(paths.work, { recursive: true, force: true });
  mkdirSync(paths.upper);
  // overlayfs takes the root's owner and mode from the writable layer. As in containerd, the image has no say in them.
  const { uid, gid } = toHostOwner(idMap, ROOT_OWNER);
  chownSync(paths.upper, uid, gid);
  chmodSync(paths.upper, 0o755);
}

/** Mounts the root and the image volumes. With an `idMap`, an earlier step must choose the Pod's user namespace. */
export function layerSteps(container: ContainerRecord, paths: ContainerPaths): Step[] {
  const steps = Object.entries(container.volumeLayers).flatMap(([index, layers]) => {
    return overlaySteps(imageVolumeMountPoint(paths, Number(index)), layers, paths);
  });
  if (!container.layers) return steps;

  steps.push(step.directory(paths.work), ...MOUNT_POINTS.map((name) => step.directory(join(paths.upper, name))));
  let { layers } = container;
  if (container.idMap && layers[0]) {
    const mapped = join(paths.staging, 'layers');
    steps.push(step.bind(dirname(layers[0]), mapped, { idmap: true, ro: true }));
    layers = layers.map((layer) => join(mapped, basename(layer)));
  }
  // The writable layer dies with its container, so it is `volatile`. Otherwise each exit would sync the whole disk.
  const writable = `,upperdir=${paths.upper},workdir=${paths.work},volatile`;
  return [...steps, ...overlaySteps(paths.ociRoot, layers, paths, writable)];
}

function overlaySteps(target: string, layers: readonly string[], paths: ContainerPaths, writable = ''): Step[] {
  // overlayfs needs the top layer first, each layer only once, and at least two layers unless one is writable.
  const empty = join(paths.staging, 'empty');
  const names = [...new Set(layers.toReversed().map((layer) => basename(layer)))];
  if (names.length < (writable ? 1 : 2)) names.push(empty);
  if (names.length < 2 && !writable) throw new LxpodError('invalid', 'an image with no layers cannot be a volume');
  const optionsFor = (lower: readonly string[]): string => `lowerdir=${lower.join(':')}${writable},index=off`;
  const store = dirname(layers[0] ?? empty);
  const fits = optionsFor(names).length <= MAX_MOUNT_OPTIONS_LENGTH;
  const lower = fits ? { directory: store, names } : linkByShortNames(store, names, `${target}-links`);
  return [
    ...when(names.includes(empty), step.directory(empty)),
    step.directory(target),
    step.chdir(lower.directory),
    // In a container's root, the device cgroup decides which nodes can be opened.
    step.overlay(target, optionsFor(lower.names), { dev: writable !== '' }),
    step.chdir('/'),
  ];
}

/** Links the layers under the names 0, 1, 2 and so on, of which the 500 that overlayfs can stack fit in the options. */
function linkByShortNames(
  store: string,
  names: readonly string[],
  directory: string,
): { directory: string; names: string[] } {
  mkdirSync(directory, { recursive: true });
  for (const [index, name] of names.entries()) symlinkSync(join(store, name), join(directory, String(index)));
  return { directory, names: names.map((_, index) => String(index)) };
}
