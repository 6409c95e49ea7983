// Gives a backup's kept roots new instances, which are filled before any object names them.
import { randomUUID } from 'node:crypto';
import type { StoredPv, StoredPvc } from '../../controllers/volume/context.ts';
import { PERSISTENT_VOLUMES, type Pod, PODS, PVCS } from '../../kube/types/core.ts';
import { newRootPv, newRootPvc, NOMINAL_ROOT_SIZE, rootPvcName } from '../../kube/types/kept-roots.ts';
import { POOL_ANNOTATION, PROFILES_ANNOTATION } from '../../kube/types/lxpod.ts';
import type { Stored } from '../../kube/types/object-meta.ts';
import { findContainer, type StoredPod } from '../../node/pod/spec.ts';
import { rootMember, type SavedRoot } from './archive/format.ts';
import type { Archive } from './archive/read.ts';
import { findNamed } from './objects/kinds.ts';
import type { Task } from './task.ts';
import { unpackDirectory } from './tree/pack.ts';

/** Returns `objects`, with the roots' claims and PersistentVolumes made to name the new instances. */
export async function restoreRoots(
  task: Task,
  { archive, objects, pool: requestedPool }: { archive: Archive; objects: readonly Stored[]; pool: string | undefined },
): Promise<Stored[]> {
  const restored = new Set(objects);
  for (const root of archive.contents.roots) {
    const pod = findNamed(objects, PODS, root.pod);
    const saved = findNamed(objects, PVCS, root.claim);
    const savedVolume = findNamed(objects, PERSISTENT_VOLUMES, saved?.spec?.volumeName);
    const pool = requestedPool ?? (await poolFor(task, { pod, savedVolume }));
    const image = root.image ?? (pod && findContainer(pod as StoredPod, root.container)?.spec.image) ?? '';
    const instance = await restoreRootFiles(task, { archive, root, pool, image });

    const before = saved ?? claimOfFormat1(pod as Stored<Pod>, root);
    const claim = { ...before, spec: { ...before.spec, volumeName: `pvc-${randomUUID()}` } };
    const { metadata, spec, ...type } = newRootPv(claim, { instance, pool });
    const { capacity = spec?.capacity, persistentVolumeReclaimPolicy = 'Delete' } = savedVolume?.spec ?? {};
    const volume = {
      ...type,
      metadata: { ...metadata, labels: savedVolume?.metadata.labels, uid: savedVolume?.metadata.uid ?? randomUUID() },
      spec: { ...spec, capacity, persistentVolumeReclaimPolicy },
    };
    for (const old of [saved, savedVolume]) if (old) restored.delete(old);
    restored.add(volume as StoredPv).add(claim);
  }
  return [...restored];
}

/** In format 1 a root belonged to its Pod, and had no claim. */
function claimOfFormat1({ metadata: pod }: Stored<Pod>, { container }: SavedRoot): StoredPvc {
  const name = rootPvcName(pod.name, container);
  const claim = newRootPvc({ name, pod, container, volumeName: '', size: NOMINAL_ROOT_SIZE });
  return { ...claim, metadata: { ...claim.metadata, uid: randomUUID() } } as StoredPvc;
}

function poolFor({ runtime }: Task, { pod, savedVolume }: { pod?: Pod; savedVolume?: StoredPv }): Promise<string> {
  return runtime.roots.choosePool({
    previous: savedVolume?.metadata.annotations?.[POOL_ANNOTATION],
    profiles: pod?.metadata?.annotations?.[PROFILES_ANNOTATION]?.match(/[^,\s]+/g) ?? [],
  });
}

/** Returns the name of the new instance. */
async function restoreRootFiles(
  { runtime, journal, signal, note }: Task,
  { archive, root, pool, image }: { archive: Archive; root: SavedRoot; pool: string; image: string },
): Promise<string> {
  const name = runtime.roots.newName(root);
  note(`Restoring ${rootMember(root)}`);
  await runtime.roots.importKept({
    name,
    pool,
    image,
    size: root.size,
    metaData: root.metaData,
    signal,
    beforeCreate: (instances) => journal.add(...instances.map((instance) => ({ type: 'root' as const, instance }))),
    writeFiles: (directory) => unpackDirectory(archive.read(rootMember(root)), directory),
  });
  return name;
}
