import type { KeyedObject, ObjectKey } from '../../kube/types/object-key.ts';
import { LIMITS } from '../limits.ts';

/** One version of an object. It is frozen, as every reader shares it. */
export interface Entry extends KeyedObject {
  /** Its size on the disk. */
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

/** The latest changes, in order. A watch is only a position in it, so a slow reader costs no memory. */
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
    // Each `after` is the store's or a later change's `before`, so only the `before`s are kept alive by the history.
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

  // A write that failed leaves a gap in the revisions, so the position can't be computed.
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
