// Optimistic concurrency. A write is worked out and admitted with no lock held. It is stored only if its object is still
// the one that it started from, and otherwise starts again.
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import { conflict, notFound } from '../../refusals.ts';
import type { Transaction } from '../../storage/store.ts';
import { keyOf, type Operation } from './operation.ts';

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
