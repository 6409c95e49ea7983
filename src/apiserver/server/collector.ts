// Finishes deletions: of objects whose owners are gone, of owners that wait for their dependents, of Namespaces
// and of CRDs. It keeps no state but an index, so after a crash it finds its work again in the objects themselves.
import { DELETION_HOLD_POLL_MS, type DeletionHolds } from '../../base/state/deletion-hold.ts';
import { hasReason } from '../../client/status-error.ts';
import { CONTENT_FINALIZER } from '../../kube/admission/prepare.ts';
import type { Namespace } from '../../kube/types/core.ts';
import { getHold, HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import type { KubeObject, ObjectMeta, Part } from '../../kube/types/meta.ts';
import { deleteObject, FOREGROUND_FINALIZER, ORPHAN_FINALIZER } from '../registry/delete.ts';
import { internalOperation, type Registry } from '../registry/operation.ts';
import { CRD_CLEANUP_FINALIZER, crdKey, CRDS } from '../registry/strategies/crd.ts';
import { namespaceKey } from '../registry/strategies/namespace.ts';
import { updateObject } from '../registry/update.ts';
import type { Entry, ObjectKey } from '../storage/history.ts';
import { storageKey } from '../storage/store.ts';

type Owner = Part<ObjectMeta, 'ownerReferences'>;

const RETRY_MS = 5000;
/** Objects that are dealt with together share their syncs of the disk. */
const BATCH = 64;

const ownersOf = (object: KubeObject | undefined): Owner[] => object?.metadata?.ownerReferences ?? [];
const awaits = ({ metadata }: KubeObject, finalizer: string): boolean =>
  Boolean(metadata?.deletionTimestamp && metadata.finalizers?.includes(finalizer));

export class Collector {
  readonly #registry: Registry;
  readonly #onWarning: (error: unknown) => void;
  readonly #areDeletionsHeld: DeletionHolds | undefined;
  /** The deleted Namespaces that wait for a backup, each with the timer that looks again. */
  readonly #waiting = new Map<string, NodeJS.Timeout>();
  /** By the owner's UID, then by `idOf`. */
  readonly #dependents = new Map<string, Map<string, Entry>>();
  readonly #queue = new Map<string, ObjectKey>();
  readonly #unsubscribe: () => void;
  #working: Promise<void> | undefined;
  #closed = false;

  constructor(registry: Registry, onWarning: (error: unknown) => void, areDeletionsHeld?: DeletionHolds) {
    this.#registry = registry;
    this.#areDeletionsHeld = areDeletionsHeld;
    this.#onWarning = onWarning;
    for (const after of registry.store.entries()) this.#notice({ after });
    this.#unsubscribe = registry.store.subscribe((change) => this.#notice(change));
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#unsubscribe();
    await this.#working;
  }

  #notice({ before, after }: { before?: Entry; after?: Entry }): void {
    const entry = after ?? before;
    if (!entry) return;
    const { key, object } = entry;
    for (const { uid } of ownersOf(before?.object)) {
      this.#dependents.get(uid)?.delete(storageKey(key));
      if (this.#dependents.get(uid)?.size === 0) this.#dependents.delete(uid);
    }
    for (const { uid } of ownersOf(after?.object)) {
      this.#dependents.set(uid, (this.#dependents.get(uid) ?? new Map<string, Entry>()).set(storageKey(key), entry));
    }

    const isDeleted = !after || object.metadata?.deletionTimestamp !== undefined;
    const isEvicted = this.#isEvicted(key);
    if (isDeleted || isEvicted || ownersOf(object).length > 0) this.#enqueue(key);
    if (isDeleted) for (const dependent of this.#dependentsOf(object)) this.#enqueue(dependent.key);
    if (isEvicted && !after)
      for (const home of [namespaceKey(key.namespace), crdKey(key.resource)]) this.#enqueue(home);
    for (const owner of ownersOf(before?.object)) {
      const found = this.#find(owner, key);
      if (typeof found === 'object' && found.object.metadata?.deletionTimestamp) this.#enqueue(found.key);
    }
  }

  #enqueue(key: ObjectKey): void {
    this.#queue.set(storageKey(key), key);
    this.#working ??= Promise.resolve().then(() => this.#work());
  }

  async #work(): Promise<void> {
    while (this.#queue.size > 0 && !this.#closed) {
      const batch = [...this.#queue.values()].slice(0, BATCH);
      for (const key of batch) this.#queue.delete(storageKey(key));
      await Promise.all(batch.map((key) => this.#visit(key).catch((error: unknown) => this.#failed(key, error))));
    }
    this.#working = undefined;
  }

  #failed(key: ObjectKey, error: unknown): void {
    // The object has changed since we looked at it, and what we decided may no longer be right.
    if (hasReason(error, 'Conflict', 'NotFound')) return this.#enqueue(key);
    this.#onWarning(error);
    setTimeout(() => this.#enqueue(key), RETRY_MS).unref();
  }

  /** Takes one step. The change that it makes brings the object back for the next. */
  async #visit(key: ObjectKey): Promise<void> {
    const entry = this.#registry.store.get(key);
    if (!entry) return;
    const { object } = entry;
    if (!object.metadata?.deletionTimestamp && this.#isEvicted(key))
      return (await this.#mustWait(key.namespace)) ? undefined : this.#delete(entry, 'Background');
    if (await this.#leaveOwners(entry)) return;
    const uid = object.metadata?.uid;
    const references = this.#dependentsOf(object).flatMap((dependent) =>
      ownersOf(dependent.object).filter((owner) => owner.uid === uid),
    );
    if (awaits(object, ORPHAN_FINALIZER) && references.length === 0) return this.#release(entry, ORPHAN_FINALIZER);
    if (awaits(object, FOREGROUND_FINALIZER) && !references.some((owner) => owner.blockOwnerDeletion))
      return this.#release(entry, FOREGROUND_FINALIZER);
    if (key.resource === 'namespaces' && object.metadata?.deletionTimestamp) return this.#empty(entry);
    if (key.resource === CRDS && awaits(object, CRD_CLEANUP_FINALIZER)) return this.#retire(entry);
  }

  /** Deletes an object that has no owner left, or drops its references to those that go. Returns whether it did. */
  async #leaveOwners(entry: Entry): Promise<boolean> {
    const owners = ownersOf(entry.object);
    const inState = (...wanted: string[]): Owner[] =>
      owners.filter((owner) => wanted.includes(this.#stateOf(owner, entry.key)));
    const [staying, orphaning, waiting] = [inState('staying'), inState('orphaning'), inState('waiting')];
    if (staying.length === owners.length) return false;
    if (orphaning.length > 0 || staying.length > 0) {
      const kept = orphaning.length > 0 ? owners.filter((owner) => !orphaning.includes(owner)) : staying;
      await this.#change(entry, { ownerReferences: kept.length > 0 ? kept : undefined });
      return true;
    }
    if (entry.object.metadata?.deletionTimestamp) return false;
    // In a cycle of owners, waiting for the dependents would mean waiting for ever.
    const dependents = this.#dependentsOf(entry.object);
    const mayWait = dependents.length > 0 && !dependents.some(({ object }) => awaits(object, FOREGROUND_FINALIZER));
    await this.#delete(entry, waiting.length > 0 && mayWait ? 'Foreground' : undefined);
    return true;
  }

  #stateOf(owner: Owner, dependent: ObjectKey): 'staying' | 'orphaning' | 'waiting' | 'gone' {
    const found = this.#find(owner, dependent);
    if (typeof found !== 'object') return found === 'unknowable' ? 'staying' : 'gone';
    return awaits(found.object, ORPHAN_FINALIZER)
      ? 'orphaning'
      : awaits(found.object, FOREGROUND_FINALIZER)
        ? 'waiting'
        : 'staying';
  }

  /** An owner of a kind that isn't served may well exist, and so is never taken for gone. */
  #find(owner: Owner, dependent: ObjectKey): Entry | 'unknowable' | undefined {
    const kind = this.#registry.kinds.byOwnerReference(owner);
    if (!kind || (kind.namespaced && !dependent.namespace)) return 'unknowable';
    const namespace = kind.namespaced ? dependent.namespace : '';
    const entry = this.#registry.store.get({ resource: kind.name, namespace, name: owner.name });
    return entry?.object.metadata?.uid === owner.uid ? entry : undefined;
  }

  /** A reference that names the UID, but not the place, of an object doesn't count. */
  #dependentsOf({ metadata }: KubeObject): Entry[] {
    const dependents = [...(this.#dependents.get(metadata?.uid ?? '')?.values() ?? [])];
    return dependents.filter(({ key }) => !metadata?.namespace || key.namespace === metadata.namespace);
  }

  /** Whether its CRD or its Namespace is going. A creation may land just after its Namespace has gone. */
  #isEvicted({ resource, namespace }: ObjectKey): boolean {
    const { store, kinds } = this.#registry;
    if (!kinds.isBuiltIn(resource) && store.get(crdKey(resource))?.object.metadata?.deletionTimestamp) return true;
    const home = store.get(namespaceKey(namespace))?.object;
    return namespace !== '' && (!home || home.metadata?.deletionTimestamp !== undefined);
  }

  /** Whether the Namespace is deleted while a backup, a snapshot or a restore is at work in it. It is then looked at again. */
  async #mustWait(namespace: string): Promise<boolean> {
    const key = namespaceKey(namespace);
    if (!this.#registry.store.get(key)?.object.metadata?.deletionTimestamp) return false;
    if (!(await this.#areDeletionsHeld?.(namespace))) return false;
    clearTimeout(this.#waiting.get(namespace));
    const lookAgain = (): void => {
      this.#waiting.delete(namespace);
      this.#enqueue(key);
    };
    this.#waiting.set(namespace, setTimeout(lookAgain, DELETION_HOLD_POLL_MS).unref());
    return true;
  }

  async #empty(entry: Entry): Promise<void> {
    const { key, object } = entry;
    if (await this.#mustWait(key.name)) return;
    // Controllers that rest would leave their finalizers on what is to go.
    if (getHold(object as Namespace) !== undefined) {
      const { [HOLD_ANNOTATION]: _, ...annotations } = object.metadata?.annotations ?? {};
      return this.#change(entry, { annotations });
    }
    const content = [...this.#registry.store.entries()].filter((each) => each.key.namespace === key.name);
    for (const each of content) if (!each.object.metadata?.deletionTimestamp) this.#enqueue(each.key);
    const { finalizers = [] } = (object as Namespace).spec ?? {};
    if (content.length > 0 || !finalizers.includes(CONTENT_FINALIZER)) return;
    const left = finalizers.filter((finalizer) => finalizer !== CONTENT_FINALIZER);
    const finalize = { ...internalOperation(this.#registry, key), subresource: 'finalize' };
    await updateObject(finalize, () => ({ ...object, spec: left.length > 0 ? { finalizers: left } : {} }));
  }

  /** Lets a deleted CRD go after its objects. Those of a built-in kind are not a CRD's to take along. */
  async #retire(crd: Entry): Promise<void> {
    const { store, kinds } = this.#registry;
    const objects = kinds.isBuiltIn(crd.key.name) ? [] : [...store.entries(crd.key.name)];
    for (const { key, object } of objects) if (!object.metadata?.deletionTimestamp) this.#enqueue(key);
    if (objects.length === 0) await this.#release(crd, CRD_CLEANUP_FINALIZER);
  }

  #release(entry: Entry, finalizer: string): Promise<void> {
    const left = entry.object.metadata?.finalizers?.filter((name) => name !== finalizer) ?? [];
    return this.#change(entry, { finalizers: left.length > 0 ? left : undefined });
  }

  async #change({ key, object }: Entry, metadata: ObjectMeta): Promise<void> {
    await updateObject(internalOperation(this.#registry, key), (current) => ({
      ...current,
      metadata: { ...object.metadata, ...metadata },
    }));
  }

  async #delete({ key, object }: Entry, propagationPolicy: string | undefined): Promise<void> {
    const { uid, resourceVersion } = object.metadata ?? {};
    await deleteObject(internalOperation(this.#registry, key), {
      propagationPolicy,
      preconditions: { uid, resourceVersion },
    });
  }
}
