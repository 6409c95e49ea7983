// `lxpod adopt`: carries out a plan. It creates all of the claims, the profile and the manifest, or none of them.
import { randomUUID } from 'node:crypto';
import { access, constants, lstat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { hasCode, ignoring, LxpodError, wrapError } from '../../base/errors.ts';
import { runProgram } from '../../base/host/program.ts';
import { newPersistentVolume, type StoredPv } from '../../controllers/volume/context.ts';
import { DEPLOYMENTS } from '../../kube/types/apps.ts';
import {
  NAMESPACES,
  PERSISTENT_VOLUMES,
  type PersistentVolume,
  type PersistentVolumeClaim,
  PVCS,
} from '../../kube/types/core.ts';
import { newRootPv, newRootPvc, NOMINAL_ROOT_SIZE } from '../../kube/types/kept-roots.ts';
import { HOLD_ANNOTATION, PROVISIONER } from '../../kube/types/lxpod.ts';
import { isDeleted, type Stored } from '../../kube/types/meta.ts';
import { DEFAULT_CLASS_ANNOTATION, STORAGE_CLASSES } from '../../kube/types/storage.ts';
import { getRootDisk } from '../../runtime/engine/instance-api.ts';
import { restoreVolume, waitForBindings } from '../backup/restore-data.ts';
import { holdNamespace, type NamespaceTask } from '../backup/task.ts';
import { packDirectory, type TreeSize, unpackDirectory } from '../backup/tree/pack.ts';
import { copyRoot, type Engines, openVolume } from './engine/copy.ts';
import type { FullInstance } from './engine/original.ts';
import { createProfile } from './engine/profiles.ts';
import type { DataClaim } from './plan/draft.ts';
import { formatBytes, parseEngineSize } from './plan/limits.ts';
import type { Plan } from './plan/plan.ts';

export interface Adoption {
  readonly engines: Engines;
  readonly instance: FullInstance;
  readonly plan: Plan;
  /** The manifest, unless it goes to stdout. */
  readonly file?: { readonly path: string; readonly text: string };
}

interface Claim {
  readonly pv: PersistentVolume;
  readonly pvc: PersistentVolumeClaim;
}

const GIB = 1 << 30;

/** Throws if the adoption would overwrite anything, or if the API would refuse its manifest. */
export async function checkAdoption(
  { client, namespace }: NamespaceTask,
  { engines, plan, file }: Adoption,
): Promise<void> {
  const exists = (what: string, remedy: string): LxpodError =>
    new LxpodError('exists', `${what} exists already`, { hint: `Nothing is overwritten. ${remedy}` });
  const rename = 'Give the machine another name with --name';
  for (const name of [plan.root.claim, ...plan.claims.map((claim) => claim.name)]) {
    if (await client.resource(PVCS, namespace).get(name).catch(ignoring('not-found')))
      throw exists(`the claim ${name} in the namespace ${namespace}`, `${rename}.`);
  }
  const deployments = client.resource(DEPLOYMENTS, namespace);
  if (await deployments.get(plan.name).catch(ignoring('not-found')))
    throw exists(`the Deployment ${plan.name} in the namespace ${namespace}`, `${rename}.`);
  const profile = plan.profile?.name;
  if (profile && (await engines.own.find(`/1.0/profiles/${profile}`)))
    throw exists(`the profile ${profile}`, `${rename}, or run \`${engines.own.client} profile delete ${profile}\`.`);
  if (file) {
    await access(dirname(file.path), constants.W_OK).catch((cause: unknown) => {
      throw wrapError('invalid', `cannot write ${file.path}`, cause);
    });
    if (await lstat(file.path).catch(ignoring('ENOENT')))
      throw exists(file.path, 'Name another file with -o, or stdout with -o -.');
  }
  const found = await client.resource(NAMESPACES).get(namespace).catch(ignoring('not-found'));
  if (found && isDeleted(found)) throw new LxpodError('wrong-state', `the namespace ${namespace} is being deleted`);
  if (found) await deployments.create(plan.deployment, { dryRun: true });
}

export async function adopt(task: NamespaceTask, adoption: Adoption): Promise<void> {
  const { client, journal, namespace } = task;
  const { engines, plan, file } = adoption;
  await checkAdoption(task, adoption);
  if (plan.profile) {
    await journal.add({ type: 'profile', name: plan.profile.name });
    await createProfile(engines.own, plan.profile);
  }
  const claims: Claim[] = [];
  for (const claim of plan.claims) claims.push(await copyToClaim(task, adoption, claim));
  claims.push(await copyToRootClaim(task, adoption));

  // Copying may have taken long, and a rollback must not delete what someone else has created meanwhile.
  await checkAdoption(task, { ...adoption, plan: { ...plan, profile: undefined } });
  await holdOrCreateNamespace(task);
  const objects = claims.flatMap(({ pv, pvc }) => [
    { type: PERSISTENT_VOLUMES, name: pv.metadata?.name ?? '' },
    { type: PVCS, name: pvc.metadata?.name ?? '' },
  ]);
  await journal.add({ type: 'objects', objects });
  const created: object[] = [];
  for (const { pv, pvc } of claims)
    created.push(
      await client.resource(PERSISTENT_VOLUMES).create(pv),
      await client.resource(PVCS, namespace).create(pvc),
    );
  await waitForBindings(task, created as Stored[]);
  if (file) {
    await journal.add({ type: 'file', path: file.path });
    await writeFile(file.path, file.text, { flag: 'wx', flush: true }).catch(async (cause: unknown) => {
      if (hasCode(cause, 'EEXIST')) await journal.commit('file');
      throw wrapError('failed', `cannot write ${file.path}`, cause);
    });
  }
  task.signal.throwIfAborted();
  await journal.commit('profile', 'volume', 'root', 'namespace', 'objects', 'file');
}

/** The journal undoes objects only in a namespace that is held as for a restore. */
async function holdOrCreateNamespace(task: NamespaceTask): Promise<void> {
  const { client, journal, namespace } = task;
  const namespaces = client.resource(NAMESPACES);
  if (await namespaces.get(namespace).catch(ignoring('not-found'))) return holdNamespace(task, namespace, 'restore');
  await journal.add({ type: 'hold' }, { type: 'namespace', types: task.types.filter(({ namespaced }) => namespaced) });
  await namespaces.create({ metadata: { name: namespace, annotations: { [HOLD_ANNOTATION]: 'restore' } } });
}

async function copyToRootClaim(task: NamespaceTask, { engines, instance, plan }: Adoption): Promise<Claim> {
  const { claim, container, image, metaData } = plan.root;
  task.note(`Copying the root of ${instance.name}`);
  const name = task.runtime.roots.newName({ pod: plan.name, container });
  await copyRoot(task, engines, instance, { name, image, metaData });
  const [, { pool, size }] = getRootDisk(instance);
  const pvc = newRootPvc({
    name: claim,
    pod: { name: plan.name, namespace: plan.namespace, uid: '' },
    container,
    volumeName: `pvc-${randomUUID()}`,
    size: size ? formatBytes(parseEngineSize(size, "the root's size")) : NOMINAL_ROOT_SIZE,
  });
  return { pvc, pv: newRootPv(pvc, { instance: name, pool }) };
}

/** The claim has the owners that the machine saw, and is on the volume's pool if that can hold claims. */
async function copyToClaim(
  task: NamespaceTask,
  { engines, instance }: Adoption,
  { name, from }: DataClaim,
): Promise<Claim> {
  const { client, runtime, namespace, signal } = task;
  const volume = typeof from === 'string' ? undefined : from;
  const title = typeof from === 'string' ? from : `the volume ${from.name}`;
  task.note(`Copying ${title}`);
  const { directory, idMap, close } = await openVolume(task, engines, instance, from);
  const size = await measure(directory);
  const bytes = volume?.config.size
    ? parseEngineSize(volume.config.size, `the size of ${title}`)
    : GIB * Math.max(10, Math.ceil((2 * size.bytes) / GIB));

  // Only a claim of a class can be enlarged.
  const classes = (await client.resource(STORAGE_CLASSES).list()).items.filter(
    (each) => each.provisioner === PROVISIONER,
  );
  const usual =
    classes.find(({ metadata }) => metadata?.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true') ?? classes[0];
  const shared = { accessModes: ['ReadWriteOnce'], storageClassName: usual?.metadata?.name ?? '' };
  const storage = { storage: formatBytes(bytes) };
  const claimRef = { apiVersion: 'v1', kind: PVCS.kind, namespace, name };
  const spec = { ...shared, capacity: storage, claimRef, persistentVolumeReclaimPolicy: 'Delete' };
  const unplaced = newPersistentVolume({ pool: '', name: '', claim: '' }, '', spec);
  const onDevice = (path: string): void => task.warn(`the copy of ${title} leaves out the device node ${path}`);
  const pv = await restoreVolume(task, unplaced as StoredPv, {
    pool: (await runtime.volumes.usablePools()).find((pool) => pool === volume?.pool),
    size,
    write: (target) => unpackDirectory(packDirectory(directory, { idMap, onDevice, signal }), target),
  });
  await close?.();
  const pvc = {
    apiVersion: 'v1',
    kind: PVCS.kind,
    metadata: { name, namespace },
    spec: { ...shared, resources: { requests: storage }, volumeName: pv.metadata.name },
  };
  return { pv, pvc };
}

async function measure(directory: string): Promise<TreeSize> {
  const count = async (unit: string): Promise<number> =>
    Number.parseInt(await runProgram('du', ['--summarize', unit, `${directory}/`]));
  return { bytes: await count('--block-size=1'), files: await count('--inodes') };
}
