// Restores the files of a backup's PVCs and kept roots. They are in place before any API object refers to them.
import { randomUUID } from 'node:crypto';
import { waitUntil } from '../../base/concurrency.ts';
import { runProgram } from '../../base/host/program.ts';
import type { StoredPv, StoredPvc } from '../../controllers/volume/context.ts';
import { capacityOf, findMismatch } from '../../controllers/volume/matching.ts';
import { quantityValue } from '../../kube/machinery/quantity.ts';
import { PERSISTENT_VOLUMES, type Pod, PODS, PVCS } from '../../kube/types/core.ts';
import { newRootPv, newRootPvc, NOMINAL_ROOT_SIZE, rootPvcName } from '../../kube/types/kept-roots.ts';
import { POOL_ANNOTATION, PROFILES_ANNOTATION, PROVISIONER } from '../../kube/types/lxpod.ts';
import { type KubeObject, keyOf, type Stored, withMetadata } from '../../kube/types/meta.ts';
import { DEFAULT_CLASS_ANNOTATION, STORAGE_CLASSES, type StorageClass } from '../../kube/types/storage.ts';
import { findContainer, type StoredPod } from '../../node/pod/spec.ts';
import { annotationsFor, poolVolumeOf } from '../../runtime/volumes.ts';
import type { SavedRoot } from './archive/format.ts';
import type { Archive } from './archive/read.ts';
import { filterByType, findClaim, findNamed, nameIn, withAnnotations } from './objects/kinds.ts';
import { yieldsToBackup } from './restore-host.ts';
import type { Task } from './task.ts';
import { type TreeSize, unpackDirectory } from './tree/pack.ts';

const BINDING_TIMEOUT_MS = 60_000;
const MIB = 1 << 20;

interface DataOptions {
  readonly archive: Archive;
  /** Overrides the pool of every volume and root. */
  readonly pool: string | undefined;
}

interface TreeOptions {
  readonly pool: string | undefined;
  /** Fills an empty directory with the saved files. */
  readonly write: (directory: string) => Promise<void>;
}

/** Returns `objects`, with the StorageClasses, PVs and PVCs changed to refer to the restored data. */
export async function restoreData(task: Task, objects: readonly Stored[], options: DataOptions): Promise<Stored[]> {
  const { archive, pool } = options;
  const changed = new Map<Stored, Stored>();
  const classes = await adaptClasses(task, objects, { pool, changed });
  const pvcs = filterByType(objects, PVCS);
  const pvs = new Map(filterByType(objects, PERSISTENT_VOLUMES).map((pv) => [pv.metadata.name, pv]));
  for (const pv of pvs.values()) changed.set(pv, reservedFor(pv, findClaim(pvcs, pv)));

  const added: Stored[] = [];
  for (const { member, volume = '', root } of archive.trees) {
    task.note(`Restoring ${member}`);
    const write = (directory: string): Promise<void> => unpackDirectory(archive.read(member), directory);
    const pv = pvs.get(volume);
    if (!pv) {
      if (root) added.push(...(await restoreRootOfPod(task, root, { objects, pool, write })));
      continue;
    }
    const pvc = findClaim(pvcs, pv);
    const classPool = findNamed(classes, STORAGE_CLASSES, pv.spec?.storageClassName)?.parameters?.pool;
    const restored = root
      ? await restoreRoot(task, reservedFor(pv, pvc), { root, pod: findPod(objects, root), pool, write })
      : await restoreVolume(task, reservedFor(pv, pvc), {
          pool: pool ?? classPool,
          write,
          size: archive.sizes.get(member),
        });
    changed.set(pv, restored);
    if (pvc) changed.set(pvc, { ...pvc, spec: { ...pvc.spec, volumeName: restored.metadata.name } } as StoredPvc);
  }
  return [...objects.map((object) => changed.get(object) ?? object), ...added];
}

/** A claimRef without a UID reserves the PV for any PVC with this name. A PV that has lost its PVC stays released. */
function reservedFor(pv: StoredPv, pvc: StoredPvc | undefined): StoredPv {
  if (!pvc) return pv;
  const { namespace, name } = pvc.metadata;
  return { ...pv, spec: { ...pv.spec, claimRef: { apiVersion: 'v1', kind: PVCS.kind, namespace, name } } };
}

/** Adds the saved classes that this host will take to `changed`. Returns all the classes that it will have. */
async function adaptClasses(
  task: Task,
  objects: readonly Stored[],
  { pool, changed }: { pool: string | undefined; changed: Map<Stored, Stored> },
): Promise<Stored[]> {
  const { items } = await task.client.resource(STORAGE_CLASSES).list();
  const classes = items.filter((live) => !yieldsToBackup(task, live)) as Stored[];
  const usable = await task.runtime.volumes.usablePools();
  const hasDefault = classes.some(({ metadata }) => metadata.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true');
  for (const saved of filterByType(objects, STORAGE_CLASSES)) {
    if (findNamed(classes, STORAGE_CLASSES, saved.metadata.name)) continue;
    const demoted = hasDefault ? withAnnotations(saved, { [DEFAULT_CLASS_ANNOTATION]: undefined }) : saved;
    const adapted = withUsablePool(demoted, { task, usable, pool });
    changed.set(saved, adapted);
    classes.push(adapted);
  }
  return classes;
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

/** Creates and fills a volume. Returns the PV, changed to point to it. */
export async function restoreVolume(
  task: Task,
  pv: StoredPv,
  options: TreeOptions & { size?: TreeSize },
): Promise<StoredPv> {
  const { runtime, journal } = task;
  const id = randomUUID();
  const name = `pvc-${id}`;
  const { pool, path } = await runtime.volumes.place(name, options.pool);
  const volume = { pool, name, claim: id };
  await journal.add({ type: 'volume', volume });
  // The original pool may not have enforced the claim's size. So the quota comes after the files, if the pool allows that.
  const capacity = quantityValue(capacityOf(pv));
  const room = (await runtime.volumes.mustFitFiles(pool)) ? Math.max(capacity, roomFor(options.size)) : 0;
  if (room > capacity)
    task.warn(
      `the claim ${pv.spec?.claimRef?.name ?? name} gets ${room / MIB}Mi, as its files may not fit in ${capacityOf(pv)}`,
    );
  await runtime.volumes.ensure(volume, room);
  const directory = await runtime.volumes.open(volume);
  await options.write(directory);
  await runProgram('sync', ['--file-system', directory]);
  if (room === 0) await runtime.volumes.ensure(volume, capacity);
  const renamed = { ...pv, metadata: { ...pv.metadata, name }, spec: { ...pv.spec, local: { path } } };
  return withAnnotations(renamed, annotationsFor(volume));
}

/**
 * Returns a size of volume that surely holds the files. ext4 needs the most: a fifth of a small volume for itself, a
 * block or more for each file, and 16 KiB of volume for each inode.
 */
function roomFor({ bytes, files }: TreeSize = { bytes: 0, files: 0 }): number {
  return MIB * Math.ceil(Math.max(1.25 * (bytes + files * 4096), files * 16_384) / MIB);
}

/** Creates an instance for a kept root. Returns the PV, changed to point to it. */
async function restoreRoot(
  { runtime, journal, signal }: Task,
  pv: StoredPv,
  { root, pod, ...options }: TreeOptions & { root: SavedRoot; pod: Stored<Pod> | undefined },
): Promise<StoredPv> {
  const previous = pv.metadata.annotations?.[POOL_ANNOTATION] || undefined;
  const profiles = pod?.metadata.annotations?.[PROFILES_ANNOTATION]?.match(/[^,\s]+/g) ?? [];
  const pool = options.pool ?? (await runtime.roots.choosePool({ previous, profiles }));
  const instance = runtime.roots.newName(root);
  await runtime.roots.importKept({
    name: instance,
    pool,
    image: root.image ?? (pod && findContainer(pod as StoredPod, root.container)?.spec.image) ?? '',
    size: root.size,
    metaData: root.metaData,
    signal,
    beforeCreate: (names) => journal.add(...names.map((name) => ({ type: 'root' as const, instance: name }))),
    writeFiles: options.write,
  });
  const name = `pvc-${randomUUID()}`;
  const { metadata, spec } = newRootPv({ spec: { volumeName: name } }, { instance, pool });
  const renamed = { ...pv, metadata: { ...pv.metadata, name }, spec: { ...pv.spec, csi: spec?.csi } };
  return withAnnotations(renamed, { ...metadata?.annotations });
}

/** In format 1, a kept root belonged to its Pod. Returns a new PV and a new PVC for it. */
async function restoreRootOfPod(
  task: Task,
  root: SavedRoot,
  { objects, ...options }: TreeOptions & { objects: readonly Stored[] },
): Promise<Stored[]> {
  const pod = findPod(objects, root) as Stored<Pod>;
  const { container } = root;
  const name = rootPvcName(pod.metadata.name, container);
  const withUid = <T extends KubeObject>(object: T): Stored<T> =>
    withMetadata(object, { uid: randomUUID() }) as Stored<T>;
  const pvc = withUid(newRootPvc({ name, pod: pod.metadata, container, volumeName: '', size: NOMINAL_ROOT_SIZE }));
  const pv = await restoreRoot(task, withUid(newRootPv(pvc, { instance: '' })), { ...options, root, pod });
  return [pv, { ...pvc, spec: { ...pvc.spec, volumeName: pv.metadata.name } } as StoredPvc];
}

function findPod(objects: readonly Stored[], { namespace, pod }: SavedRoot): Stored<Pod> | undefined {
  return filterByType(objects, PODS).find(
    ({ metadata }) => metadata.name === pod && (!namespace || metadata.namespace === namespace),
  );
}

/** Waits until the daemon has bound the PVCs among `created` to the PVs among them. */
export async function waitForBindings(task: Task, created: readonly Stored[]): Promise<void> {
  const pvcs = filterByType(created, PVCS);
  let unbound = filterByType(created, PERSISTENT_VOLUMES).flatMap((pv) => {
    const pvc = findClaim(pvcs, pv);
    return pvc && !findMismatch(pv, pvc) ? [pvc] : [];
  });
  if (unbound.length === 0) return;
  await waitUntil(async () => {
    task.signal.throwIfAborted();
    const { items } = await task.client.resource(PVCS, task.namespace).list();
    const pending = new Set(items.filter(({ status }) => status?.phase === 'Pending').map(keyOf));
    unbound = unbound.filter((pvc) => pending.has(keyOf(pvc)));
    return unbound.length === 0;
  }, BINDING_TIMEOUT_MS);
  for (const pvc of unbound) task.warn(`${nameIn(task, pvc)} is not bound yet`);
}

/** A static PV that outlived its PVC still has the old PVC's UID, which would keep the restored PVC from binding. */
export async function rebindStaticVolumes(task: Task, objects: readonly Stored[]): Promise<void> {
  const pvs = task.client.resource(PERSISTENT_VOLUMES);
  const { items } = await pvs.list();
  for (const { metadata, spec } of filterByType(objects, PVCS)) {
    const pv = findNamed(items as StoredPv[], PERSISTENT_VOLUMES, spec?.volumeName);
    const { claimRef } = pv?.spec ?? {};
    if (!pv || !claimRef || poolVolumeOf(pv)) continue;
    if (claimRef.namespace !== metadata.namespace || claimRef.name !== metadata.name) {
      const owner = `${claimRef.namespace}/${claimRef.name}`;
      task.warn(`the claim ${metadata.name} stays Pending, as its volume ${pv.metadata.name} is kept for ${owner}`);
    } else if (['Released', 'Failed'].includes(pv.status?.phase ?? '')) {
      await pvs.patch(pv.metadata.name, { spec: { claimRef: { uid: null } } });
    }
  }
}
