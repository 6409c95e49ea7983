// Gives a backup's claims new volumes, which are filled before any object names them.
import { randomUUID } from 'node:crypto';
import { runProgram } from '../../base/host/program.ts';
import { annotationsFor, poolVolumeOf, type StoredPv, type StoredPvc } from '../../controllers/volume/context.ts';
import { capacityOf } from '../../controllers/volume/matching.ts';
import { quantityValue } from '../../kube/machinery/quantity.ts';
import { PERSISTENT_VOLUMES, PVCS } from '../../kube/types/core.ts';
import { PROVISIONER } from '../../kube/types/lxpod.ts';
import type { Stored } from '../../kube/types/object-meta.ts';
import { DEFAULT_CLASS_ANNOTATION, STORAGE_CLASSES, type StorageClass } from '../../kube/types/storage.ts';
import { claimMember } from './archive/format.ts';
import type { Archive } from './archive/read.ts';
import { filterByType, findNamed, withAnnotations } from './objects/kinds.ts';
import type { Task } from './task.ts';
import { unpackDirectory } from './tree/pack.ts';

/** Returns `objects`, with their classes, volumes and claims made to fit this machine. */
export async function restoreVolumes(
  task: Task,
  { archive, objects, pool }: { archive: Archive; objects: readonly Stored[]; pool: string | undefined },
): Promise<Stored[]> {
  const present = (await task.client.resource(STORAGE_CLASSES).list()).items as Stored<StorageClass>[];
  const usable = await task.runtime.volumes.usablePools();
  const hasDefault = present.some(({ metadata }) => metadata.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true');
  const changed = new Map<Stored, Stored>();
  const classes = [...present];
  for (const saved of filterByType(objects, STORAGE_CLASSES).filter(
    ({ metadata }) => !findNamed(present, STORAGE_CLASSES, metadata.name),
  )) {
    const adapted = withUsablePool(
      hasDefault ? withAnnotations(saved, { [DEFAULT_CLASS_ANNOTATION]: undefined }) : saved,
      {
        task,
        usable,
        pool,
      },
    );
    changed.set(saved, adapted);
    classes.push(adapted);
  }

  for (const volume of filterByType(objects, PERSISTENT_VOLUMES)) {
    const claim = filterByType(objects, PVCS).find(({ spec }) => spec?.volumeName === volume.metadata.name);
    if (!claim || poolVolumeOf(volume)?.instance) continue;
    // Without a UID, it is kept for whichever claim has this name.
    const claimRef = { apiVersion: 'v1', kind: PVCS.kind, namespace: task.namespace, name: claim.metadata.name };
    let adapted: StoredPv = { ...volume, spec: { ...volume.spec, claimRef } };
    if (poolVolumeOf(volume)) {
      const classPool = findNamed(classes, STORAGE_CLASSES, volume.spec?.storageClassName)?.parameters?.pool;
      adapted = await restoreVolumeFiles(task, { archive, claim, volume: adapted, pool: pool ?? classPool });
      changed.set(claim, { ...claim, spec: { ...claim.spec, volumeName: adapted.metadata.name } } as StoredPvc);
    }
    changed.set(volume, adapted);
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
  task: Task,
  {
    archive,
    claim,
    volume,
    pool: requestedPool,
  }: { archive: Archive; claim: StoredPvc; volume: StoredPv; pool: string | undefined },
): Promise<StoredPv> {
  const pools = task.runtime.volumes;
  const mark = randomUUID();
  const name = `pvc-${mark}`;
  const { pool, path } = await pools.place(name, requestedPool);
  const poolVolume = { pool, name, claim: mark };
  const member = claimMember(claim.metadata.name);
  task.note(`Restoring ${member}`);
  await task.journal.add({ type: 'volume', volume: poolVolume });
  // The quota comes afterwards, as the pool that the files come from may not have enforced it.
  await pools.ensure(poolVolume, 0);
  await unpackDirectory(archive.read(member), path);
  await runProgram('sync', ['--file-system', path]);
  await pools.ensure(poolVolume, quantityValue(capacityOf(volume)));
  const renamed = { ...volume, metadata: { ...volume.metadata, name }, spec: { ...volume.spec, local: { path } } };
  return withAnnotations(renamed, annotationsFor(poolVolume));
}

/** A volume of the user's own that outlived its claim still names the old one, and so would not bind to the restored one. */
export async function rebindStaticVolumes(
  { client, namespace, warn }: Task,
  objects: readonly Stored[],
): Promise<void> {
  const volumes = client.resource(PERSISTENT_VOLUMES);
  const { items } = await volumes.list();
  for (const {
    metadata: { name: claim },
    spec,
  } of filterByType(objects, PVCS)) {
    const volume = findNamed(items as StoredPv[], PERSISTENT_VOLUMES, spec?.volumeName);
    const { claimRef } = volume?.spec ?? {};
    if (!volume || !claimRef || poolVolumeOf(volume)) continue;
    if (claimRef.namespace !== namespace || claimRef.name !== claim) {
      warn(
        `the claim ${claim} stays Pending, as its volume ${volume.metadata.name} is kept for ${claimRef.namespace}/${claimRef.name}`,
      );
    } else if (['Released', 'Failed'].includes(volume.status?.phase ?? '')) {
      await volumes.patch(volume.metadata.name, { spec: { claimRef: { uid: null } } });
    }
  }
}
