// `lxpod restore`: recreates a backup's data and objects in namespaces that are new or empty.
import { ignoring, LxpodError, wrapError } from '../../base/errors.ts';
import { NAMESPACES, NODES, PERSISTENT_VOLUMES } from '../../kube/types/core.ts';
import { HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import { isDeleted, type Stored } from '../../kube/types/meta.ts';
import type { Catalog } from './archive/contents.ts';
import type { Archive } from './archive/read.ts';
import { DEFAULT_ACCOUNT, listNamespacedObjects, selectNamespace } from './objects/collect.ts';
import { AS_SAVED, createLateObjects, createObjects, resolveTypes, type RestoreItem } from './objects/create.ts';
import { displayName, filterByType, findNamed, isNamespaceOrNode } from './objects/kinds.ts';
import { planRestore } from './objects/order.ts';
import { prepareForCreate, remapDaemonSetNode, remapNamespace } from './objects/prepare.ts';
import { rebindStaticVolumes, restoreData, waitForBindings } from './restore-data.ts';
import { fitToHost, replace, type Restoring, restoreNode } from './restore-host.ts';
import { holdNamespace, type Task } from './task.ts';

const MAX_NAMES_SHOWN = 3;
const POD_SECURITY_ENFORCE = 'pod-security.kubernetes.io/enforce';

/** Narrows a backup of the whole host to one of its namespaces. */
export function onlyNamespace(backup: Catalog, namespace: string): Catalog {
  if (!findNamed(backup.objects, NAMESPACES, namespace)) {
    const names = filterByType(backup.objects, NAMESPACES).map(({ metadata }) => metadata.name);
    const hint = `With a backup of the whole host, -n picks one of its namespaces: ${names.join(', ')}.`;
    throw new LxpodError('not-found', `the backup has no namespace ${namespace}`, { hint });
  }
  const objects = selectNamespace(backup.objects, namespace);
  const trees = backup.trees.filter(({ volume }) => findNamed(objects, PERSISTENT_VOLUMES, volume));
  const claims = backup.contents.claims.filter((claim) => claim.startsWith(`${namespace}/`));
  const roots = trees.flatMap(({ root }) => root ?? []);
  return { contents: { ...backup.contents, namespace, claims, volumes: [], roots }, objects, trees };
}

/** Restores all of a backup, or nothing. The namespaces stay on hold until the end, so no Pod starts early. */
export async function restore(task: Task, archive: Archive, { pool }: { pool?: string }): Promise<void> {
  const { runtime, journal } = task;
  const [from, to] = [archive.contents.namespace, task.namespace];
  const all = archive.objects.map((object) =>
    remapDaemonSetNode(task.node, from && to ? remapNamespace(object, { from, to }) : object),
  );
  const namespaces = filterByType(all, NAMESPACES);
  const saved = all.filter((object) => !isNamespaceOrNode(object));
  // Fails before anything changes if this host lacks one of the kinds.
  resolveTypes(saved, task.types);
  if (pool !== undefined) await runtime.volumes.checkPool(pool);
  const existing = new Set<Stored>();
  for (const each of namespaces) if (await checkNamespaceEmpty(task, each.metadata.name)) existing.add(each);

  const uids = new Map<string, string>();
  const restoring = { ...task, uids, namespaces: namespaces.map(({ metadata }) => metadata.name) };
  for (const each of namespaces)
    uids.set(each.metadata.uid, await prepareNamespace(task, each, { exists: existing.has(each) }));
  const objects = await restoreData(task, saved, { archive, pool });
  if (to === undefined) await restoreNode(restoring, filterByType(all, NODES)[0]);
  const missing = await fitToHost(restoring, resolveTypes(objects, task.types), { isRemapped: from !== to });
  const { early, late } = planRestore(missing);
  await recordCreation(restoring, early);
  await createObjects(task, early, uids);
  for (const each of namespaces) await finishNamespace(restoring, each);
  // What comes last could refuse a binding: a LimitRange, or a webhook whose own Pod needs the claim.
  if (late.length > 0)
    await waitForBindings(
      task,
      early.map(({ object }) => object),
    );
  // A rollback deletes these first, so that none of them can block the rest of it.
  await recordCreation(restoring, late);
  await createLateObjects(task, late, uids);
  task.signal.throwIfAborted();
  await journal.commit('namespace', 'volume', 'root', 'objects', 'replace');
  await rebindStaticVolumes(task, objects);
}

/** Throws unless the namespace is new or empty. Returns whether it exists. */
async function checkNamespaceEmpty(task: Task, namespace: string): Promise<boolean> {
  const found = await task.client.resource(NAMESPACES).get(namespace).catch(ignoring('not-found'));
  if (!found) return false;
  if (isDeleted(found)) {
    const hint = `\`lxpod wait namespace/${namespace} --for=delete\` waits for it.`;
    throw new LxpodError('wrong-state', `the namespace ${namespace} is still being deleted`, { hint });
  }
  const objects = await listNamespacedObjects({ ...task, namespace });
  const names = objects.map(displayName).filter((name) => name !== DEFAULT_ACCOUNT);
  if (names.length === 0) return true;
  const shown = names.slice(0, MAX_NAMES_SHOWN).join(', ');
  const more = names.length > MAX_NAMES_SHOWN ? ` and ${names.length - MAX_NAMES_SHOWN} more` : '';
  const choice = task.namespace ? 'Name another namespace with -n' : 'Restore one namespace with -n';
  const hint = `A restore overwrites nothing. ${choice}, or first delete what is there.`;
  throw new LxpodError('exists', `the namespace ${namespace} is not empty: it has ${shown}${more}`, { hint });
}

/** Creates the Namespace if needed, puts it on hold, and returns its UID. */
async function prepareNamespace(task: Task, saved: Stored, { exists }: { exists: boolean }): Promise<string> {
  const namespaces = task.client.resource(NAMESPACES);
  const { name } = saved.metadata;
  if (exists) await holdNamespace(task, name, 'restore');
  else {
    const types = task.types.filter(({ namespaced }) => namespaced);
    await task.journal.add({ type: 'hold', namespace: name }, { type: 'namespace', namespace: name, types });
    // The Pod Security level is restored last, because it may be newer than Pods that it would reject.
    const { [POD_SECURITY_ENFORCE]: _, ...labels } = saved.metadata.labels ?? {};
    const annotations = { ...prepareForCreate(saved, new Map()).metadata?.annotations, [HOLD_ANNOTATION]: 'restore' };
    await namespaces.create({ metadata: { name, labels, annotations } }, AS_SAVED).catch((cause: unknown) => {
      throw wrapError('failed', `cannot restore ${displayName(saved)}`, cause);
    });
  }
  return (await namespaces.get(name)).metadata?.uid ?? '';
}

/** Adds the saved metadata to the Namespace's own. */
async function finishNamespace(restoring: Restoring, saved: Stored): Promise<void> {
  const live = await restoring.client.resource(NAMESPACES).get(saved.metadata.name);
  const { labels, annotations, ownerReferences } = prepareForCreate(saved, restoring.uids).metadata ?? {};
  const metadata = {
    ...live.metadata,
    labels: { ...live.metadata?.labels, ...labels },
    annotations: { ...live.metadata?.annotations, ...annotations, [HOLD_ANNOTATION]: 'restore' },
    // The controllers that act on these may be in another namespace, which only a backup of the whole host has.
    ...(!restoring.namespace && { ownerReferences, finalizers: saved.metadata.finalizers }),
    managedFields: saved.metadata.managedFields,
  };
  await replace(restoring, NAMESPACES, { live, wanted: { ...live, metadata } });
}

/** A rollback keeps the default ServiceAccount, which may have existed before and does no harm. */
function recordCreation({ journal, namespaces }: Restoring, items: readonly RestoreItem[]): Promise<void> {
  const objects = items
    .filter(({ object }) => displayName(object) !== DEFAULT_ACCOUNT)
    .map(({ type, object: { metadata } }) => ({ type, namespace: metadata.namespace, name: metadata.name }));
  return journal.add({ type: 'objects', namespaces, objects });
}
