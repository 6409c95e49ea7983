import type { KeyedObject, ObjectKey } from '../../kube/types/object-key.ts';
import { LIMITS } from '../limits.ts';

/** One version of an object. The object is frozen, because all readers share it. */
export interface Entry extends KeyedObject {
  /** The size of its record on disk. */
  readonly bytes: number;
  readonly writtenAt: number;
}

/** A creation has no `before`, and a removal no `after`. */
export interface Change {
  readonly revision: number;
  readonly key: ObjectKey;
  readonly before?: Entry;
  readonly after?: Entry;
}

/** The most recent changes, in order, like kube-apiserver's watch cache. A watch is only a position in this list. */
export class History {
  readonly #changes: Change[] = [];
  #bytes = 0;
  #start: number;

  constructor(start: number) {
    this.#start = start;
  }

  /** The oldest revision after which every change is known. */
  get start(): number {
    return this.#start;
  }

  append(change: Change): void {
    this.#changes.push(change);
    // Only `before` counts, because each `after` is also held by the store or is a later change's `before`.
    this.#bytes += change.before?.bytes ?? 0;
    while (this.#changes.length > LIMITS.history.changes || this.#bytes > LIMITS.history.bytes) {
      const oldest = this.#changes.shift();
      this.#bytes -= oldest?.before?.bytes ?? 0;
      this.#start = oldest?.revision ?? this.#start;
    }
  }

  /** The first change after `revision`. */
  next(revision: number): Change | undefined {
    return this.#changes[this.#indexAfter(revision)];
  }

  after(revision: number): Change[] {
    return this.#changes.slice(this.#indexAfter(revision));
  }

  // A failed write leaves a gap in the revisions, so the index is found by binary search.
  #indexAfter(revision: number): number {
    let [low, high] = [0, this.#changes.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#changes[middle]?.revision ?? Infinity) > revision) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
