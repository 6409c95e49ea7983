// Optimistic concurrency. A write is worked out and admitted with no lock held. It is stored only if its object is still
// the one that it started from, and otherwise starts again.
import { Field, type FieldError } from '../../kube/machinery/field.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { crdKey, CRDS, namespaceKey } from '../../kube/types/object-key.ts';
import { conflict, forbidden, notFound, pathNotFound } from '../errors.ts';
import type { Entry } from '../storage/history.ts';
import type { Store, Transaction } from '../storage/store.ts';
import { keyOf, type Operation, withoutUndefined } from './operation.ts';

export const OPTIMISTIC_LOCK_MESSAGE =
  'the object has been modified; please apply your changes to the latest version and try again';

const MAX_ATTEMPTS = 100;

/** Runs `attempt` until it returns something, which it doesn't when another writer has come first. */
export async function retryOnConflict<T>(operation: Operation, attempt: () => Promise<T | undefined>): Promise<T> {
  const { registry, kind, name } = operation;
  const first = await attempt();
  if (first !== undefined) return first;
  // The losers retry one at a time. All at once, n writers of an object would take n² attempts. No object has this key.
  return registry.store.transact({ ...keyOf(operation), name: `${name}/retry` }, async () => {
    for (let attempts = 1; attempts < MAX_ATTEMPTS; attempts++) {
      const result = await attempt();
      if (result !== undefined) return result;
    }
    throw conflict(kind, name, OPTIMISTIC_LOCK_MESSAGE);
  });
}

/** The stored object, once the writes of it that are on their way to the disk have arrived. */
export function getLatest(operation: Operation): Promise<KubeObject> {
  return operation.registry.store.transact(keyOf(operation), async ({ current }) => {
    if (!current) throw notFound(operation.kind, operation.name);
    return current;
  });
}

/** Runs `write` under the object's lock, or returns nothing if `expected` is no longer what is stored. */
export function ifUnchanged<T>(
  operation: Operation,
  expected: KubeObject,
  write: (transaction: Transaction) => Promise<T>,
): Promise<T | undefined> {
  return operation.registry.store.transact(keyOf(operation), async (transaction) =>
    transaction.current === expected ? write(transaction) : undefined,
  );
}

/**
 * Runs `write`, or returns nothing if another object has taken what `allocated` gave this one, such as an address.
 * The writes of such a kind run one at a time.
 */
export function ifStillUnallocated<T>(
  operation: Operation,
  { object, old }: { object: KubeObject; old?: KubeObject },
  write: () => Promise<T>,
): Promise<T | undefined> {
  const { registry, kind } = operation;
  if (!kind.strategy.allocate) return write();
  // No object has this key.
  return registry.store.transact({ resource: kind.name, namespace: '/', name: '' }, async () =>
    allocate(operation, object, old).faults.length === 0 ? write() : undefined,
  );
}

export function allocate(
  operation: Operation,
  sent: KubeObject,
  old?: KubeObject,
): { object: KubeObject; faults: FieldError[] } {
  const { registry, kind, namespace, name } = operation;
  if (!kind.strategy.allocate) return { object: sent, faults: [] };
  const others = registry.store
    .entries(kind.name)
    .map(({ object }) => object)
    .filter(({ metadata }) => metadata?.name !== name || (metadata.namespace ?? '') !== namespace);
  const field = new Field(structuredClone(sent));
  kind.strategy.allocate(field, others, old);
  return { object: withoutUndefined(field.value), faults: field.errors };
}

// A precondition that Kubernetes lacks: delete this Namespace or CRD only if nothing in it has been created or changed
// since a revision. `lxpod run` needs it, so that an object which is created as the run ends is refused or else kept.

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
  const isNamespace = kind.name === 'namespaces';
  const isInside = ({ key }: Entry): boolean =>
    isNamespace ? key.namespace === name && key.resource !== 'events' : kind.name === CRDS && key.resource === name;
  const hasChanged =
    (isNamespace && [...creations].some(({ namespace }) => namespace === name)) ||
    registry.store.entries().some((entry) => isInside(entry) && Number(entry.object.metadata?.resourceVersion) > since);
  if (hasChanged) throw conflict(kind, name, `its contents have changed since the resourceVersion ${since}`);
  return isNamespace ? track(deletions, name, write()) : write();
}

/** Runs a creation. That of a custom object holds its CRD, so that the object can't outlive its kind. */
export function withCrdLock<T>({ registry, kind, name }: Operation, create: () => Promise<T>): Promise<T> {
  if (registry.kinds.isBuiltIn(kind.name)) return create();
  return registry.store.transact(crdKey(kind.name), async ({ current }) => {
    if (!current) throw pathNotFound();
    if (!current.metadata?.deletionTimestamp) return create();
    throw forbidden(kind, name, 'create not allowed while custom resource definition is terminating');
  });
}
