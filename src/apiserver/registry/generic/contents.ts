// A precondition that Kubernetes lacks: delete this Namespace or CRD only if nothing in it has been created or changed
// since a revision. `lxpod run` needs it, so that an object which is created as the run ends is refused or else kept.
import { CRDS } from '../../custom/definition.ts';
import { conflict } from '../../refusals.ts';
import type { Entry } from '../../storage/history.ts';
import type { Store } from '../../storage/store.ts';
import { namespaceKey, NAMESPACES } from './namespaces.ts';
import type { Operation } from './operation.ts';

/** A write that is on its way to the disk, and so doesn't show in the store yet. */
interface PendingWrite {
  readonly namespace: string;
  readonly done: Promise<unknown>;
}

const inFlight = new WeakMap<Store, Record<'creations' | 'deletions', Set<PendingWrite>>>();

function pendingWrites(store: Store): Record<'creations' | 'deletions', Set<PendingWrite>> {
  const writes = inFlight.get(store) ?? { creations: new Set(), deletions: new Set() };
  inFlight.set(store, writes);
  return writes;
}

function track<T>(writes: Set<PendingWrite>, namespace: string, done: Promise<T>): Promise<T> {
  const write = { namespace, done };
  writes.add(write);
  return done.finally(() => writes.delete(write));
}

/** Runs a creation's write, or returns nothing if its Namespace is no longer `admitted`, the one that admission saw. */
export async function ifNamespaceUnchanged<T>(
  { registry: { store }, namespace }: Operation,
  admitted: Entry | undefined,
  write: () => Promise<T>,
): Promise<T | undefined> {
  const { creations, deletions } = pendingWrites(store);
  const deletion = [...deletions].find((each) => each.namespace === namespace);
  if (deletion) await Promise.allSettled([deletion.done]);
  if (deletion || store.get(namespaceKey(namespace)) !== admitted) return undefined;
  return track(creations, namespace, write());
}

/** Runs a deletion's write, or throws a conflict. The caller has the object's lock, which keeps a CRD's creations out. */
export function ifContentsUnchanged<T>(operation: Operation, since: number, write: () => Promise<T>): Promise<T> {
  const { registry, kind, name } = operation;
  const { creations, deletions } = pendingWrites(registry.store);
  const isNamespace = kind.name === NAMESPACES.plural;
  const isInside = ({ key }: Entry): boolean =>
    isNamespace ? key.namespace === name && key.resource !== 'events' : kind.name === CRDS && key.resource === name;
  const hasChanged =
    (isNamespace && [...creations].some(({ namespace }) => namespace === name)) ||
    [...registry.store.entries()].some(
      (entry) => isInside(entry) && Number(entry.object.metadata?.resourceVersion) > since,
    );
  if (hasChanged) throw conflict(kind, name, `its contents have changed since the resourceVersion ${since}`);
  return isNamespace ? track(deletions, name, write()) : write();
}
