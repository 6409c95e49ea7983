// Steps that the garbage collector shares with the namespace controller and the CRD finalizer.
import type { LoopbackClient } from '../../client/controller/loopback.ts';
import { isDeleted, type KubeObject, omitEmpty, withMetadata } from '../../kube/types/meta.ts';
import { type KeyedObject, namespaceKey } from '../../kube/types/object-key.ts';

/** How many objects are deleted concurrently. Concurrent writes share one sync of the disk. */
export const BATCH_SIZE = 64;

/** A deletion that a policy denies is retried every few seconds, so that it finishes soon after the policy is removed. */
export const BACKOFF = { initialMs: 50, maxMs: 5000 };

/**
 * Deletes, in batches, those of `items` that aren't being deleted yet. A failure is thrown only after the other objects
 * have been tried. It stops early when `shouldStop` returns true.
 */
export async function deleteAll(
  client: LoopbackClient,
  items: readonly KeyedObject[],
  shouldStop?: () => Promise<boolean>,
): Promise<void> {
  const remaining = items.filter(({ object }) => !isDeleted(object));
  const errors: unknown[] = [];
  while (remaining.length > 0 && !(await shouldStop?.())) {
    const batch = remaining.splice(0, BATCH_SIZE);
    await Promise.all(
      batch.map((item) => client.delete(item, 'Background').catch((error: unknown) => errors.push(error))),
    );
  }
  if (errors.length > 0) throw errors[0];
}

/** Whether the object is being deleted and still has this finalizer. */
export function isWaitingFor(object: KubeObject, finalizer: string): boolean {
  return isDeleted(object) && Boolean(object.metadata?.finalizers?.includes(finalizer));
}

export function removeFinalizer(client: LoopbackClient, item: KeyedObject, finalizer: string): Promise<void> {
  const others = item.object.metadata?.finalizers?.filter((name) => name !== finalizer) ?? [];
  return client.update(item, (object) => withMetadata(object, { finalizers: omitEmpty(others) }));
}

/** Whether the object's Namespace is terminating or gone. A creation can be stored just after its Namespace has gone. */
export function isInDeletedNamespace(client: LoopbackClient, { key }: KeyedObject): boolean {
  if (!key.namespace) return false;
  const namespace = client.get(namespaceKey(key.namespace));
  return !namespace || isDeleted(namespace.object);
}
