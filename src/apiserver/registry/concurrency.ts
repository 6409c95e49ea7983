// Optimistic concurrency. A write is computed and admitted with no lock held, and is stored only if what it was based
// on is unchanged. The `if...` functions check that under a lock, and return `undefined` to make the write start again.
import { setTimeout as sleep } from 'node:timers/promises';
import { copyJson } from '../../base/json.ts';
import type { Decoded } from '../../kube/machinery/decode/decode.ts';
import { Field } from '../../kube/machinery/field.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { crdKey, CRDS, namespaceKey, storageKey } from '../../kube/types/object-key.ts';
import { conflict, forbidden, notFound, objectModified, pathNotFound } from '../errors.ts';
import type { Entry, Store, Transaction } from '../storage/store.ts';
import { type AdmissionRequest, afterCommit } from './admission.ts';
import { objectKey, type Operation } from './operation.ts';

const MAX_ATTEMPTS = 100;
/** Each attempt calls the webhooks again, so behind a slow one, a hundred could outlast any client. */
const RETRY_TIMEOUT_MS = 60_000;
/** How long one write's retries may keep those of others waiting. They take longer only if they wait for a webhook. */
const MAX_TURN_MS = 250;

/** The result of one attempt at a write. */
export interface Committed {
  readonly object: KubeObject;
  /** The request for the plugins' `afterCommit`. Left out if the write had no effect. */
  readonly admitted?: AdmissionRequest;
}

/** Runs `attempt`, which returns `undefined` if it lost to another writer, until it succeeds. Then runs `afterCommit`. */
export async function runWrite<T extends Committed>(
  operation: Operation,
  attempt: () => Promise<T | undefined>,
): Promise<T> {
  const retry = async (): Promise<T> => {
    const deadline = performance.now() + RETRY_TIMEOUT_MS;
    for (let attempts = 1; attempts < MAX_ATTEMPTS && performance.now() < deadline; attempts++) {
      const result = await attempt();
      if (result) return result;
    }
    throw objectModified(operation.kind, operation.name);
  };
  const result = (await attempt()) ?? (await takeTurn(operation, retry));
  await afterCommit(operation, result.admitted);
  return result;
}

/** Runs an object's retries one at a time. Otherwise, n concurrent writers of one object would need n² attempts. */
async function takeTurn<T>(operation: Operation, retry: () => Promise<T>): Promise<T> {
  const { retrying } = await operation.registry.store.withLock(
    `retries of ${storageKey(objectKey(operation))}`,
    async () => {
      const retrying = retry();
      await Promise.race([retrying, sleep(MAX_TURN_MS, undefined, { ref: false })]);
      return { retrying };
    },
  );
  return retrying;
}

/** Returns the stored object, after any write of it that is still being synced to disk. */
export function getLatest(operation: Operation): Promise<KubeObject> {
  return operation.registry.store.transact(objectKey(operation), async ({ current }) => {
    if (!current) throw notFound(operation.kind, operation.name);
    return current;
  });
}

/** Runs `write` under the object's lock, if `expected` is still the stored object. */
export function ifUnchanged<T>(
  operation: Operation,
  expected: KubeObject,
  write: (transaction: Transaction) => Promise<T>,
): Promise<T | undefined> {
  return operation.registry.store.transact(objectKey(operation), async (transaction) =>
    transaction.current === expected ? write(transaction) : undefined,
  );
}

/**
 * Runs `write`, if no other object has taken what `allocate` gave this one. The writes of such a kind run one at a
 * time.
 */
export function ifStillUnallocated<T>(
  operation: Operation,
  { object, old }: { object: KubeObject; old?: KubeObject },
  write: () => Promise<T>,
): Promise<T | undefined> {
  const { registry, kind } = operation;
  if (!kind.strategy.allocate) return write();
  return registry.store.withLock(`allocations of ${kind.name}`, async () =>
    allocate(operation, object, old).errors.length === 0 ? write() : undefined,
  );
}

/** Returns a copy of the object with the values that its strategy allocates, such as a Service's cluster IP. */
export function allocate(operation: Operation, sent: KubeObject, old?: KubeObject): Decoded {
  const { registry, kind, namespace, name } = operation;
  if (!kind.strategy.allocate) return { object: sent, errors: [] };
  const entries = registry.store.entries(kind.name);
  const others = entries.flatMap(({ key, object }) => (key.name === name && key.namespace === namespace ? [] : object));
  const field = new Field(structuredClone(sent));
  kind.strategy.allocate(field, others, old);
  return { object: copyJson(field.value), errors: field.errors };
}

/** A write that is still being synced to disk, and that the store therefore doesn't show yet. */
interface PendingWrite {
  readonly namespace: string;
  readonly done: Promise<unknown>;
}

type PendingWrites = Record<'creations' | 'deletions', Set<PendingWrite>>;

const inFlight = new WeakMap<Store, PendingWrites>();

function pendingWrites(store: Store): PendingWrites {
  const writes = inFlight.get(store) ?? { creations: new Set(), deletions: new Set() };
  inFlight.set(store, writes);
  return writes;
}

function track<T>(writes: Set<PendingWrite>, namespace: string, done: Promise<T>): Promise<T> {
  const write = { namespace, done };
  writes.add(write);
  return done.finally(() => writes.delete(write));
}

/** Runs a creation's write, if its Namespace is still the version that admission saw. */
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

/**
 * Runs the deletion of a Namespace or a CRD, but throws a conflict if any object in it is newer than the revision
 * `since`. Kubernetes has no such precondition. With it, an object that is created just as `lxpod run` cleans up is
 * either rejected or kept. The caller holds the lock of the object being deleted, which for a CRD also blocks
 * creations.
 */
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

/** Runs a creation. For a custom resource it holds the CRD's lock, so that the object can't outlive its CRD. */
export function withCrdLock<T>({ registry, kind, name }: Operation, create: () => Promise<T>): Promise<T> {
  if (registry.kinds.isBuiltIn(kind.name)) return create();
  return registry.store.transact(crdKey(kind.name), async ({ current }) => {
    if (!current) throw pathNotFound();
    if (!current.metadata?.deletionTimestamp) return create();
    throw forbidden(kind, name, 'create not allowed while custom resource definition is terminating');
  });
}
