import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import {
  FOREGROUND_FINALIZER,
  isDeleted,
  type KubeObject,
  omitEmpty,
  ORPHAN_FINALIZER,
  type OwnerReference,
  withMetadata,
} from '../../kube/types/meta.ts';
import { type KeyedObject, parseStorageKey, storageKey } from '../../kube/types/object-key.ts';
import { BACKOFF, BATCH_SIZE, isInDeletedNamespace, isWaitingFor, removeFinalizer } from './deletion.ts';

/** `orphaning` and `waiting` are owners that are being deleted with the policy `Orphan` or `Foreground`. */
type OwnerState = 'present' | 'orphaning' | 'waiting' | 'gone';

/**
 * Deletes objects whose owners are all gone, and carries out the propagation policies `Orphan` and `Foreground`. Its only
 * state is an index of owner references, so after a restart it finds unfinished deletions in the objects themselves.
 */
export async function startGarbageCollector(manager: Manager, { loopback }: LoopbackOptions): Promise<void> {
  const collector = new GarbageCollector(loopback);
  const objects = loopback.source();
  for (const after of objects.list()) collector.updateIndex({ after });
  manager.onClose(objects.subscribe((change) => collector.updateIndex(change)));
  const reconcile = (key: string): Promise<void> => collector.reconcile(key);
  manager
    .controller({ subject: 'the owners of', reconcile, workers: BATCH_SIZE, backoff: BACKOFF })
    .watches(objects, (item) => collector.affectedBy(item).map(({ key }) => storageKey(key)));
}

class GarbageCollector {
  readonly #client: LoopbackClient;
  /** By the owner's UID. */
  readonly #dependents = new Map<string, Set<KeyedObject>>();

  constructor(client: LoopbackClient) {
    this.#client = client;
  }

  updateIndex({ before, after }: { before?: KeyedObject; after?: KeyedObject }): void {
    if (before) {
      for (const { uid } of ownersOf(before.object)) {
        this.#dependents.get(uid)?.delete(before);
        if (this.#dependents.get(uid)?.size === 0) this.#dependents.delete(uid);
      }
    }
    if (!after) return;
    for (const { uid } of ownersOf(after.object))
      this.#dependents.set(uid, (this.#dependents.get(uid) ?? new Set<KeyedObject>()).add(after));
  }

  /** The objects to reconcile when `item` changes: itself, its dependents if it is going, and its owners that are. */
  affectedBy(item: KeyedObject): KeyedObject[] {
    const references = ownersOf(item.object);
    const owners = references.map((reference) => this.#client.getOwner(reference, item.key.namespace));
    const deletedOwners = owners.flatMap((owner) =>
      typeof owner === 'object' && isDeleted(owner.object) ? owner : [],
    );
    const isGone = this.#client.get(item.key)?.object.metadata?.uid !== item.object.metadata?.uid;
    if (isGone || isDeleted(item.object)) return [item, ...this.#dependentsOf(item.object), ...deletedOwners];
    return references.length > 0 ? [item, ...deletedOwners] : [];
  }

  /** Makes at most one write, whose change queues the object again for the next step. */
  async reconcile(key: string): Promise<void> {
    const item = this.#client.get(parseStorageKey(key));
    // The namespace controller deletes the contents of a Namespace, but not while a backup is reading them.
    if (!item || (!isDeleted(item.object) && isInDeletedNamespace(this.#client, item))) return;
    await (this.#reconcileAsDependent(item) ?? this.#reconcileAsOwner(item));
  }

  /** Drops references to owners that are going, or deletes the object if no owner remains. Returns the write, if any. */
  #reconcileAsDependent(item: KeyedObject): Promise<void> | undefined {
    const references = ownersOf(item.object);
    const states = references.map((reference) => this.#getOwnerState(reference, item.key.namespace));
    if (states.every((state) => state === 'present')) return undefined;
    const isOrphaned = states.includes('orphaning');
    if (isOrphaned || states.includes('present')) {
      const kept = references.filter((_, at) => (isOrphaned ? states[at] !== 'orphaning' : states[at] === 'present'));
      return this.#client.update(item, (object) => withMetadata(object, { ownerReferences: omitEmpty(kept) }));
    }
    if (isDeleted(item.object)) return undefined;
    // If a dependent is itself waiting, the owners may form a cycle, in which a foreground deletion would never end.
    const dependents = this.#dependentsOf(item.object);
    const canWait =
      dependents.length > 0 && !dependents.some(({ object }) => isWaitingFor(object, FOREGROUND_FINALIZER));
    if (states.includes('waiting') && canWait) return this.#client.delete(item, 'Foreground');
    // An object's own finalizer chooses its policy. Otherwise the deletion cascades, even if the kind's default doesn't.
    const hasPolicy = item.object.metadata?.finalizers?.some((name) =>
      [ORPHAN_FINALIZER, FOREGROUND_FINALIZER].includes(name),
    );
    return this.#client.delete(item, hasPolicy ? undefined : 'Background');
  }

  /** Removes a deleted owner's finalizer once it has no dependents left to wait for. */
  async #reconcileAsOwner(item: KeyedObject): Promise<void> {
    const { object } = item;
    if (!isDeleted(object)) return;
    const references = this.#dependentsOf(object)
      .flatMap((dependent) => ownersOf(dependent.object))
      .filter(({ uid }) => uid === object.metadata?.uid);
    if (isWaitingFor(object, ORPHAN_FINALIZER) && references.length === 0)
      return removeFinalizer(this.#client, item, ORPHAN_FINALIZER);
    if (isWaitingFor(object, FOREGROUND_FINALIZER) && !references.some((reference) => reference.blockOwnerDeletion))
      return removeFinalizer(this.#client, item, FOREGROUND_FINALIZER);
  }

  #getOwnerState(reference: OwnerReference, namespace: string): OwnerState {
    const owner = this.#client.getOwner(reference, namespace);
    if (!owner) return 'gone';
    // An owner that can't be looked up may well exist, so its dependents are kept.
    if (owner === 'unknown') return 'present';
    if (isWaitingFor(owner.object, ORPHAN_FINALIZER)) return 'orphaning';
    return isWaitingFor(owner.object, FOREGROUND_FINALIZER) ? 'waiting' : 'present';
  }

  /** A namespaced owner has dependents only in its own namespace, even if another object names its UID. */
  #dependentsOf({ metadata }: KubeObject): KeyedObject[] {
    const dependents = [...(this.#dependents.get(metadata?.uid ?? '') ?? [])];
    return dependents.filter(({ key }) => !metadata?.namespace || key.namespace === metadata.namespace);
  }
}

function ownersOf({ metadata }: KubeObject): OwnerReference[] {
  return metadata?.ownerReferences ?? [];
}
