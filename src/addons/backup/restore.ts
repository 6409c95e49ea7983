import { ignoring, LxpodError } from '../../base/errors.ts';
import { choosePool } from '../../controllers/volume/pools.ts';
import { HOLD } from '../../kube/types/hold.ts';
import { isDeleted, type Stored } from '../../kube/types/object-meta.ts';
import { NAMESPACES, NODES } from '../../kube/types/types.ts';
import type { Archive } from './archive/read.ts';
import { DEFAULT_ACCOUNT, namespacedObjects } from './objects/collect.ts';
import { AS_SAVED, createObjects, inOrder, type Placed, placeObjects } from './objects/create.ts';
import { isBinding, kindOf, labelOf, named, RELEASE_NAMESPACE } from './objects/kinds.ts';
import { moved } from './objects/move.ts';
import { renewed, tiedTo } from './objects/renew.ts';
import { restoreRoots } from './roots-restore.ts';
import { hold } from './stand-still.ts';
import type { Task } from './task.ts';
import { reclaimOwnVolumes, restoreVolumes } from './volumes-restore.ts';

const EXAMPLES_SHOWN = 3;
const ENFORCED_STANDARD = 'pod-security.kubernetes.io/enforce';

/** Brings all of a backup into the task's namespace, or nothing. No Pod starts before the last step. */
export async function restore(task: Task, archive: Archive, { pool }: { pool?: string }): Promise<void> {
  const { client, engine, journal, namespace } = task;
  const move = { from: archive.contents.namespace, to: namespace };
  const node = (await client.resource(NODES).list()).items[0]?.metadata?.name ?? '';
  const all = archive.objects.map((object) => tiedTo(node, moved(object, move)));
  const home = named(all, NAMESPACES, namespace) as Stored;
  const saved = all.filter((object) => object !== home);
  placeObjects(saved, task.types);
  if (pool !== undefined) await choosePool(engine, pool);
  const exists = await checkVacant(task);

  const uids = new Map([[home.metadata.uid, await openNamespace(task, home, { exists })]]);
  const withVolumes = await restoreVolumes(task, { archive, objects: saved, pool });
  const objects = await restoreRoots(task, { archive, objects: withVolumes, pool });
  const missing = await leaveShared(task, {
    placed: placeObjects(objects, task.types),
    uids,
    isMoved: move.from !== move.to,
  });
  // The default account may be there already, and in any case does no harm.
  const made = missing.filter(({ object }) => labelOf(object) !== DEFAULT_ACCOUNT);
  await journal.add({
    type: 'objects',
    objects: made.map(({ type, object }) => ({ type, name: object.metadata.name })),
  });
  await createObjects(task, missing, uids);
  const { labels, annotations } = renewed(home, uids).metadata ?? {};
  await client
    .resource(NAMESPACES)
    .patch(namespace, { metadata: { labels, annotations: { ...annotations, [HOLD]: 'restore' } } }, AS_SAVED);
  task.signal.throwIfAborted();
  await journal.keep('namespace', 'volume', 'root', 'objects');
  await reclaimOwnVolumes(task, objects);
}

/** Returns whether the Namespace exists. */
async function checkVacant(task: Task): Promise<boolean> {
  const { client, namespace } = task;
  const found = await client.resource(NAMESPACES).get(namespace).catch(ignoring('not-found'));
  if (!found) return false;
  if (isDeleted(found)) {
    const hint = `\`lxpod wait namespace/${namespace} --for=delete\` waits for it.`;
    throw new LxpodError('wrong-state', `the namespace ${namespace} is still being deleted`, { hint });
  }
  const labels = (await namespacedObjects(task)).map(labelOf).filter((label) => label !== DEFAULT_ACCOUNT);
  if (labels.length === 0) return true;
  const more = labels.length > EXAMPLES_SHOWN ? ` and ${labels.length - EXAMPLES_SHOWN} more` : '';
  throw new LxpodError(
    'exists',
    `the namespace ${namespace} is not empty: it has ${labels.slice(0, EXAMPLES_SHOWN).join(', ')}${more}`,
    {
      hint: 'A restore overwrites nothing. Name another namespace with -n, or first delete what is there.',
    },
  );
}

/** Leaves the Namespace held, and returns its UID. */
async function openNamespace(task: Task, home: Stored, { exists }: { exists: boolean }): Promise<string> {
  const namespaces = task.client.resource(NAMESPACES);
  if (exists) await hold(task, 'restore');
  else {
    await task.journal.add(
      { type: 'hold' },
      { type: 'namespace', types: task.types.filter(({ namespaced }) => namespaced) },
    );
    // The standard comes at the end, as it may be younger than Pods that it would refuse.
    const { [ENFORCED_STANDARD]: _, ...labels } = home.metadata.labels ?? {};
    const annotations = { ...renewed(home, new Map()).metadata?.annotations, [HOLD]: 'restore' };
    await namespaces.create({ metadata: { name: task.namespace, labels, annotations } }, AS_SAVED);
  }
  return (await namespaces.get(task.namespace)).metadata?.uid ?? '';
}

/** What belongs to the whole machine and is there already stays as it is. Returns the rest, in the order to make it. */
async function leaveShared(
  { client, warn }: Task,
  { placed, uids, isMoved }: { placed: readonly Placed[]; uids: Map<string, string>; isMoved: boolean },
): Promise<Placed[]> {
  for (const { type, object } of placed.filter((each) => !each.type.namespaced)) {
    const present = await client.resource(type).get(object.metadata.name).catch(ignoring('not-found'));
    if (!present) continue;
    if (isDeleted(present) && kindOf(object) !== 'PersistentVolume')
      throw new LxpodError('wrong-state', `${labelOf(object)} is still being deleted`);
    uids.set(object.metadata.uid, present.metadata?.uid ?? '');
    if (isMoved && isBinding(object))
      warn(`${labelOf(object)} exists already, and gives the new namespace's accounts nothing`);
    if (isMoved && object.metadata.annotations?.[RELEASE_NAMESPACE]) {
      warn(`${labelOf(object)} is shared with the original's Helm release, and uninstalling either may remove it`);
    }
  }
  return inOrder(placed.filter(({ object }) => !uids.has(object.metadata.uid)));
}
