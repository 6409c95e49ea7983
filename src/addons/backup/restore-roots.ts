// Gives a backup's kept roots new instances, which are filled before any object names them.
import { randomBytes, randomUUID } from 'node:crypto';
import { ignoring } from '../../base/errors.ts';
import { runProgram } from '../../base/host/program.ts';
import type { StoredPv, StoredPvc } from '../../controllers/volume/context.ts';
import { PERSISTENT_VOLUMES, type Pod, PODS, PVCS } from '../../kube/types/core.ts';
import { newRootPv, newRootPvc, NOMINAL_ROOT_SIZE, rootPvcName } from '../../kube/types/kept-roots.ts';
import { POOL_ANNOTATION, PROFILES_ANNOTATION } from '../../kube/types/lxpod.ts';
import type { Stored } from '../../kube/types/object-meta.ts';
import { findContainer, type StoredPod } from '../../node/pod/spec.ts';
import { instanceName } from '../../runtime/engine/instance-name.ts';
import { Instances } from '../../runtime/engine/instances.ts';
import { getRootDisk, keptSettings } from '../../runtime/engine/kept-instance.ts';
import { choosePool, listPools, mountedPools } from '../../runtime/storage/pools.ts';
import { copyRoot, emptyRoot, deleteRootCopy, newRootCopyName, settleRoot } from '../../runtime/storage/root-copies.ts';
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

/** The pool that it was on, if this machine has one of that name. Otherwise the one where its Pod would get a new root. */
async function poolFor({ engine }: Task, { pod, savedVolume }: { pod?: Pod; savedVolume?: StoredPv }): Promise<string> {
  const before = savedVolume?.metadata.annotations?.[POOL_ANNOTATION];
  if (before && (await listPools(engine)).some(({ name }) => name === before)) return before;
  const instances = new Instances(engine);
  for (const name of pod?.metadata?.annotations?.[PROFILES_ANNOTATION]?.match(/[^,\s]+/g)?.reverse() ?? []) {
    const profile = await instances.profile(name).catch(ignoring('invalid'));
    const [, { pool }] = getRootDisk({ expanded_devices: profile?.devices ?? {} });
    if (pool) return pool;
  }
  return instances.pool();
}

/** Returns the instance's name. Files can't be written to a ZFS or LVM volume from here, so they go by way of another pool. */
async function restoreRootFiles(
  task: Task,
  { archive, root, pool, image }: { archive: Archive; root: SavedRoot; pool: string; image: string },
): Promise<string> {
  const { engine, journal, signal } = task;
  const instance = instanceName(root.pod, root.container, randomBytes(4).toString('hex'));
  const isDirect = (await mountedPools(engine)).includes(pool);
  const first = isDirect
    ? { name: instance, pool }
    : { name: newRootCopyName(), pool: await choosePool(engine, undefined) };
  task.note(`Restoring ${rootMember(root)}`);
  await journal.add(...[...new Set([first.name, instance])].map((name) => ({ type: 'root' as const, instance: name })));
  const directory = await emptyRoot(engine, { ...first, metaData: root.metaData });
  await unpackDirectory(archive.read(rootMember(root)), directory);
  await runProgram('sync', ['--file-system', directory]);

  const final = {
    name: instance,
    disk: { pool, ...(root.size && { size: root.size }) },
    settings: keptSettings(instance, image),
  };
  if (isDirect) await settleRoot(engine, final);
  else {
    await copyRoot(engine, { ...final, source: first.name, signal });
    await deleteRootCopy(engine, first.name);
  }
  return instance;
}
