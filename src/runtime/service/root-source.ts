// Decides where a new container's root comes from. A system container's root outlives it in two cases: it is on a
// volume that is mounted at `/` (root-volume.ts), or in a kept instance (root-keep.ts). Once such a root is filled, no
// image is needed.
import { LxpodError } from '../../base/errors.ts';
import type { ContainerConfig } from '../config.ts';
import { inspectKeptRoot } from '../engine/kept-instance.ts';
import type { Image, SystemImage } from '../images.ts';
import type { RootInfo, RootOrigin } from '../runtime.ts';
import type { SandboxRecord } from '../store/records.ts';
import type { Context } from './context.ts';
import { findPreviousInstance } from './root-keep.ts';
import { findRootMount, readVolumeOrigin } from './root-volume.ts';

export interface RootSource {
  readonly image: Image;
  /** Set if the root is already filled. `image` is then only a placeholder for the image that it was filled from. */
  readonly origin?: RootOrigin;
  /** The kept instance that holds the root, unless a volume does. */
  readonly instance?: string;
}

export async function findRootSource(
  context: Context,
  sandbox: SandboxRecord,
  config: ContainerConfig,
): Promise<RootSource> {
  const onVolume = findRootMount(config) !== undefined;
  const instance =
    config.rootInstance ??
    (config.keepsRootForPod && !onVolume ? await findPreviousInstance(context, sandbox, config) : undefined);
  const origin = await inspectRoot(context, { mounts: config.mounts, rootInstance: instance });
  if (origin) return { image: toOriginImage(origin), origin, instance };

  const image = await context.images.find(config.image);
  if (!image) throw new LxpodError('not-found', `the image ${config.image} is not on this machine`);
  if (onVolume && image.kind === 'oci') {
    const message = `only a system container can have a volume at /, and ${config.imageName ?? config.image} is an OCI image`;
    throw new LxpodError('unsupported', message, { hint: 'Mount the volume on the directory that has the data.' });
  }
  return { image };
}

/** Implements `Runtime.inspectRoot`. */
export async function inspectRoot(
  context: Context,
  config: Pick<ContainerConfig, 'mounts' | 'rootInstance'>,
): Promise<RootInfo | undefined> {
  if (config.rootInstance) return inspectKeptRoot(context.engine, config.rootInstance);
  const mount = findRootMount(config);
  return mount && readVolumeOrigin(context, mount);
}

/** Returns a placeholder for the image that a root was filled from, which may have been deleted since. */
export function toOriginImage({ imageId }: RootOrigin): SystemImage {
  return { kind: 'system', id: imageId, fingerprint: imageId.replace('sha256:', ''), tags: [], digests: [], bytes: 0 };
}
