import { ignoring, LxpodError } from '../../base/errors.ts';
import { NAMESPACES, NODES } from '../../kube/types/core.ts';
import { HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import { isDeleted, type Stored } from '../../kube/types/object-meta.ts';
import type { Archive } from './archive/read.ts';
import { DEFAULT_ACCOUNT, listNamespacedObjects } from './objects/collect.ts';
import { AS_SAVED, createObjects, resolveTypes, type RestoreItem, sortForRestore } from './objects/create.ts';
import { displayName, findNamed, groupKindOf, isBinding, RELEASE_NAMESPACE } from './objects/kinds.ts';
import { prepareForCreate, remapDaemonSetNode } from './objects/prepare.ts';
import { remapNamespace } from './objects/remap.ts';
import { holdNamespace } from './quiesce.ts';
import { restoreRoots } from './restore-roots.ts';
import { rebindStaticVolumes, restoreVolumes } from './restore-volumes.ts';
import type { Task } from './task.ts';

const MAX_NAMES_SHOWN = 3;
const POD_SECURITY_ENFORCE = 'pod-security.kubernetes.io/enforce';

/** Brings all of a backup into the task's namespace, or nothing. No Pod starts before the last step. */
export async function restore(task: Task, archive: Archive, { pool }: { pool?: string }): Promise<void> {
  const { client, runtime, journal, namespace } = task;
  const mapping = { from: archive.contents.namespace, to: namespace };
  const node = (await client.resource(NODES).list()).items[0]?.metadata?.name ?? '';
  const all = archive.objects.map((object) => remapDaemonSetNode(node, remapNamespace(object, mapping)));
  const savedNamespace = findNamed(all, NAMESPACES, namespace) as Stored;
  const saved = all.filter((object) => object !== savedNamespace);
  resolveTypes(saved, task.types);
  if (pool !== undefined) await runtime.volumes.checkPool(pool);
  const exists = await checkNamespaceEmpty(task);

  const uids = new Map([[savedNamespace.metadata.uid, await prepareNamespace(task, savedNamespace, { exists })]]);
  const withVolumes = await restoreVolumes(task, { archive, objects: saved, pool });
  const objects = await restoreRoots(task, { archive, objects: withVolumes, pool });
  const missing = await skipExistingClusterObjects(task, {
    placed: resolveTypes(objects, task.types),
    uids,
    isMoved: mapping.from !== mapping.to,
  });
  // The default account may be there already, and in any case does no harm.
  const created = missing.filter(({ object }) => displayName(object) !== DEFAULT_ACCOUNT);
  await journal.add({
    type: 'objects',
    objects: created.map(({ type, object }) => ({ type, name: object.metadata.name })),
  });
  await createObjects(task, missing, uids);
  const { labels, annotations } = prepareForCreate(savedNamespace, uids).metadata ?? {};
  await client
    .resource(NAMESPACES)
    .patch(
      namespace,
      { metadata: { labels, annotations: { ...annotations, [HOLD_ANNOTATION]: 'restore' } } },
      AS_SAVED,
    );
  task.signal.throwIfAborted();
  await journal.commit('namespace', 'volume', 'root', 'objects');
  await rebindStaticVolumes(task, objects);
}

/** Returns whether the Namespace exists. */
async function checkNamespaceEmpty(task: Task): Promise<boolean> {
  const { client, namespace } = task;
  const found = await client.resource(NAMESPACES).get(namespace).catch(ignoring('not-found'));
  if (!found) return false;
  if (isDeleted(found)) {
    const hint = `\`lxpod wait namespace/${namespace} --for=delete\` waits for it.`;
    throw new LxpodError('wrong-state', `the namespace ${namespace} is still being deleted`, { hint });
  }
  const labels = (await listNamespacedObjects(task)).map(displayName).filter((label) => label !== DEFAULT_ACCOUNT);
  if (labels.length === 0) return true;
  const more = labels.length > MAX_NAMES_SHOWN ? ` and ${labels.length - MAX_NAMES_SHOWN} more` : '';
  throw new LxpodError(
    'exists',
    `the namespace ${namespace} is not empty: it has ${labels.slice(0, MAX_NAMES_SHOWN).join(', ')}${more}`,
    {
      hint: 'A restore overwrites nothing. Name another namespace with -n, or first delete what is there.',
    },
  );
}

/** Leaves the Namespace held, and returns its UID. */
async function prepareNamespace(task: Task, savedNamespace: Stored, { exists }: { exists: boolean }): Promise<string> {
  const namespaces = task.client.resource(NAMESPACES);
  if (exists) await holdNamespace(task, 'restore');
  else {
    await task.journal.add(
      { type: 'hold' },
      { type: 'namespace', types: task.types.filter(({ namespaced }) => namespaced) },
    );
    // The standard comes at the end, as it may be younger than Pods that it would refuse.
    const { [POD_SECURITY_ENFORCE]: _, ...labels } = savedNamespace.metadata.labels ?? {};
    const annotations = {
      ...prepareForCreate(savedNamespace, new Map()).metadata?.annotations,
      [HOLD_ANNOTATION]: 'restore',
    };
    await namespaces.create({ metadata: { name: task.namespace, labels, annotations } }, AS_SAVED);
  }
  return (await namespaces.get(task.namespace)).metadata?.uid ?? '';
}

/** What belongs to the whole machine and is there already stays as it is. Returns the rest, in the order to make it. */
async function skipExistingClusterObjects(
  { client, warn }: Task,
  {
    placed: items,
    uids,
    isMoved: isRemapped,
  }: { placed: readonly RestoreItem[]; uids: Map<string, string>; isMoved: boolean },
): Promise<RestoreItem[]> {
  for (const { type, object } of items.filter((each) => !each.type.namespaced)) {
    const present = await client.resource(type).get(object.metadata.name).catch(ignoring('not-found'));
    if (!present) continue;
    if (isDeleted(present) && groupKindOf(object) !== 'PersistentVolume')
      throw new LxpodError('wrong-state', `${displayName(object)} is still being deleted`);
    uids.set(object.metadata.uid, present.metadata?.uid ?? '');
    if (isRemapped && isBinding(object))
      warn(`${displayName(object)} exists already, and gives the new namespace's accounts nothing`);
    if (isRemapped && object.metadata.annotations?.[RELEASE_NAMESPACE]) {
      warn(`${displayName(object)} is shared with the original's Helm release, and uninstalling either may remove it`);
    }
  }
  return sortForRestore(items.filter(({ object }) => !uids.has(object.metadata.uid)));
}
