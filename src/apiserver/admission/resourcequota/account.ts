import { mustParseQuantity, type Quantity, sumQuantities } from '../../../kube/machinery/quantity.ts';
import { matchesScopes } from '../../../kube/quota/scopes.ts';
import { limitedResource, releasedAt, usageOf } from '../../../kube/quota/usage.ts';
import type { ResourceQuota } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { KeyedObject, ObjectKey } from '../../../kube/types/object-key.ts';
import type { Store } from '../../storage/store.ts';

/** Quantities by the names of `spec.hard`. A missing name is zero. */
export type Amounts = ReadonlyMap<string, Quantity>;

/** Room that is set aside for a write which is on its way to the disk. */
interface Reservation {
  readonly amounts: Amounts;
  readonly ended: Promise<void>;
}

/**
 * The usage of one version of a quota's spec. It is counted from the store once, and then follows the store's changes,
 * so it needs no state on disk, and a write that isn't stored can't leave usage behind.
 */
export class QuotaAccount {
  readonly key: ObjectKey;
  readonly quota: ResourceQuota;
  readonly hard: Amounts;
  readonly #store: Store;
  /** The resources whose objects it counts. */
  readonly #resources: ReadonlySet<string>;
  readonly #reservations = new Set<Reservation>();
  /** Each notation has its own sum, so that `1Gi` isn't still shown in bytes after a `1G` has come and gone. */
  readonly #used = new Map<string, Map<Quantity['notation'], Quantity>>();
  /** Usage depends on the time. An object must be subtracted as it was added, so both use the time of the count. */
  #countedAt = 0;
  #validUntil = -Infinity;

  constructor(store: Store, { key, object }: KeyedObject) {
    this.#store = store;
    this.key = key;
    this.quota = object;
    const hard = Object.entries(this.quota.spec?.hard ?? {}).filter(([name]) => limitedResource(name));
    this.hard = new Map(hard.map(([name, amount]) => [name, mustParseQuantity(amount)]));
    this.#resources = new Set(hard.flatMap(([name]) => limitedResource(name) ?? []));
    // Writes that were admitted before this version may be on their way, with no reservation here.
    this.reserve(this.hard, store.flushed());
  }

  /** What the stored objects use. */
  get used(): Amounts {
    if (Date.now() >= this.#validUntil) this.#count();
    return new Map([...this.#used].map(([name, sums]) => [name, [...sums.values()].reduce(sumQuantities)]));
  }

  /** When `used` may fall with no change in the store. */
  get validUntil(): number {
    return this.#validUntil;
  }

  counts(resource: string): boolean {
    return this.#resources.has(resource);
  }

  /** Follows a change of a stored object in the quota's namespace. */
  update(resource: string, before: KubeObject | undefined, after: KubeObject | undefined): void {
    if (!this.counts(resource)) return;
    if (before) this.#add(resource, before, -1n);
    if (after) this.#add(resource, after, 1n);
  }

  /** What a write adds. A quota never refuses a write for what it keeps or frees, even if the usage is over the limit. */
  increase(resource: string, before: KubeObject | undefined, after: KubeObject): Amounts {
    const now = Date.now();
    const held = before && this.#usageOf(resource, before, now);
    const changes = [...this.#usageOf(resource, after, now)].map(
      ([name, { nanos, notation }]) => [name, { nanos: nanos - (held?.get(name)?.nanos ?? 0n), notation }] as const,
    );
    return new Map(changes.filter(([, { nanos }]) => nanos > 0n));
  }

  /** What would be used without the object that is stored under this key, or undefined if there is none. */
  usedWithout(key: ObjectKey): Amounts | undefined {
    const stored = this.#store.get(key)?.object;
    if (!stored) return undefined;
    const { used } = this;
    const freed = this.#usageOf(key.resource, stored, this.#countedAt);
    return new Map(
      [...used].map(([name, sum]) => [name, { ...sum, nanos: sum.nanos - (freed.get(name)?.nanos ?? 0n) }]),
    );
  }

  /** The names whose limit `increase` would pass, on top of the sum of `taken`. */
  findExceeded(increase: Amounts, taken: readonly Amounts[]): string[] {
    const all = [increase, ...taken];
    const total = (name: string): bigint => all.reduce((sum, amounts) => sum + (amounts.get(name)?.nanos ?? 0n), 0n);
    return [...increase.keys()].filter((name) => total(name) > (this.hard.get(name)?.nanos ?? 0n));
  }

  /** If `increase` fits only should some of the writes under way fail, resolves when all of those have ended. */
  contention(increase: Amounts): Promise<unknown> | undefined {
    const reservations = [...this.#reservations];
    const reserved = reservations.map(({ amounts }) => amounts);
    if (this.findExceeded(increase, [this.used, ...reserved]).length === 0) return undefined;
    return Promise.all(reservations.map(({ ended }) => ended));
  }

  /** Sets room aside until `write` has ended. By then, the store has either reported the change or dropped it. */
  reserve(amounts: Amounts, write: Promise<unknown>): void {
    const release = (): void => void this.#reservations.delete(reservation);
    const reservation = { amounts, ended: write.then(release, release) };
    this.#reservations.add(reservation);
  }

  #count(): void {
    this.#used.clear();
    [this.#countedAt, this.#validUntil] = [Date.now(), Infinity];
    for (const resource of this.#resources) {
      for (const { key, object } of this.#store.entries(resource))
        if (key.namespace === this.key.namespace) this.#add(resource, object, 1n);
    }
  }

  #add(resource: string, object: KubeObject, sign: bigint): void {
    for (const [name, { nanos, notation }] of this.#usageOf(resource, object, this.#countedAt)) {
      const sums = this.#used.get(name) ?? new Map<Quantity['notation'], Quantity>();
      sums.set(notation, { nanos: (sums.get(notation)?.nanos ?? 0n) + sign * nanos, notation });
      this.#used.set(name, sums);
    }
    const release = resource === 'pods' ? releasedAt(object) : Infinity;
    if (release > this.#countedAt) this.#validUntil = Math.min(this.#validUntil, release);
  }

  #usageOf(resource: string, object: KubeObject, now: number): Amounts {
    if (!matchesScopes(this.quota, resource, object)) return new Map();
    const usage = Object.entries(usageOf(resource, object, now)).filter(([name]) => this.hard.has(name));
    return new Map(usage.map(([name, amount]) => [name, mustParseQuantity(amount)]));
  }
}
