// Fits a backup's objects to those that the host already has.
import { ignoring, LxpodError, wrapError } from '../../base/errors.ts';
import { type Node, NODES } from '../../kube/types/core.ts';
import { isDeleted, type KubeObject, type ResourceType, type Stored, withMetadata } from '../../kube/types/meta.ts';
import { PRIORITY_CLASS_TYPE } from '../../kube/types/scheduling.ts';
import { DEFAULT_CLASS_ANNOTATION, DEFAULT_CLASS_NAME, STORAGE_CLASSES } from '../../kube/types/storage.ts';
import type { RestoreItem } from './objects/create.ts';
import {
  displayName,
  findNamed,
  groupKindOf,
  isBinding,
  isDefaultRbac,
  RELEASE_NAMESPACE,
  withAnnotations,
} from './objects/kinds.ts';
import { isDefaultPriorityClass } from './objects/order.ts';
import { prepareForCreate } from './objects/prepare.ts';
import { replaceObject } from './objects/replace.ts';
import type { Task } from './task.ts';

export interface Restoring extends Task {
  /** The namespaces that the restore holds. */
  readonly namespaces: readonly string[];
  /** Maps the saved UID of each object that exists by now to its UID on this host. */
  readonly uids: Map<string, string>;
}

/** The daemon sets these labels and taints from the state of its own host. */
const DERIVED_NODE_KEY = /^(kubernetes\.io\/(arch|hostname|os)$|node\.kubernetes\.io\/)/;

/** Whether a restore replaces this object of the host with the saved one. Only that of a whole host does. */
export function yieldsToBackup({ namespace }: Task, live: KubeObject): boolean {
  const isDefaultClass =
    groupKindOf(live) === groupKindOf(STORAGE_CLASSES) && live.metadata?.name === DEFAULT_CLASS_NAME;
  return namespace === undefined && (isDefaultClass || isDefaultRbac(live));
}

/** Replaces an object of the host, until a rollback puts it back. */
export async function replace(
  { client, journal, namespaces }: Restoring,
  { apiVersion, kind, plural, namespaced }: ResourceType,
  { live, wanted }: { live: KubeObject; wanted: KubeObject },
): Promise<void> {
  const resource = { apiVersion, kind, plural, namespaced };
  await journal.add({ type: 'replace', namespaces, resource, object: live });
  await replaceObject(client, resource, wanted).catch((cause: unknown) => {
    throw wrapError('failed', `cannot restore ${displayName(live)}`, cause);
  });
}

/** Adds the labels, annotations and taints that users gave the saved Node to this host's. */
export async function restoreNode(restoring: Restoring, saved: Stored<Node> | undefined): Promise<void> {
  const live = saved && (await restoring.client.resource(NODES).get(restoring.node).catch(ignoring('not-found')));
  if (!saved || !live) return;
  const { name, uid, labels = {}, annotations } = saved.metadata;
  if (name === restoring.node) restoring.uids.set(uid, live.metadata?.uid ?? '');
  else restoring.warn(`this node is ${restoring.node}, so a selector that names the node ${name} matches nothing here`);
  const metadata = {
    ...live.metadata,
    labels: {
      ...Object.fromEntries(Object.entries(labels).filter(([key]) => !DERIVED_NODE_KEY.test(key))),
      ...live.metadata?.labels,
    },
    annotations: { ...annotations, ...live.metadata?.annotations },
  };
  const present = live.spec?.taints ?? [];
  const added = (saved.spec?.taints ?? []).filter(
    ({ key, effect }) =>
      !DERIVED_NODE_KEY.test(key) && !present.some((each) => each.key === key && each.effect === effect),
  );
  const wanted: Node = { ...live, metadata, spec: { ...live.spec, taints: [...present, ...added] } };
  await replace(restoring, NODES, { live, wanted });
}

/** Returns the objects to create. The host's own cluster-scoped objects stay as they are, unless they yield. */
export async function fitToHost(
  restoring: Restoring,
  items: readonly RestoreItem[],
  { isRemapped }: { isRemapped: boolean },
): Promise<RestoreItem[]> {
  const { client, warn, uids } = restoring;
  const missing: RestoreItem[] = [];
  for (const { type, object } of items) {
    const { namespace, name, uid, annotations, managedFields } = object.metadata;
    const mayExist = !type.namespaced || (isDefaultRbac(object) && !restoring.namespace);
    const live = mayExist && (await client.resource(type, namespace).get(name).catch(ignoring('not-found')));
    if (!live) {
      missing.push({ type, object: await withoutSecondDefault(restoring, object) });
      continue;
    }
    if (isDeleted(live) && groupKindOf(object) !== 'PersistentVolume')
      throw new LxpodError('wrong-state', `${displayName(object)} is still being deleted`);
    if (yieldsToBackup(restoring, live))
      await replace(restoring, type, { live, wanted: withMetadata(prepareForCreate(object, uids), { managedFields }) });
    uids.set(uid, (await client.resource(type, namespace).get(name)).metadata?.uid ?? '');
    if (isRemapped && isBinding(object))
      warn(`${displayName(object)} exists already, and gives the new namespace's accounts nothing`);
    if (isRemapped && annotations?.[RELEASE_NAMESPACE])
      warn(`${displayName(object)} is shared with the original's Helm release, and uninstalling either may remove it`);
  }
  await demoteDeletedClass(restoring, items);
  return missing;
}

/** There can be only one default PriorityClass. */
async function withoutSecondDefault({ client, warn }: Task, saved: Stored): Promise<Stored> {
  if (!isDefaultPriorityClass(saved)) return saved;
  const rival = (await client.resource(PRIORITY_CLASS_TYPE).list()).items.find(({ globalDefault }) => globalDefault);
  if (!rival) return saved;
  warn(`${displayName(saved)} is not the default here, as ${rival.metadata?.name} is`);
  return { ...saved, globalDefault: undefined } as Stored;
}

/** If the saved host had classes but not the built-in one, that must not be the default here. */
async function demoteDeletedClass(restoring: Restoring, items: readonly RestoreItem[]): Promise<void> {
  const classes = items
    .filter(({ type }) => groupKindOf(type) === groupKindOf(STORAGE_CLASSES))
    .map(({ object }) => object);
  if (restoring.namespace || classes.length === 0 || findNamed(classes, STORAGE_CLASSES, DEFAULT_CLASS_NAME)) return;
  const live = await restoring.client.resource(STORAGE_CLASSES).get(DEFAULT_CLASS_NAME).catch(ignoring('not-found'));
  if (!live) return;
  const wanted = withAnnotations(live as Stored, { [DEFAULT_CLASS_ANNOTATION]: undefined });
  await replace(restoring, STORAGE_CLASSES, { live, wanted });
}
