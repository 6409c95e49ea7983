// `lxpod restore`: recreates a backup's data and objects in a new or empty namespace.
import { ignoring, LxpodError } from '../../base/errors.ts';
import { NAMESPACES, NODES } from '../../kube/types/core.ts';
import { HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import { isDeleted, type Stored } from '../../kube/types/meta.ts';
import type { Archive } from './archive/read.ts';
import { DEFAULT_ACCOUNT, listNamespacedObjects } from './objects/collect.ts';
import { AS_SAVED, createObjects, resolveTypes, type RestoreItem, sortForRestore } from './objects/create.ts';
import { displayName, findNamed, groupKindOf, isBinding, RELEASE_NAMESPACE } from './objects/kinds.ts';
import { prepareForCreate, remapDaemonSetNode, remapNamespace } from './objects/prepare.ts';
import { holdNamespace, type Task } from './task.ts';

import { rebindStaticVolumes, restoreData } from './restore-data.ts';

const MAX_NAMES_SHOWN = 3;
const POD_SECURITY_ENFORCE = 'pod-security.kubernetes.io/enforce';

/** Restores all of a backup, or nothing. The namespace stays on hold until the end, so no Pod starts early. */
export async function restore(task: Task, archive: Archive, { pool }: { pool?: string }): Promise<void> {
  const { client, runtime, journal, namespace } = task;
  const mapping = { from: archive.contents.namespace, to: namespace };
  const node = (await client.resource(NODES).list()).items[0]?.metadata?.name ?? '';
  const all = archive.objects.map((object) => remapDaemonSetNode(node, remapNamespace(object, mapping)));
  const savedNamespace = findNamed(all, NAMESPACES, namespace) as Stored;
  const saved = all.filter((object) => object !== savedNamespace);
  // Fails before anything changes if this host lacks one of the kinds.
  resolveTypes(saved, task.types);
  if (pool !== undefined) await runtime.volumes.checkPool(pool);
  const exists = await checkNamespaceEmpty(task);

  const uids = new Map([[savedNamespace.metadata.uid, await prepareNamespace(task, savedNamespace, { exists })]]);
  const objects = await restoreData(task, saved, { archive, pool });
  const isRemapped = mapping.from !== mapping.to;
  const missing = await skipExistingClusterObjects(task, resolveTypes(objects, task.types), { uids, isRemapped });
  // A rollback keeps the default ServiceAccount, which may have existed before and does no harm.
  const created = missing.filter(({ object }) => displayName(object) !== DEFAULT_ACCOUNT);
  await journal.add({
    type: 'objects',
    objects: created.map(({ type, object }) => ({ type, name: object.metadata.name })),
  });
  await createObjects(task, missing, uids);
  const { labels, annotations } = prepareForCreate(savedNamespace, uids).metadata ?? {};
  const metadata = { labels, annotations: { ...annotations, [HOLD_ANNOTATION]: 'restore' } };
  await client.resource(NAMESPACES).patch(namespace, { metadata }, AS_SAVED);
  task.signal.throwIfAborted();
  await journal.commit('namespace', 'volume', 'root', 'objects');
  await rebindStaticVolumes(task, objects);
}

/** Throws unless the namespace is new or empty. Returns whether it exists. */
async function checkNamespaceEmpty(task: Task): Promise<boolean> {
  const { client, namespace } = task;
  const found = await client.resource(NAMESPACES).get(namespace).catch(ignoring('not-found'));
  if (!found) return false;
  if (isDeleted(found)) {
    const hint = `\`lxpod wait namespace/${namespace} --for=delete\` waits for it.`;
    throw new LxpodError('wrong-state', `the namespace ${namespace} is still being deleted`, { hint });
  }
  const names = (await listNamespacedObjects(task)).map(displayName).filter((name) => name !== DEFAULT_ACCOUNT);
  if (names.length === 0) return true;
  const shown = names.slice(0, MAX_NAMES_SHOWN).join(', ');
  const more = names.length > MAX_NAMES_SHOWN ? ` and ${names.length - MAX_NAMES_SHOWN} more` : '';
  const hint = 'A restore overwrites nothing. Name another namespace with -n, or first delete what is there.';
  throw new LxpodError('exists', `the namespace ${namespace} is not empty: it has ${shown}${more}`, { hint });
}

/** Creates the Namespace if needed, puts it on hold, and returns its UID. */
async function prepareNamespace(task: Task, savedNamespace: Stored, { exists }: { exists: boolean }): Promise<string> {
  const namespaces = task.client.resource(NAMESPACES);
  if (exists) await holdNamespace(task, 'restore');
  else {
    await task.journal.add(
      { type: 'hold' },
      { type: 'namespace', types: task.types.filter(({ namespaced }) => namespaced) },
    );
    // The Pod Security level is restored last, because it may be newer than Pods that it would reject.
    const { [POD_SECURITY_ENFORCE]: _, ...labels } = savedNamespace.metadata.labels ?? {};
    const saved = prepareForCreate(savedNamespace, new Map()).metadata?.annotations;
    const annotations = { ...saved, [HOLD_ANNOTATION]: 'restore' };
    await namespaces.create({ metadata: { name: task.namespace, labels, annotations } }, AS_SAVED);
  }
  return (await namespaces.get(task.namespace)).metadata?.uid ?? '';
}

/** Leaves existing cluster-scoped objects as they are. Returns the other objects, in creation order. */
async function skipExistingClusterObjects(
  { client, warn }: Task,
  items: readonly RestoreItem[],
  { uids, isRemapped }: { uids: Map<string, string>; isRemapped: boolean },
): Promise<RestoreItem[]> {
  for (const { type, object } of items.filter((each) => !each.type.namespaced)) {
    const live = await client.resource(type).get(object.metadata.name).catch(ignoring('not-found'));
    if (!live) continue;
    if (isDeleted(live) && groupKindOf(object) !== 'PersistentVolume')
      throw new LxpodError('wrong-state', `${displayName(object)} is still being deleted`);
    uids.set(object.metadata.uid, live.metadata?.uid ?? '');
    if (isRemapped && isBinding(object))
      warn(`${displayName(object)} exists already, and gives the new namespace's accounts nothing`);
    if (isRemapped && object.metadata.annotations?.[RELEASE_NAMESPACE]) {
      warn(`${displayName(object)} is shared with the original's Helm release, and uninstalling either may remove it`);
    }
  }
  return sortForRestore(items.filter(({ object }) => !uids.has(object.metadata.uid)));
}
