// The steps that a journal records, and how to undo each. Undoing is safe to repeat, and safe for a step that was never
// taken. Steps are stored as JSON, so their keys must not change.
import { rm } from 'node:fs/promises';
import { waitUntil } from '../../base/concurrency.ts';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { bootId } from '../../base/host/process.ts';
import type { Client, Resource } from '../../client/client.ts';
import { NAMESPACES, PERSISTENT_VOLUMES } from '../../kube/types/core.ts';
import { getHold, HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import type { KubeObject, ResourceType, Stored } from '../../kube/types/meta.ts';
import type { SnapshotService } from '../../runtime/snapshots.ts';
import type { PoolVolume } from '../../runtime/volumes.ts';
import { finishSwap, type Swap } from './kept-roots.ts';
import { DEFAULT_ACCOUNT, listNamespacedObjects, type ObjectSource } from './objects/collect.ts';
import { CRD_TYPE, displayName } from './objects/kinds.ts';
import { replaceObject } from './objects/replace.ts';

/** A step that names no namespace is about that of its journal. */
export type Step =
  | { readonly type: 'file'; readonly path: string }
  | { readonly type: 'hold'; readonly namespace?: string }
  | { readonly type: 'freeze'; readonly cgroups: readonly string[]; readonly bootId: string }
  /** The files of these containers are about to be replaced, so undoing this step kills them. */
  | { readonly type: 'outdate'; readonly cgroups: readonly string[]; readonly bootId: string }
  | { readonly type: 'snapshot'; readonly volume: PoolVolume; readonly name: string }
  | { readonly type: 'open-snapshot'; readonly volume: PoolVolume }
  | { readonly type: 'volume'; readonly volume: PoolVolume }
  | { readonly type: 'root'; readonly instance: string }
  | { readonly type: 'profile'; readonly name: string }
  /** An image is being made of this instance. */
  | { readonly type: 'image'; readonly instance: string }
  | ({ readonly type: 'swap' } & Swap)
  /** `types` are the kinds to search for objects that others have since created in the namespace. */
  | { readonly type: 'namespace'; readonly namespace?: string; readonly types?: readonly ResourceType[] }
  /** `namespaces` are all those that the restore holds. */
  | { readonly type: 'objects'; readonly namespaces?: readonly string[]; readonly objects: readonly ObjectName[] }
  /** `object` is what was there before. */
  | {
      readonly type: 'replace';
      readonly namespaces: readonly string[];
      readonly resource: ResourceType;
      readonly object: KubeObject;
    };

interface ObjectName {
  readonly type: ResourceType;
  readonly namespace?: string;
  readonly name: string;
}

interface UndoContext {
  readonly client: Client;
  readonly runtime: SnapshotService;
  readonly namespace: string;
}

const DELETE_TIMEOUT_MS = 60_000;

const isVolume = ({ kind }: ResourceType): boolean => kind === PERSISTENT_VOLUMES.kind;

export async function undo(step: Step, { client, runtime, namespace: own }: UndoContext): Promise<void> {
  const namespaces = client.resource(NAMESPACES);
  // If a user has removed the hold or recreated a Namespace, its objects are theirs and must stay. So must the
  // cluster-scoped ones, which they may need.
  const findUnfinished = async (names: readonly string[]): Promise<{ some: Set<string>; isAll: boolean }> => {
    const held = (await namespaces.list()).items.filter((each) => getHold(each) === 'restore');
    const some = new Set(held.map(({ metadata }) => metadata?.name ?? ''));
    return { some, isAll: names.every((name) => some.has(name)) };
  };

  if (step.type === 'hold') {
    const annotations = { [HOLD_ANNOTATION]: null };
    await namespaces.patch(step.namespace ?? own, { metadata: { annotations } }).catch(ignoring('not-found'));
  } else if (step.type === 'namespace') {
    const { namespace = own, types = [] } = step;
    if ((await findUnfinished([namespace])).isAll && !(await hasForeignObjects({ client, namespace, types })))
      await forceDelete(namespaces, namespace);
  } else if (step.type === 'objects') {
    const { some, isAll } = await findUnfinished(step.namespaces ?? [own]);
    // Delete PVs first. The daemon would delete the volume of a released PV, racing with the `volume` step.
    const volumesFirst = step.objects
      .toReversed()
      .toSorted((a, b) => Number(isVolume(b.type)) - Number(isVolume(a.type)));
    for (const { type, namespace = own, name } of volumesFirst) {
      if (!(type.namespaced ? some.has(namespace) : isAll)) continue;
      if (type.kind === CRD_TYPE.kind && (await hasCustomResources(client, name))) continue;
      await forceDelete(client.resource(type, namespace), name);
    }
  } else if (step.type === 'replace') {
    if ((await findUnfinished(step.namespaces)).isAll) await replaceObject(client, step.resource, step.object);
  } else if (step.type === 'swap') {
    await runtime.waitUntilIdle(step.to);
    await finishSwap(client, runtime.roots, step);
  } else if (step.type === 'volume') {
    // The PV is gone by now, unless a user has taken over the Namespace.
    const volume = await client.resource(PERSISTENT_VOLUMES).get(step.volume.name).catch(ignoring('not-found'));
    if (!volume) await undoOnHost(step, runtime);
  } else await undoOnHost(step, runtime);
}

/** Whether the namespace has objects other than those that controllers derived from the deleted, restored ones. */
async function hasForeignObjects(source: ObjectSource): Promise<boolean> {
  const isDerived = (object: Stored): boolean =>
    object.kind === 'Endpoints' ||
    displayName(object) === DEFAULT_ACCOUNT ||
    object.metadata.ownerReferences !== undefined;
  return (await listNamespacedObjects(source)).some((object) => !isDerived(object));
}

/** The restored objects of this CRD are deleted by now, so any that remain belong to others. */
async function hasCustomResources(client: Client, definition: string): Promise<boolean> {
  const { spec } = (await client.resource(CRD_TYPE).get(definition).catch(ignoring('not-found'))) ?? {};
  // Another version may need a conversion webhook, whose Pod has not started.
  const served = spec?.versions.filter((each) => each.served);
  const version = served?.find(({ storage }) => storage) ?? served?.[0];
  if (!spec || !version) return false;
  const type = { apiVersion: `${spec.group}/${version.name}`, ...spec.names, namespaced: spec.scope === 'Namespaced' };
  return (await client.resource(type).list()).items.length > 0;
}

/** Undoes a step that changed the host, and ignores those that changed the API. */
export async function undoOnHost(step: Step, runtime: SnapshotService): Promise<void> {
  switch (step.type) {
    case 'file':
      return rm(step.path, { force: true });
    case 'freeze':
      return step.bootId === bootId() ? runtime.pods.thaw(step.cgroups) : undefined;
    case 'outdate':
      return step.bootId === bootId() ? runtime.pods.kill(step.cgroups) : undefined;
    case 'snapshot':
      await runtime.waitUntilIdle(step.volume.name);
      return runtime.volumes.deleteSnapshot(step.volume, step.name);
    case 'open-snapshot':
      return runtime.volumes.closeSnapshot(step.volume);
    case 'volume':
      return runtime.volumes.remove(step.volume).catch(ignoring('not-found'));
    case 'root':
      await runtime.waitUntilIdle(step.instance);
      return runtime.roots.delete(step.instance);
    case 'profile':
      return runtime.deleteProfile(step.name);
    case 'image':
      return runtime.deleteUnfinishedImage(step.instance);
    default:
  }
}

/** Deletes an object without running its finalizers. Nothing has started yet that they would need to clean up. */
async function forceDelete<T extends KubeObject>(resource: Resource<T>, name: string): Promise<void> {
  const gone = ignoring('not-found');
  const doomed = await resource.patch(name, { metadata: { finalizers: null } }).catch(gone);
  if (!doomed) return;
  await resource.delete(name, { propagationPolicy: 'Background' }).catch(gone);
  // The daemon may put a built-in object in its place at once.
  const isGone = async (): Promise<boolean> =>
    (await resource.get(name).catch(gone))?.metadata?.uid !== doomed.metadata?.uid;
  if (await waitUntil(isGone, DELETE_TIMEOUT_MS)) return;
  throw new LxpodError('timeout', `the ${resource.type.kind} ${name} is deleted, but has not gone`);
}
