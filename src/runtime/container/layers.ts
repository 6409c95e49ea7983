// Mounts images' layers on the host, for as long as a start takes.
import { chmodSync, chownSync, mkdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { onHost, ROOT } from '../id-map.ts';
import type { ContainerRecord } from '../records.ts';
import { step, type Step, when } from '../shim/steps.ts';
import type { Places } from './places.ts';

/** The kernel reads one page of mount options. */
const MAX_OPTIONS = 4095;
/** liblxc mounts on these. As folders of the top layer, they hide whatever the image has there, such as a link. */
const MOUNT_POINTS = ['dev', 'proc', 'sys'];

export function volumeMountPoint(places: Places, index: number): string {
  return join(places.staging, `image-${index}`);
}

/** Everything that a start may have mounted on the host. */
export function stagedMounts(container: ContainerRecord, places: Places): string[] {
  const volumes = Object.keys(container.volumeLayers).map((index) => volumeMountPoint(places, Number(index)));
  return [
    container.layers ? places.ociRoot : places.systemRoot,
    ...['layers', 'devices', 'proc'].map((name) => join(places.staging, name)),
    ...volumes,
  ];
}

export function makeWritableLayer({ layers = [], idMap }: ContainerRecord, places: Places): void {
  mkdirSync(places.upper);
  // The root's own owner and mode come from the writable layer.
  const top = layers.at(-1);
  const { mode, ...owner } = top ? statSync(top) : { mode: 0o755, ...ROOT };
  const { uid, gid } = onHost(idMap, owner);
  chownSync(places.upper, uid, gid);
  chmodSync(places.upper, mode);
}

/** With an `idMap`, these steps need the Pod's user namespace to be chosen. */
export function layerSteps(container: ContainerRecord, places: Places): Step[] {
  const steps = Object.entries(container.volumeLayers).flatMap(([index, layers]) => {
    return overlaySteps(volumeMountPoint(places, Number(index)), layers, places);
  });
  if (!container.layers) return steps;

  steps.push(step.directory(places.work), ...MOUNT_POINTS.map((name) => step.directory(join(places.upper, name))));
  let { layers } = container;
  if (container.idMap && layers[0]) {
    const mapped = join(places.staging, 'layers');
    steps.push(step.bind(dirname(layers[0]), mapped, { idmap: true, ro: true }));
    layers = layers.map((layer) => join(mapped, basename(layer)));
  }
  // No root outlives its container, so it needn't be synced; otherwise each exit would sync the whole disk.
  const writable = `,upperdir=${places.upper},workdir=${places.work},volatile`;
  return [...steps, ...overlaySteps(places.ociRoot, layers, places, writable)];
}

function overlaySteps(target: string, layers: readonly string[], places: Places, writable = ''): Step[] {
  // overlayfs wants the top layer first, each layer once, and two at least unless one is writable.
  const empty = join(places.staging, 'empty');
  const names = [...new Set(layers.toReversed().map((layer) => basename(layer)))];
  if (names.length < (writable ? 1 : 2)) names.push(empty);
  if (names.length < 2 && !writable) throw new LxpodError('invalid', 'an image with no layers cannot be a volume');
  const options = `lowerdir=${names.join(':')}${writable},index=off`;
  if (options.length > MAX_OPTIONS)
    throw new LxpodError('unsupported', `the image has too many layers (${layers.length})`);
  return [
    ...when(names.includes(empty), step.directory(empty)),
    step.directory(target),
    step.chdir(dirname(layers[0] ?? empty)),
    step.overlay(target, options),
    step.chdir('/'),
  ];
}
