// `lxpod image publish`: makes a system image of a root, as it is at one moment.
import { randomBytes } from 'node:crypto';
import { lstat, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { PERSISTENT_VOLUMES, PVCS } from '../../kube/types/core.ts';
import { findRootClaim, findRootMount } from '../../node/kubelet/runtime-config/mounts.ts';
import { podContainers, type StoredPod } from '../../node/pod/spec.ts';
import { ROOT_METADATA_DIRECTORY } from '../../runtime/config.ts';
import type { Engine } from '../../runtime/engine/engine.ts';
import { addAlias, checkAliasFree, publishInstance } from '../../runtime/image/publish.ts';
import { poolVolumeOf, type PoolVolume } from '../../runtime/volumes.ts';
import { capture, rootsOf, type RootSource, TEMPORARY_SNAPSHOT_PREFIX } from '../backup/capture.ts';
import { listKeptRoots } from '../backup/kept-roots.ts';
import { listActivePods, type NamespaceTask } from '../backup/task.ts';
import { packDirectory, unpackDirectory } from '../backup/tree/pack.ts';
import { generalize } from './engine/generalize.ts';

export type PublishSource = { readonly claim: string } | { readonly pod: StoredPod; readonly container?: string };

interface RootVolume {
  readonly claim: string;
  readonly volume: PoolVolume;
  readonly subPath: string;
}

/** Returns the image's fingerprint. */
export async function publishRoot(
  task: NamespaceTask,
  engine: Engine,
  { source, alias }: { source: PublishSource; alias: string },
): Promise<string> {
  const { journal, signal } = task;
  await checkAliasFree(engine, alias);
  const root = await ('claim' in source ? findInClaim(task, source.claim) : findInPod(task, source));
  const copy = task.runtime.roots.newName();
  await ('instance' in root ? copyInstance(task, root, copy) : copyVolume(task, root, copy));
  await generalize(engine, copy);
  task.note('Packing the image');
  await journal.add({ type: 'image', instance: copy });
  const description = `The root of ${task.namespace}/${'instance' in root ? root.pod : root.claim}`;
  const fingerprint = await publishInstance(engine, copy, { description, signal });
  await addAlias(engine, alias, fingerprint);
  await journal.commit('image');
  return fingerprint;
}

async function findInPod(
  task: NamespaceTask,
  { pod, container: wanted }: { pod: StoredPod; container?: string },
): Promise<RootSource | RootVolume> {
  const [running, kept] = await Promise.all([rootsOf(task, [pod]), listKeptRoots(task)]);
  const candidates = podContainers(pod).flatMap((container) => {
    const claim = findRootClaim(pod, container);
    const mount = findRootMount(container.spec);
    const root = kept.find((each) => each.claim === claim) ?? running.find((each) => each.container === container.name);
    const isWanted = (wanted ?? container.name) === container.name;
    return isWanted && (root ?? mount) ? [{ name: container.name, root, claim, mount }] : [];
  });
  const [only, second] = candidates;
  const title = `pod/${pod.metadata.name}`;
  if (second) {
    const hint = `Choose one with -c: ${candidates.map(({ name }) => name).join(', ')}.`;
    throw new LxpodError('usage', `${title} has more than one system container`, { hint });
  }
  if (!only)
    throw new LxpodError('not-found', `${title} has no system container${wanted ? ` ${wanted}` : ''} with a root`);
  if (only.root) return only.root;
  if (!only.claim) throw new LxpodError('unsupported', `the root of ${title} is on a volume that is not a claim`);
  return findVolume(task, only.claim, only.mount);
}

async function findInClaim(task: NamespaceTask, claim: string): Promise<RootSource | RootVolume> {
  const kept = (await listKeptRoots(task)).find((each) => each.claim === claim);
  if (kept) return kept;
  const [mount] = (await listActivePods(task)).flatMap((pod) =>
    podContainers(pod).flatMap((each) => (findRootClaim(pod, each) === claim && findRootMount(each.spec)) || []),
  );
  return findVolume(task, claim, mount);
}

async function findVolume(
  { client, namespace, runtime }: NamespaceTask,
  claim: string,
  { subPath = '', subPathExpr }: { subPath?: string; subPathExpr?: string } = {},
): Promise<RootVolume> {
  const { spec, status } = await client.resource(PVCS, namespace).get(claim);
  const volume =
    status?.phase === 'Bound' && poolVolumeOf(await client.resource(PERSISTENT_VOLUMES).get(spec?.volumeName ?? ''));
  if (!volume)
    throw new LxpodError('unsupported', `the claim ${claim} has no volume on a pool of ${runtime.engineTitle()}`);
  if (subPathExpr) throw new LxpodError('unsupported', `the root in the claim ${claim} is at a subPathExpr`);
  return { claim, volume, subPath };
}

function copyInstance(task: NamespaceTask, root: RootSource, copy: string): Promise<void> {
  const roots = [{ ...root, namespace: task.namespace, copy }];
  return capture(task, { command: 'snapshot', freeze: true, volumes: [], snapshot: '', roots });
}

/** The engine publishes only instances, so the volume's files go into one. */
async function copyVolume(task: NamespaceTask, root: RootVolume, copy: string): Promise<void> {
  const { runtime, journal, namespace, signal } = task;
  const { claim, volume } = root;
  const snapshot = `${TEMPORARY_SNAPSHOT_PREFIX}publish-${randomBytes(4).toString('hex')}`;
  await capture(task, {
    command: 'snapshot',
    freeze: true,
    volumes: [{ namespace, claim, volume }],
    snapshot,
    roots: [],
  });
  await journal.add({ type: 'open-snapshot', volume });
  const source = await locateSystem(await runtime.volumes.openSnapshot(volume, snapshot), root);
  const onDevice = (path: string): void => {
    if (!path.startsWith('./dev/')) task.warn(`the image leaves out the device node ${path}`);
  };
  await runtime.roots.importKept({
    name: copy,
    pool: volume.pool,
    image: '',
    metaData: '',
    signal,
    beforeCreate: (names) => journal.add(...names.map((instance) => ({ type: 'root' as const, instance }))),
    async writeFiles(directory) {
      await unpackDirectory(packDirectory(source, { onDevice, signal }), directory);
      await rm(join(directory, ROOT_METADATA_DIRECTORY), { recursive: true, force: true });
    },
  });
}

/** Follows no link, as whoever writes to the claim could point one at the host's files. */
async function locateSystem(top: string, { claim, subPath }: RootVolume): Promise<string> {
  const noRoot = new LxpodError('invalid', `the claim ${claim} does not hold a system's root`, {
    hint: 'A root has /etc, and /usr or /bin. If it is at a subPath, name a Pod that uses it.',
  });
  let directory = top;
  for (const name of subPath.split('/').filter(Boolean)) {
    directory = join(directory, name);
    if (!(await lstat(directory).catch(ignoring('ENOENT')))?.isDirectory()) throw noRoot;
  }
  const names = await readdir(directory);
  if (!names.includes('etc') || !(names.includes('usr') || names.includes('bin'))) throw noRoot;
  return directory;
}
