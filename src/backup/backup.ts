import { randomBytes } from 'node:crypto';
import { open, rename } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { CLAIMS, PERSISTENT_VOLUMES } from '../client/storage.ts';
import { PODS, timestamp } from '../client/types.ts';
import type { Stored } from '../control/stored.ts';
import { syncFolder } from '../host/folders.ts';
import { KEEP_ROOT } from '../manifest/annotations.ts';
import type { Pod } from '../manifest/kinds.ts';
import { hasEnded } from '../pod/spec.ts';
import { poolVolumeOf } from '../storage/context.ts';
import { dataFolder } from '../storage/pools.ts';
import { VERSION } from '../version.ts';
import { claimMember, type Contents, FORMAT, rootMember, type SavedRoot } from './archive/format.ts';
import { writeArchive } from './archive/write.ts';
import { capture, type ClaimData, OWN_PREFIX, type RootData, rootsOf } from './capture.ts';
import { collectObjects } from './objects/collect.ts';
import { allOf, named } from './objects/kinds.ts';
import { filesOf, rootName } from './roots.ts';
import type { Task } from './task.ts';
import { packFolder, type PackOptions } from './tree/pack.ts';

export interface Summary {
  readonly contents: Contents;
  readonly objects: number;
}

type Tree = Pick<PackOptions, 'idMap'> & { folder: string };

const keepsRoot = ({ metadata, status }: Stored<Pod>): boolean =>
  metadata.annotations?.[KEEP_ROOT] === 'true' && !hasEnded(status);

/** Writes the namespace to the file at the absolute `path`, which appears only when it is complete and on the disk. */
export async function backUp(
  task: Task,
  { path, freeze }: { path: string; freeze: boolean },
): Promise<Summary & { bytes: number }> {
  const { journal, namespace, signal } = task;
  const id = randomBytes(4).toString('hex');
  const draft = join(dirname(path), `.${basename(path).slice(0, 50)}.${id}.draft`);
  await journal.add({ type: 'file', path: draft });
  const file = await open(draft, 'wx', 0o600);
  try {
    const objects = await collectObjects(task, keepsRoot);
    const claims = claimsAmong(objects, task);
    const roots = (await rootsOf(task, allOf(objects, PODS).filter(keepsRoot))).map((root) => ({
      ...root,
      copy: rootName(),
    }));
    const snapshot = `${OWN_PREFIX}backup-${id}`;
    const createdAt = timestamp();
    await capture(task, { command: 'backup', freeze, claims, snapshot, roots, toRead: true });

    const { trees, saved } = await locate(task, { claims, snapshot, roots });
    const contents = {
      format: FORMAT,
      lxpod: VERSION,
      createdAt,
      namespace,
      claims: claims.map(({ name }) => name),
      roots: saved,
    };
    async function* pack(member: string): AsyncGenerator<Buffer> {
      const { folder = '', idMap } = trees.get(member) ?? {};
      task.note(`Writing ${member}`);
      // A root's own /dev is hidden in every container.
      const onDevice = (node: string): void => {
        if (!idMap || !node.startsWith('./dev/')) task.warn(`${member} leaves out the device node ${node}`);
      };
      yield* packFolder(folder, { idMap, onDevice, signal });
    }
    const bytes = await writeArchive(file, { contents, objects, pack });
    await file.sync();
    signal.throwIfAborted();
    await rename(draft, path);
    await syncFolder(dirname(path));
    return { contents, objects: objects.length, bytes };
  } finally {
    await file.close();
  }
}

function claimsAmong(objects: readonly Stored[], { warn }: Task): ClaimData[] {
  return allOf(objects, CLAIMS).flatMap(({ metadata: { name }, spec }) => {
    const bound = named(objects, PERSISTENT_VOLUMES, spec?.volumeName);
    const volume = bound && poolVolumeOf(bound);
    if (bound && !volume)
      warn(`the files of the claim ${name} are not saved, as its volume ${bound.metadata.name} is your own`);
    return volume ? [{ name, volume }] : [];
  });
}

/** Where the captured files are, by their member's name. */
async function locate(
  { engine }: Task,
  {
    claims,
    snapshot,
    roots,
  }: { claims: readonly ClaimData[]; snapshot: string; roots: readonly (RootData & { copy: string })[] },
): Promise<{ trees: Map<string, Tree>; saved: SavedRoot[] }> {
  const trees = new Map<string, Tree>();
  const saved: SavedRoot[] = [];
  for (const { name, volume } of claims)
    trees.set(claimMember(name), { folder: await dataFolder(engine, volume, snapshot) });
  for (const { pod, container, copy } of roots) {
    const { metaData, ...tree } = await filesOf(engine, copy);
    trees.set(rootMember({ pod, container }), tree);
    saved.push({ pod, container, metaData });
  }
  return { trees, saved };
}
