// `lxpod backup`: writes the objects, volumes and kept roots of a namespace or of the whole host to one archive.
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { open, rename } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { waitUntil } from '../../base/concurrency.ts';
import { LxpodError } from '../../base/errors.ts';
import { syncDirectory } from '../../base/host/files.ts';
import { VERSION } from '../../base/version.ts';
import { NAMESPACES, PERSISTENT_VOLUMES, PVCS } from '../../kube/types/core.ts';
import { isRootPvc, keepsRoots } from '../../kube/types/kept-roots.ts';
import { isDeleted, type Stored, timestamp } from '../../kube/types/meta.ts';
import { findContainer, type StoredPod } from '../../node/pod/spec.ts';
import type { RecordedContainer } from '../../runtime/snapshots.ts';
import { poolVolumeOf } from '../../runtime/volumes.ts';
import type { Cipher } from './archive/encryption.ts';
import { claimMember, type Contents, FORMAT, rootMember, type SavedRoot, volumeMember } from './archive/format.ts';
import { writeArchive } from './archive/write.ts';
import { capture, type RootSource, TEMPORARY_SNAPSHOT_PREFIX, type VolumeSource } from './capture.ts';
import { rootOwnerOf } from './kept-roots.ts';
import { collectHostObjects, collectObjects } from './objects/collect.ts';
import { filterByType, findClaim, findNamed, nameIn } from './objects/kinds.ts';
import { withMacSeeds } from './objects/mac-seed.ts';
import { listActivePods, type Task } from './task.ts';
import { packDirectory, type PackOptions } from './tree/pack.ts';

/** `unclaimed` is the name of the root's PV, if no PVC uses it. */
type RootToSave = RootSource & { readonly namespace?: string; readonly unclaimed?: string; readonly copy: string };
export type VolumeData = { volumes: VolumeSource[]; roots: RootToSave[] };
type Tree = Pick<PackOptions, 'idMap'> & { directory: string };

interface BackupOptions {
  /** It must be absolute. The file appears there only once it is complete and synced to disk. */
  readonly path: string;
  readonly freeze: boolean;
  readonly force?: boolean;
  readonly encrypt?: Cipher;
  /** What to save, if not all that `collectBackup` finds. */
  readonly objects?: Stored[];
}

const ROOT_PVC_TIMEOUT_MS = 10_000;

export async function backUp(
  task: Task,
  { path, freeze, force, encrypt, objects: chosen }: BackupOptions,
): Promise<{ objects: Stored[]; contents: Contents; bytes: number }> {
  const { journal, namespace, signal } = task;
  const id = randomBytes(4).toString('hex');
  const temporary = join(dirname(path), `.${basename(path).slice(0, 50)}.${id}.draft`);
  await journal.add({ type: 'file', path: temporary });
  const file = await open(temporary, 'wx', 0o600);
  try {
    const objects = await withMacSeeds(chosen ?? (await collectBackup(task)), task.paths);
    const data = findVolumeData(objects, task);
    const snapshot = `${TEMPORARY_SNAPSHOT_PREFIX}backup-${id}`;
    const createdAt = timestamp();
    await capture(task, { command: 'backup', freeze, ...data, snapshot });

    const { trees, ...names } = await locateFiles(task, data, snapshot);
    const contents = { format: FORMAT, lxpod: VERSION, createdAt, namespace, ...names };
    async function* pack(member: string): AsyncGenerator<Buffer> {
      const { directory = '', idMap } = trees.get(member) ?? {};
      task.note(`Writing ${member}`);
      // A root's own /dev is hidden in every container, so its device nodes need no warning.
      const onDevice = (node: string): void => {
        if (!idMap || !node.startsWith('./dev/')) task.warn(`${member} leaves out the device node ${node}`);
      };
      yield* packDirectory(directory, { idMap, onDevice, signal });
    }
    await writeArchive(file, { contents, objects, pack }, encrypt);
    await file.sync();
    signal.throwIfAborted();
    if (!force && existsSync(path))
      throw new LxpodError('exists', `${path} has appeared meanwhile, and is left as it is`);
    await rename(temporary, path);
    await syncDirectory(dirname(path));
    return { contents, objects, bytes: (await file.stat()).size };
  } finally {
    await file.close();
  }
}

/** Returns the objects of the task's namespace, or of the whole host. */
export async function collectBackup(task: Task): Promise<Stored[]> {
  const { namespace } = task;
  if (namespace && isDeleted(await task.client.resource(NAMESPACES).get(namespace)))
    task.warn(`the namespace ${namespace} is being deleted, so this saves only what is left of it`);
  await waitForRootPvcs(task);
  return namespace ? collectObjects({ ...task, namespace }) : collectHostObjects(task);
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
  const { namespace, name } = waiting.metadata;
  throw new LxpodError('wrong-state', `a root of ${nameIn(task, waiting)} has no claim yet, so it can't be saved`, {
    hint: `\`lxpod describe pod ${name} -n ${namespace}\` says why.`,
  });
}

export function findVolumeData(objects: readonly Stored[], task: Task): VolumeData {
  const [pvcs, pvs] = [filterByType(objects, PVCS), filterByType(objects, PERSISTENT_VOLUMES)];
  const titleOf = ({ metadata }: Stored): string => `the claim ${qualified(task, metadata.namespace, metadata.name)}`;
  // If it were saved without its files, the PVC would be restored empty.
  for (const pvc of pvcs.filter(({ status }) => status?.phase === 'Lost')) {
    const pv = findNamed(pvs, PERSISTENT_VOLUMES, pvc.spec?.volumeName);
    if (!((pv && poolVolumeOf(pv)) ?? isRootPvc(pvc))) continue;
    const { namespace, name } = pvc.metadata;
    const hint = `\`lxpod describe pvc ${name} -n ${namespace}\` says why. Put its data back, or delete the claim.`;
    throw new LxpodError('wrong-state', `${titleOf(pvc)} has lost its data, so it can't be saved`, { hint });
  }

  const found: VolumeData = { volumes: [], roots: [] };
  for (const pv of pvs) {
    const [volume, pvc] = [poolVolumeOf(pv), findClaim(pvcs, pv)];
    const owner = { namespace: pvc?.metadata.namespace, claim: pvc?.metadata.name };
    if (volume?.instance) {
      const names = rootOwnerOf(pvc ?? { metadata: { name: pv.spec?.claimRef?.name ?? volume.name } });
      const unclaimed = pvc ? undefined : volume.name;
      found.roots.push({
        ...owner,
        ...names,
        unclaimed,
        instance: volume.instance,
        copy: task.runtime.roots.newName(),
      });
    } else if (volume) found.volumes.push({ ...owner, volume });
    else if (pvc)
      task.warn(`the files of ${titleOf(pvc)} are not saved, as its volume ${pv.metadata.name} is your own`);
  }
  return found;
}

/** In a backup of the whole host, a claim's name starts with its namespace. */
function qualified(task: Task, namespace: string | undefined, name: string): string {
  return task.namespace ? name : `${namespace}/${name}`;
}

/** Finds the directory of each snapshot and root copy, keyed by the archive member that it becomes. */
async function locateFiles(
  task: Task,
  data: VolumeData,
  snapshot: string,
): Promise<{ trees: Map<string, Tree> } & Pick<Contents, 'claims' | 'volumes' | 'roots'>> {
  const { runtime, journal } = task;
  const trees = new Map<string, Tree>();
  const [claims, volumes, roots]: [string[], string[], SavedRoot[]] = [[], [], []];
  for (const { namespace, claim, volume } of data.volumes) {
    const name = claim ? qualified(task, namespace, claim) : volume.name;
    (claim ? claims : volumes).push(name);
    await journal.add({ type: 'open-snapshot', volume });
    const directory = await runtime.volumes.openSnapshot(volume, snapshot);
    trees.set(claim ? claimMember(name) : volumeMember(name), { directory });
  }
  for (const { namespace, pod, container, claim, unclaimed, instance, copy } of data.roots) {
    const { image, size } = await runtime.roots.inspectKept(instance);
    const { metaData, ...tree } = await runtime.roots.files(await toReadable(task, copy));
    const place = { namespace: task.namespace ? undefined : namespace, claim, volume: unclaimed };
    const root = { pod, container, metaData, ...place, image, size };
    roots.push(root);
    trees.set(rootMember(root), tree);
  }
  return { trees, claims, volumes, roots };
}

/** A root's copy on ZFS or LVM is instant, but can't be read. Copying it once more is slow, but pauses no Pod. */
async function toReadable({ runtime: { roots }, journal, signal }: Task, source: string): Promise<string> {
  if (await roots.isReadable(source)) return source;
  const name = roots.newName();
  await journal.add({ type: 'root', instance: name });
  await roots.copy({ source, name, readable: true, signal });
  return name;
}
