import { isDeepStrictEqual } from 'node:util';
import type { QuotaUsage } from '../../../client/controller/quota-usage.ts';
import { formatQuantity, ZERO } from '../../../kube/machinery/quantity.ts';
import { limitedResource } from '../../../kube/quota/usage.ts';
import type { ResourceQuota } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { type KeyedObject, type ObjectKey, QUOTAS } from '../../../kube/types/object-key.ts';
import type { Registry } from '../../registry/operation.ts';
import { QuotaAccount } from './account.ts';

type Target = Pick<ObjectKey, 'resource' | 'namespace'>;

/** Keeps an account for each stored ResourceQuota. Admission and the quota's `status` both read these. */
export class QuotaLedger implements QuotaUsage {
  readonly #registry: Registry;
  /** By namespace, then by the quota's name. */
  readonly #accounts = new Map<string, Map<string, QuotaAccount>>();
  writeStatus: QuotaUsage['writeStatus'];

  constructor(registry: Registry) {
    this.#registry = registry;
    for (const entry of registry.store.entries(QUOTAS)) this.#setQuota(entry.key, entry);
    registry.store.subscribe(({ key, before, after }) => {
      if (key.resource === QUOTAS) this.#setQuota(key, after);
      for (const account of this.accountsFor(key)) account.update(key.resource, before?.object, after?.object);
    });
  }

  /** The accounts that count the objects of a resource in a namespace, sorted by name. A dry run may assume further quotas. */
  accountsFor({ resource, namespace }: Target, assumed: readonly KubeObject[] = []): QuotaAccount[] {
    if (assumed.length === 0 && !this.#accounts.has(namespace)) return [];
    const accounts = new Map(this.#accounts.get(namespace));
    for (const object of assumed) {
      const key = { resource: QUOTAS, namespace, name: object.metadata?.name ?? '' };
      accounts.set(key.name, new QuotaAccount(this.#registry.store, { key, object }));
    }
    return [...accounts.values()]
      .filter((account) => account.counts(resource))
      .sort((a, b) => (a.key.name < b.key.name ? -1 : 1));
  }

  affectedBy(key: ObjectKey): ObjectKey[] {
    return [...(key.resource === QUOTAS ? [key] : []), ...this.accountsFor(key).map((account) => account.key)];
  }

  get({ namespace, name }: ObjectKey): ReturnType<QuotaUsage['get']> {
    const account = this.#accounts.get(namespace)?.get(name);
    if (!account) return undefined;
    const isServed = (each: string): boolean =>
      this.#registry.kinds.byName(limitedResource(each) ?? '')?.namespaced === true;
    const { used, validUntil } = account;
    const amounts = [...account.hard.keys()]
      .filter(isServed)
      .map((each) => [each, formatQuantity(used.get(each) ?? ZERO)] as const);
    return { used: Object.fromEntries(amounts), validUntil };
  }

  #setQuota({ namespace, name }: ObjectKey, entry: KeyedObject | undefined): void {
    const accounts = this.#accounts.get(namespace) ?? new Map<string, QuotaAccount>();
    const current = accounts.get(name);
    if (!entry) accounts.delete(name);
    else if (!current || !isDeepStrictEqual(current.quota.spec, (entry.object as ResourceQuota).spec))
      accounts.set(name, new QuotaAccount(this.#registry.store, entry));
    if (accounts.size > 0) this.#accounts.set(namespace, accounts);
    else this.#accounts.delete(namespace);
  }
}
