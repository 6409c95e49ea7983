// `lxpod backup`: writes a namespace's objects, the files of its PVCs and its kept roots to one archive.
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { open, rename } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { waitUntil } from '../../base/concurrency.ts';
import { LxpodError } from '../../base/errors.ts';
import { syncDirectory } from '../../base/host/files.ts';
import { VERSION } from '../../base/version.ts';
import { poolVolumeOf } from '../../controllers/volume/context.ts';
import { NAMESPACES, PERSISTENT_VOLUMES, PVCS } from '../../kube/types/core.ts';
import { isRootPvc, keepsRoots } from '../../kube/types/kept-roots.ts';
import { isDeleted, type Stored, timestamp } from '../../kube/types/meta.ts';
import { findContainer, type StoredPod } from '../../node/pod/spec.ts';
import type { RecordedContainer } from '../../runtime/snapshots.ts';
import { claimMember, type Contents, FORMAT, rootMember, type SavedRoot } from './archive/format.ts';
import { writeArchive } from './archive/write.ts';
import { capture, type PvcSource, type RootSource, TEMPORARY_SNAPSHOT_PREFIX } from './capture.ts';
import { rootOwnerOf } from './kept-roots.ts';
import { collectObjects } from './objects/collect.ts';
import { filterByType, findNamed } from './objects/kinds.ts';
import { listActivePods, type Task } from './task.ts';
import { packDirectory, type PackOptions } from './tree/pack.ts';

type RootToSave = RootSource & { readonly claim: string; readonly copy: string };
type Tree = Pick<PackOptions, 'idMap'> & { directory: string };

const ROOT_PVC_TIMEOUT_MS = 10_000;

/** `path` must be absolute. The file appears there only once it is complete and synced to disk. */
export async function backUp(
  task: Task,
  { path, freeze, force }: { path: string; freeze: boolean; force?: boolean },
): Promise<{ contents: Contents; objects: number; bytes: number }> {
  const { journal, namespace, signal } = task;
  const id = randomBytes(4).toString('hex');
  const temporary = join(dirname(path), `.${basename(path).slice(0, 50)}.${id}.draft`);
  await journal.add({ type: 'file', path: temporary });
  const file = await open(temporary, 'wx', 0o600);
  try {
    if (isDeleted(await task.client.resource(NAMESPACES).get(namespace)))
      task.warn(`the namespace ${namespace} is being deleted, so this saves only what is left of it`);
    await waitForRootPvcs(task);
    const objects = await collectObjects(task);
    const { claims, roots } = findVolumeData(objects, task);
    const snapshot = `${TEMPORARY_SNAPSHOT_PREFIX}backup-${id}`;
    const createdAt = timestamp();
    await capture(task, { command: 'backup', freeze, claims, snapshot, roots, readable: true });

    const { trees, saved } = await locateFiles(task, { claims, snapshot, roots });
    const names = claims.map(({ name }) => name);
    const contents = { format: FORMAT, lxpod: VERSION, createdAt, namespace, claims: names, roots: saved };
    async function* pack(member: string): AsyncGenerator<Buffer> {
      const { directory = '', idMap } = trees.get(member) ?? {};
      task.note(`Writing ${member}`);
      // A root's own /dev is hidden in every container, so its device nodes need no warning.
      const onDevice = (node: string): void => {
        if (!idMap || !node.startsWith('./dev/')) task.warn(`${member} leaves out the device node ${node}`);
      };
      yield* packDirectory(directory, { idMap, onDevice, signal });
    }
    const bytes = await writeArchive(file, { contents, objects, pack });
    await file.sync();
    signal.throwIfAborted();
    if (!force && existsSync(path))
      throw new LxpodError('exists', `${path} has appeared meanwhile, and is left as it is`);
    await rename(temporary, path);
    await syncDirectory(dirname(path));
    return { contents, objects: objects.length, bytes };
  } finally {
    await file.close();
  }
}

/** A kept root gets its PVC shortly after its Pod asks for one. Without the PVC, the backup would miss the root. */
async function waitForRootPvcs(task: Task): Promise<void> {
  const lacksPvc = (pod: StoredPod, { startedAt, root, config }: RecordedContainer): boolean =>
    Boolean(startedAt) && root === 'instance' && findContainer(pod, config.name)?.role !== 'ephemeral';
  let waiting: StoredPod | undefined;
  await waitUntil(async () => {
    const pods = (await listActivePods(task)).filter(keepsRoots);
    const running = pods.length > 0 ? await task.runtime.pods.read() : undefined;
    waiting = pods.find((pod) => running?.containersOf(pod.metadata.uid).some((each) => lacksPvc(pod, each)));
    return !waiting;
  }, ROOT_PVC_TIMEOUT_MS);
  if (!waiting) return;
  const { name } = waiting.metadata;
  throw new LxpodError('wrong-state', `a root of pod/${name} has no claim yet, so it can't be saved`, {
    hint: `\`lxpod describe pod ${name}\` says why.`,
  });
}

function findVolumeData(
  objects: readonly Stored[],
  { runtime, warn }: Task,
): { claims: PvcSource[]; roots: RootToSave[] } {
  const found = { claims: [] as PvcSource[], roots: [] as RootToSave[] };
  for (const pvc of filterByType(objects, PVCS)) {
    const { name } = pvc.metadata;
    const pv = findNamed(objects, PERSISTENT_VOLUMES, pvc.spec?.volumeName);
    const volume = pv && poolVolumeOf(pv);
    // If it were saved without its files, the PVC would be restored empty.
    if (pvc.status?.phase === 'Lost' && (volume ?? isRootPvc(pvc))) {
      const hint = `\`lxpod describe pvc ${name}\` says why. Put its data back, or delete the claim.`;
      throw new LxpodError('wrong-state', `the claim ${name} has lost its data, so it can't be saved`, { hint });
    }
    if (volume?.instance)
      found.roots.push({ ...rootOwnerOf(pvc), claim: name, instance: volume.instance, copy: runtime.roots.newName() });
    else if (volume) found.claims.push({ name, volume });
    else if (pv) warn(`the files of the claim ${name} are not saved, as its volume ${pv.metadata.name} is your own`);
  }
  return found;
}

/** Finds the directory of each snapshot and root copy, keyed by the archive member that it becomes. */
async function locateFiles(
  { runtime }: Task,
  { claims, snapshot, roots }: { claims: readonly PvcSource[]; snapshot: string; roots: readonly RootToSave[] },
): Promise<{ trees: Map<string, Tree>; saved: SavedRoot[] }> {
  const trees = new Map<string, Tree>();
  const saved: SavedRoot[] = [];
  for (const { name, volume } of claims)
    trees.set(claimMember(name), { directory: await runtime.volumes.snapshotDirectory(volume, snapshot) });
  for (const { pod, container, claim, instance, copy } of roots) {
    const { image, size } = await runtime.roots.inspectKept(instance);
    const { metaData, ...tree } = await runtime.roots.files(copy);
    trees.set(rootMember({ pod, container }), tree);
    saved.push({ pod, container, metaData, claim, image, size });
  }
  return { trees, saved };
}
