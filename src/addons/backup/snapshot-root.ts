// Snapshots of a system container's root. Each is a stopped instance, keyed by `NAMESPACE/POD/CONTAINER/NAME`.
import { waitUntil } from '../../base/concurrency.ts';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { isPodTerminal, PODS } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { findRootClaim, findRootMount } from '../../node/kubelet/runtime-config/mounts.ts';
import { podContainers, type StoredPod } from '../../node/pod/spec.ts';
import type { RecordedContainer } from '../../runtime/snapshots.ts';
import { capture, rootsOf, type RootSource } from './capture.ts';
import { commitSwap, type KeptRoot, listKeptRoots } from './kept-roots.ts';
import { checkRestartable, type Snapshot, type SnapshotSource, waitUntilStopped } from './snapshot.ts';
import { listActivePods, type NamespaceContext, type NamespaceTask, usesPvc } from './task.ts';

const START_TIMEOUT_MS = 120_000;

export function rootSnapshotKey(root: { namespace: string; pod: string; container: string }, name: string): string {
  return [root.namespace, root.pod, root.container, name].join('/');
}

/** Lists the snapshots of one Pod, or of all Pods in the namespace, including deleted ones. */
export async function listRootSnapshots({ runtime, namespace }: NamespaceContext, only?: string): Promise<Snapshot[]> {
  return (await runtime.roots.listSnapshots()).flatMap(({ key, createdAt }) => {
    const [snapshotNamespace, pod, container, name] = key.split('/');
    if (snapshotNamespace !== namespace || !name || (only ?? pod) !== pod) return [];
    return [{ name, source: `pod/${pod}`, container, createdAt: timestamp(createdAt) }];
  });
}

/** The snapshots of one container of a Pod. If its root is kept, the Pod need not exist. */
export async function podSnapshotSource(
  task: NamespaceTask,
  podName: string,
  requested: string | undefined,
): Promise<SnapshotSource> {
  const { client, namespace } = task;
  const pod = (await client.resource(PODS, namespace).get(podName).catch(ignoring('not-found'))) as
    StoredPod | undefined;
  const keptRoots = await keptRootsOf(task, pod, podName);
  const roots = [...keptRoots, ...(await rootsOf(task, pod ? [pod] : []))];
  const known = [...roots, ...(await listRootSnapshots(task, podName))].flatMap((each) => each.container ?? []);
  const container = requested ?? soleContainer([...new Set(known)], pod, podName);
  const title = `the container ${container} of pod/${podName}`;
  const current = roots.find((root) => root.container === container);
  const kept = keptRoots.find((root) => root === current);

  return rootSnapshotSource(task, {
    pod: podName,
    container,
    title,
    current: () => current ?? throwNoRoot(pod, podName, container),
    async restore(source, options) {
      if (kept) return replaceKeptRoot(task, kept, { ...options, source, title });
      if (!pod || !current) return throwNoRoot(pod, podName, container);
      if (isPodTerminal(pod)) throw new LxpodError('wrong-state', `pod/${podName} has ended, and will not run again`);
      checkRestartable([pod], { ...options, title });
      const instance = task.runtime.roots.newName();
      await task.journal.add({ type: 'root', instance });
      await task.runtime.roots.copy({ source, name: instance, signal: task.signal });
      await restartFrom(task, { pod, container, instance });
    },
  });
}

/** A kept root's PVC has the same snapshots as the container that it was created for. */
export function keptRootSnapshotSource(task: NamespaceTask, root: KeptRoot): SnapshotSource {
  const title = `pvc/${root.claim}`;
  return rootSnapshotSource(task, {
    ...root,
    title,
    current: () => root,
    restore: (source, options) => replaceKeptRoot(task, root, { ...options, source, title }),
  });
}

interface RootTarget {
  readonly pod: string;
  readonly container: string;
  readonly title: string;
  /** Returns the root to take a snapshot of, or throws if there is none. */
  readonly current: () => RootSource;
  /** `source` is the snapshot's instance. */
  readonly restore: (source: string, options: { restart: boolean }) => Promise<void>;
}

function rootSnapshotSource(
  task: NamespaceTask,
  { pod, container, title, current, restore }: RootTarget,
): SnapshotSource {
  const { runtime, journal, namespace } = task;
  const keyOf = (name: string): string => rootSnapshotKey({ namespace, pod, container }, name);
  const instanceOf = async (name: string): Promise<string> => {
    const found = (await runtime.roots.listSnapshots()).find(({ key }) => key === keyOf(name));
    if (!found) throw new LxpodError('not-found', `${title} has no snapshot ${name}`);
    return found.instance;
  };
  return {
    title,
    list: async () => (await listRootSnapshots(task, pod)).filter((each) => each.container === container),
    async create(name, { freeze }) {
      const root = { ...current(), namespace, copy: runtime.roots.newName(), snapshotKey: keyOf(name) };
      await capture(task, { command: 'snapshot', freeze, volumes: [], snapshot: name, roots: [root] });
      await journal.commit('root');
    },
    delete: async (name) => runtime.roots.delete(await instanceOf(name)),
    restore: async (name, options) => restore(await instanceOf(name), options),
  };
}

/** The kept roots that the Pod's containers use, or that a deleted Pod with this name left behind. */
async function keptRootsOf(task: NamespaceTask, pod: StoredPod | undefined, podName: string): Promise<KeptRoot[]> {
  const all = await listKeptRoots(task);
  if (!pod) return all.filter((root) => root.pod === podName);
  return podContainers(pod).flatMap((container) => {
    const claim = findRootClaim(pod, container);
    const root = all.find((each) => each.claim === claim);
    return root ? [{ ...root, pod: podName, container: container.name }] : [];
  });
}

/** Swaps in a copy of the snapshot atomically, so a failed restore leaves the root as it was. */
async function replaceKeptRoot(
  task: NamespaceTask,
  { pod, container, claim, volume, instance: from }: KeptRoot,
  { source, ...options }: { source: string; restart: boolean; title: string },
): Promise<void> {
  const { client, runtime, journal, signal } = task;
  const findUsers = async (): Promise<{ pods: StoredPod[]; containers: RecordedContainer[] }> => {
    const running = await runtime.pods.read();
    const containersOf = ({ metadata }: StoredPod): RecordedContainer[] =>
      running.containersOf(metadata.uid).filter(({ instance }) => instance === from);
    const pods = (await listActivePods(task)).filter((each) => usesPvc(each, claim) || containersOf(each).length > 0);
    checkRestartable(pods, options);
    return { pods, containers: pods.flatMap(containersOf) };
  };
  await findUsers();
  const swap = { volume, from, to: runtime.roots.newName({ pod, container }) };
  const killed = await journal.scope(async () => {
    await journal.add({ type: 'swap', ...swap });
    await runtime.roots.copyAsKept({ source, name: swap.to, replaces: from, signal });
    // Check again, in case another Pod started during the copy.
    const { containers } = await findUsers();
    signal.throwIfAborted();
    await commitSwap(client, swap);
    return containers;
  });
  await waitUntilStopped(task, killed);
}

/** Restores a root that is not kept: seeds the container's next attempt with `instance`, and kills the current one. */
async function restartFrom(
  task: NamespaceTask,
  { pod, container, instance }: { pod: StoredPod; container: string; instance: string },
): Promise<void> {
  const { runtime, namespace } = task;
  const { name, uid } = pod.metadata;
  let last: RecordedContainer | undefined;
  // An attempt that is being created has already chosen its root, so wait and seed the one after it.
  const isSettled = await waitUntil(async () => {
    task.signal.throwIfAborted();
    last = (await runtime.pods.read()).containersOf(uid).find(({ config }) => config.name === container);
    return !last || last.startedAt !== undefined || last.state === 'exited';
  }, START_TIMEOUT_MS);
  if (!isSettled) throw new LxpodError('timeout', `the container ${container} of pod/${name} is still starting`);

  const attempt = last ? (last.config.attempt ?? 0) + 1 : 0;
  const earlier = await runtime.roots.saveSeed({ uid, container, attempt, namespace, pod: name, instance });
  await task.journal.commit('root');
  if (earlier) await runtime.roots.delete(earlier.instance);
  if (!last) return;
  await runtime.pods.kill([last.cgroup]);
  await waitUntilStopped(task, [last]);
}

function soleContainer(containers: readonly string[], pod: StoredPod | undefined, podName: string): string {
  const [only, ...others] = containers;
  if (only === undefined) return throwNoRoot(pod, podName);
  if (others.length === 0) return only;
  throw new LxpodError('usage', `pod/${podName} has several system containers: ${containers.join(', ')}`, {
    hint: 'Name one with -c.',
  });
}

function throwNoRoot(pod: StoredPod | undefined, podName: string, container?: string): never {
  if (!pod) throw new LxpodError('not-found', `pods "${podName}" not found`);
  const found = podContainers(pod).find(({ name, spec }) => (container ?? name) === name && findRootMount(spec));
  if (found) {
    const claim = findRootClaim(pod, found);
    const hint = claim ? `Name its claim, as pvc/${claim}.` : 'Only a claim has snapshots.';
    const message = `the root of the container ${found.name} of pod/${podName} is a volume`;
    throw new LxpodError('unsupported', message, { hint });
  }
  const hint = 'A container from an OCI image has no root of its own to keep. Put its data on a claim.';
  const message = `pod/${podName} has no system container${container ? ` ${container}` : ''} that has started`;
  throw new LxpodError('unsupported', message, { hint });
}
