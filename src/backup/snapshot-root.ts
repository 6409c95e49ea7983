import { PODS, timestamp } from '../client/types.ts';
import { ignoring, LxpodError } from '../errors.ts';
import { waitUntil } from '../host/wait-until.ts';
import { hasEnded, type StoredPod } from '../pod/spec.ts';
import { findSeed, saveSeed } from '../runtime/instance/seed.ts';
import type { ContainerRecord } from '../runtime/records.ts';
import { capture, rootsOf } from './capture.ts';
import { killAll } from './freezer.ts';
import { copyRoot, listRoots, removeRoot, rootName } from './roots.ts';
import { readRunning } from './running.ts';
import { checkRestartable, type Snapshot, type Subject, untilStopped } from './snapshot.ts';
import type { Place, Task } from './task.ts';

/** Holds `NAMESPACE/POD/CONTAINER/NAME`. */
export const SNAPSHOT_KEY = 'user.lxpod.snapshot';
const START_LIMIT_MS = 120_000;

/** Those of one Pod, or of all in the namespace, including Pods that are gone. */
export async function rootSnapshots({ engine, namespace }: Place, only?: string): Promise<Snapshot[]> {
  return (await listRoots(engine)).flatMap(({ config, created_at: created }) => {
    const [home, pod, container, name] = config[SNAPSHOT_KEY]?.split('/') ?? [];
    if (home !== namespace || !name || (only ?? pod) !== pod) return [];
    return [{ name, source: `pod/${pod}`, container, createdAt: timestamp(Date.parse(created)) }];
  });
}

export async function rootSubject(task: Task, podName: string, asked: string | undefined): Promise<Subject> {
  const { client, engine, journal, namespace, signal } = task;
  const pod = (await client.resource(PODS, namespace).get(podName).catch(ignoring('not-found'))) as
    StoredPod | undefined;
  const roots = await rootsOf(task, pod ? [pod] : []);
  const known = [...roots, ...(await rootSnapshots(task, podName))].flatMap((each) => each.container ?? []);
  const container = asked ?? onlyOne([...new Set(known)], pod, podName);
  const title = `the container ${container} of pod/${podName}`;
  const keyOf = (name: string): string => [namespace, podName, container, name].join('/');
  const instanceOf = async (name: string): Promise<string> => {
    const found = (await listRoots(engine)).find(({ config }) => config[SNAPSHOT_KEY] === keyOf(name));
    if (!found) throw new LxpodError('not-found', `${title} has no snapshot ${name}`);
    return found.name;
  };
  const present = roots.find((root) => root.container === container);

  return {
    title,
    list: async () => (await rootSnapshots(task, podName)).filter((each) => each.container === container),
    async create(name, { freeze }) {
      if (!present) throw noRoot(pod, podName, container);
      const root = { ...present, copy: rootName(), settings: { [SNAPSHOT_KEY]: keyOf(name) } };
      await capture(task, { command: 'snapshot', freeze, claims: [], snapshot: name, roots: [root] });
      await journal.keep('root');
    },
    delete: async (name) => removeRoot(engine, await instanceOf(name)),
    async restore(name, options) {
      if (!pod || !present) throw noRoot(pod, podName, container);
      if (hasEnded(pod.status)) throw new LxpodError('wrong-state', `pod/${podName} has ended, and will not run again`);
      checkRestartable([pod], { ...options, title });
      const instance = rootName();
      await journal.add({ type: 'root', instance });
      await copyRoot(engine, { source: await instanceOf(name), name: instance, signal });
      await restartFrom(task, { pod, container, instance });
    },
  };
}

async function restartFrom(
  task: Task,
  { pod, container, instance }: { pod: StoredPod; container: string; instance: string },
): Promise<void> {
  const { paths, namespace } = task;
  const { name, uid } = pod.metadata;
  let last: ContainerRecord | undefined;
  // A run that is being made has chosen its root already, so the seed is for the one after it.
  const isSettled = await waitUntil(async () => {
    task.signal.throwIfAborted();
    last = (await readRunning(paths)).runsOf(uid).find(({ config }) => config.name === container);
    return !last || last.startedAt !== undefined || last.state === 'exited';
  }, START_LIMIT_MS);
  if (!isSettled) throw new LxpodError('timeout', `the container ${container} of pod/${name} is still starting`);

  const run = { uid, container, attempt: last ? (last.config.attempt ?? 0) + 1 : 0 };
  const earlier = await findSeed(paths, run);
  await saveSeed(paths, { ...run, namespace, pod: name, instance });
  await task.journal.keep('root');
  if (earlier) await removeRoot(task.engine, earlier.instance);
  if (!last) return;
  await killAll([last.cgroups.inner]);
  await untilStopped(task, [last]);
}

function onlyOne(containers: readonly string[], pod: StoredPod | undefined, podName: string): string {
  const [only, ...others] = containers;
  if (only === undefined) throw noRoot(pod, podName);
  if (others.length === 0) return only;
  throw new LxpodError('usage', `pod/${podName} has several system containers: ${containers.join(', ')}`, {
    hint: 'Name one with -c.',
  });
}

function noRoot(pod: StoredPod | undefined, podName: string, container?: string): LxpodError {
  if (!pod) return new LxpodError('not-found', `pods "${podName}" not found`);
  const hint = 'A container from an OCI image has no root of its own to keep. Put its data on a claim.';
  return new LxpodError(
    'unsupported',
    `pod/${podName} has no system container${container ? ` ${container}` : ''} that has started`,
    { hint },
  );
}
