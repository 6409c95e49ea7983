// Keeps the objects that a cluster makes by itself, such as each Namespace's default account.
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { hasReason } from '../../../client/status-error.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { namespaceLifecycle } from '../../admission/namespace-lifecycle.ts';
import { createObject } from '../../registry/create.ts';
import { readObject } from '../../registry/decode.ts';
import { deleteObject } from '../../registry/delete.ts';
import { internalOperation, type Registry } from '../../registry/operation.ts';
import { updateObject } from '../../registry/update.ts';
import type { Entry, ObjectKey } from '../../storage/history.ts';
import { storageKey, type Store } from '../../storage/store.ts';

/** A new object, a changed copy of a stored one, or with no object a deletion. */
export interface Repair {
  readonly key: ObjectKey;
  readonly object?: KubeObject;
  readonly subresource?: string;
}

export interface Chore {
  /** Whether nobody waits for it, as it may never be done for long. */
  readonly isBackground?: boolean;
  /** Whether a change to this object may leave something to do. */
  concerns(entry: Entry): boolean;
  /** Reads the store, and changes nothing. */
  plan(store: Store): readonly Repair[] | Promise<readonly Repair[]>;
}

const RETRY_MS = 30_000;

/** Its writes meet no policy: one that was written for users' objects must not leave Pods without these. */
export class Upkeep {
  readonly #registry: Registry;
  readonly #onWarning: (error: unknown) => void;
  readonly #due = new Set<Chore>();
  readonly #working = new Map<Chore, Promise<void>>();
  readonly #retries = new Map<Chore, NodeJS.Timeout>();
  #closed = false;

  constructor(registry: Registry, onWarning: (error: unknown) => void) {
    this.#registry = { ...registry, admission: [namespaceLifecycle(registry.store)] };
    this.#onWarning = onWarning;
  }

  /** Does the chore now, and again after each change that concerns it. */
  add(chore: Chore): void {
    this.#registry.store.subscribe(({ before, after }) => {
      if ([before, after].some((entry) => entry && chore.concerns(entry))) this.#schedule(chore);
    });
    this.#schedule(chore);
  }

  /** Waits for the chores that are under way. */
  async settled(): Promise<void> {
    await Promise.all([...this.#working].flatMap(([chore, work]) => (chore.isBackground ? [] : [work])));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#working.values());
  }

  #schedule(chore: Chore): void {
    this.#due.add(chore);
    if (!this.#working.has(chore))
      this.#working.set(
        chore,
        Promise.resolve().then(() => this.#work(chore)),
      );
  }

  async #work(chore: Chore): Promise<void> {
    while (this.#due.delete(chore) && !this.#closed) {
      await this.#do(chore).catch((error: unknown) => this.#failed(chore, error));
    }
    this.#working.delete(chore);
  }

  async #do(chore: Chore): Promise<void> {
    const repairs = await chore.plan(this.#registry.store);
    const results = await Promise.allSettled(repairs.map((repair) => this.#make(repair)));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }

  async #make({ key, object, subresource }: Repair): Promise<void> {
    const operation = { ...internalOperation(this.#registry, key), subresource };
    try {
      const wanted = object && readObject(operation, object, 'body');
      if (!wanted) await deleteObject(operation, {});
      else if (wanted.metadata?.resourceVersion) await updateObject(operation, () => wanted);
      else await createObject(operation, wanted);
    } catch (cause) {
      // Another writer came first, or the Namespace is going. That change brings the chore back.
      if (hasReason(cause, 'AlreadyExists', 'Conflict', 'NotFound', 'Forbidden')) return;
      throw new LxpodError('failed', `cannot keep ${storageKey(key)} in order: ${errorMessage(cause)}`, { cause });
    }
  }

  #failed(chore: Chore, error: unknown): void {
    this.#onWarning(error);
    clearTimeout(this.#retries.get(chore));
    this.#retries.set(chore, setTimeout(() => this.#schedule(chore), RETRY_MS).unref());
  }
}

/** Creates the object unless there is one with this key. */
export function ifMissing(store: Store, key: ObjectKey, object: KubeObject = {}): Repair[] {
  return store.get(key) ? [] : [{ key, object: { ...object, metadata: { ...object.metadata, name: key.name } } }];
}
