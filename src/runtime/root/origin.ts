// A system container's root outlives it in two cases: it is on a volume that is mounted at `/`, or it is the root of an
// instance that is kept for one container after another. Once such a root has its files, no image is needed.
import type { SystemImage } from '../../image/types.ts';
import type { ContainerConfig } from '../config.ts';
import type { Context } from '../context.ts';
import type { RootInfo, RootOrigin } from '../types.ts';
import { inspectKeptRoot } from './kept-instance.ts';
import { readVolumeOrigin, rootMountOf } from './volume.ts';

/** Returns nothing if the container's root has yet to be made from its image. */
export async function inspectRoot(
  context: Context,
  config: Pick<ContainerConfig, 'mounts' | 'rootInstance'>,
): Promise<RootInfo | undefined> {
  if (config.rootInstance) return inspectKeptRoot(context.engine, config.rootInstance);
  const mount = rootMountOf(config);
  return mount && readVolumeOrigin(context, mount);
}

/** Stands in for the image that a root was filled from, which may be gone by now. */
export function imageOf({ imageId }: RootOrigin): SystemImage {
  return { kind: 'system', id: imageId, fingerprint: imageId.replace('sha256:', ''), tags: [], digests: [], bytes: 0 };
}
