/**
 * Shares a number of slots among clients. A client gets one only while it holds fewer than are free, so the first
 * client can take half of them, the next a quarter, and some are always left for a newcomer.
 */
export class Quota {
  readonly #held = new Map<string, number>();
  #free: number;

  constructor(slots: number) {
    this.#free = slots;
  }

  get isUnused(): boolean {
    return this.#held.size === 0;
  }

  take(client: string): boolean {
    const held = this.#held.get(client) ?? 0;
    if (held >= this.#free) return false;
    this.#held.set(client, held + 1);
    this.#free--;
    return true;
  }

  release(client: string): void {
    const held = this.#held.get(client) ?? 0;
    if (held > 1) this.#held.set(client, held - 1);
    else this.#held.delete(client);
    this.#free++;
  }
}
