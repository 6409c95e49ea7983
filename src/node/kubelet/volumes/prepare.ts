import { LxpodError } from '../../../base/errors.ts';
import { quantityValue } from '../../../kube/machinery/quantity.ts';
import type { Volume } from '../../../kube/types/core.ts';
import { writeAtomically } from './atomic-writer.ts';
import { setUpEmptyDir } from './empty-dir.ts';
import { checkHostPath } from './host-path.ts';
import { mountNfs, preparePersistent } from './persistent.ts';
import { collectPayload, toProjectedSources } from './projected.ts';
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
