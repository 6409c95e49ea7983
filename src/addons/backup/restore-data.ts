// Restores the files of a backup's PVCs and kept roots. They are in place before any API object refers to them.
import { randomUUID } from 'node:crypto';
import { runProgram } from '../../base/host/program.ts';
import { annotationsFor, poolVolumeOf, type StoredPv, type StoredPvc } from '../../controllers/volume/context.ts';
import { capacityOf } from '../../controllers/volume/matching.ts';
import { quantityValue } from '../../kube/machinery/quantity.ts';
import { PERSISTENT_VOLUMES, type Pod, PODS, PVCS } from '../../kube/types/core.ts';
import { newRootPv, newRootPvc, NOMINAL_ROOT_SIZE, rootPvcName } from '../../kube/types/kept-roots.ts';
import { POOL_ANNOTATION, PROFILES_ANNOTATION, PROVISIONER } from '../../kube/types/lxpod.ts';
import type { Stored } from '../../kube/types/meta.ts';
import { DEFAULT_CLASS_ANNOTATION, STORAGE_CLASSES, type StorageClass } from '../../kube/types/storage.ts';
import { findContainer, type StoredPod } from '../../node/pod/spec.ts';
import { claimMember, rootMember, type SavedRoot } from './archive/format.ts';
import type { Archive } from './archive/read.ts';
import { filterByType, findNamed, withAnnotations } from './objects/kinds.ts';
import type { Task } from './task.ts';
import { unpackDirectory } from './tree/pack.ts';

interface DataOptions {
  readonly archive: Archive;
  /** Overrides the pool of every volume and root. */
  readonly pool: string | undefined;
}

/** Returns `objects`, with the StorageClasses, PVs and PVCs changed to refer to the restored data. */
export async function restoreData(task: Task, objects: readonly Stored[], options: DataOptions): Promise<Stored[]> {
  return restoreRoots(task, await restoreVolumes(task, objects, options), options);
}

async function restoreVolumes(task: Task, objects: readonly Stored[], options: DataOptions): Promise<Stored[]> {
  const { archive, pool } = options;
  const classes = (await task.client.resource(STORAGE_CLASSES).list()).items as Stored<StorageClass>[];
  const usable = await task.runtime.volumes.usablePools();
  const hasDefault = classes.some(({ metadata }) => metadata.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true');
  const changed = new Map<Stored, Stored>();
  for (const saved of filterByType(objects, STORAGE_CLASSES)) {
    if (findNamed(classes, STORAGE_CLASSES, saved.metadata.name)) continue;
    const demoted = hasDefault ? withAnnotations(saved, { [DEFAULT_CLASS_ANNOTATION]: undefined }) : saved;
    const adapted = withUsablePool(demoted, { task, usable, pool });
    changed.set(saved, adapted);
    classes.push(adapted);
  }

  for (const pv of filterByType(objects, PERSISTENT_VOLUMES)) {
    const pvc = filterByType(objects, PVCS).find(({ spec }) => spec?.volumeName === pv.metadata.name);
    if (!pvc || poolVolumeOf(pv)?.instance) continue;
    // A claimRef without a UID reserves the PV for any PVC with this name.
    const claimRef = { apiVersion: 'v1', kind: PVCS.kind, namespace: task.namespace, name: pvc.metadata.name };
    let adapted: StoredPv = { ...pv, spec: { ...pv.spec, claimRef } };
    if (poolVolumeOf(pv)) {
      const classPool = findNamed(classes, STORAGE_CLASSES, pv.spec?.storageClassName)?.parameters?.pool;
      adapted = await restoreVolumeFiles(task, { pvc, pv: adapted }, { archive, pool: pool ?? classPool });
      changed.set(pvc, { ...pvc, spec: { ...pvc.spec, volumeName: adapted.metadata.name } } as StoredPvc);
    }
    changed.set(pv, adapted);
  }
  return objects.map((object) => changed.get(object) ?? object);
}

function withUsablePool(
  storageClass: Stored<StorageClass>,
  { task, usable, pool }: { task: Task; usable: readonly string[]; pool: string | undefined },
): Stored<StorageClass> {
  const { pool: own, ...others } = storageClass.parameters ?? {};
  if (storageClass.provisioner !== PROVISIONER || own === undefined) return storageClass;
  if (pool !== undefined) return { ...storageClass, parameters: { ...others, pool } };
  if (usable.includes(own)) return storageClass;
  task.warn(
    `the class ${storageClass.metadata.name} gets the default pool, as ${task.runtime.engineTitle()} has no pool ${own} for claims`,
  );
  return { ...storageClass, parameters: others };
}

async function restoreVolumeFiles(
  { runtime, journal, note }: Task,
  { pvc, pv }: { pvc: StoredPvc; pv: StoredPv },
  options: DataOptions,
): Promise<StoredPv> {
  const id = randomUUID();
  const name = `pvc-${id}`;
  const { pool, path } = await runtime.volumes.place(name, options.pool);
  const volume = { pool, name, claim: id };
  const member = claimMember(pvc.metadata.name);
  note(`Restoring ${member}`);
  await journal.add({ type: 'volume', volume });
  // The quota is set afterwards, because the original pool may not have enforced it.
  await runtime.volumes.ensure(volume, 0);
  await unpackDirectory(options.archive.read(member), path);
  await runProgram('sync', ['--file-system', path]);
  await runtime.volumes.ensure(volume, quantityValue(capacityOf(pv)));
  const renamed = { ...pv, metadata: { ...pv.metadata, name }, spec: { ...pv.spec, local: { path } } };
  return withAnnotations(renamed, annotationsFor(volume));
}

/** Creates an instance for each kept root. Returns `objects`, with the roots' PVCs and PVs pointing to them. */
async function restoreRoots(task: Task, objects: readonly Stored[], options: DataOptions): Promise<Stored[]> {
  const { runtime, journal, signal } = task;
  const { archive } = options;
  const restored = new Set(objects);
  for (const root of archive.contents.roots) {
    const pod = findNamed(objects, PODS, root.pod);
    const savedPvc = findNamed(objects, PVCS, root.claim);
    const savedPv = findNamed(objects, PERSISTENT_VOLUMES, savedPvc?.spec?.volumeName);
    const previous = savedPv?.metadata.annotations?.[POOL_ANNOTATION];
    const profiles = pod?.metadata.annotations?.[PROFILES_ANNOTATION]?.match(/[^,\s]+/g) ?? [];
    const pool = options.pool ?? (await runtime.roots.choosePool({ previous, profiles }));
    const instance = runtime.roots.newName(root);
    task.note(`Restoring ${rootMember(root)}`);
    await runtime.roots.importKept({
      name: instance,
      pool,
      image: root.image ?? (pod && findContainer(pod as StoredPod, root.container)?.spec.image) ?? '',
      size: root.size,
      metaData: root.metaData,
      signal,
      beforeCreate: (names) => journal.add(...names.map((name) => ({ type: 'root' as const, instance: name }))),
      writeFiles: (directory) => unpackDirectory(archive.read(rootMember(root)), directory),
    });

    const before = savedPvc ?? newPvcForFormat1(pod as Stored<Pod>, root);
    const pvc = { ...before, spec: { ...before.spec, volumeName: `pvc-${randomUUID()}` } };
    const { metadata, spec, ...type } = newRootPv(pvc, { instance, pool });
    const { capacity = spec?.capacity, persistentVolumeReclaimPolicy = 'Delete' } = savedPv?.spec ?? {};
    const pv = {
      ...type,
      metadata: { ...metadata, labels: savedPv?.metadata.labels, uid: savedPv?.metadata.uid ?? randomUUID() },
      spec: { ...spec, capacity, persistentVolumeReclaimPolicy },
    };
    for (const old of [savedPvc, savedPv]) if (old) restored.delete(old);
    restored.add(pv as StoredPv).add(pvc);
  }
  return [...restored];
}

/** In format 1, a kept root belonged to its Pod and had no PVC. */
function newPvcForFormat1({ metadata: pod }: Stored<Pod>, { container }: SavedRoot): StoredPvc {
  const name = rootPvcName(pod.name, container);
  const pvc = newRootPvc({ name, pod, container, volumeName: '', size: NOMINAL_ROOT_SIZE });
  return { ...pvc, metadata: { ...pvc.metadata, uid: randomUUID() } } as StoredPvc;
}

/** A static PV that outlived its PVC still has the old PVC's UID, which would keep the restored PVC from binding. */
export async function rebindStaticVolumes(task: Task, objects: readonly Stored[]): Promise<void> {
  const pvs = task.client.resource(PERSISTENT_VOLUMES);
  const { items } = await pvs.list();
  for (const { metadata, spec } of filterByType(objects, PVCS)) {
    const pv = findNamed(items as StoredPv[], PERSISTENT_VOLUMES, spec?.volumeName);
    const { claimRef } = pv?.spec ?? {};
    if (!pv || !claimRef || poolVolumeOf(pv)) continue;
    if (claimRef.namespace !== task.namespace || claimRef.name !== metadata.name) {
      const owner = `${claimRef.namespace}/${claimRef.name}`;
      task.warn(`the claim ${metadata.name} stays Pending, as its volume ${pv.metadata.name} is kept for ${owner}`);
    } else if (['Released', 'Failed'].includes(pv.status?.phase ?? '')) {
      await pvs.patch(pv.metadata.name, { spec: { claimRef: { uid: null } } });
    }
  }
}
