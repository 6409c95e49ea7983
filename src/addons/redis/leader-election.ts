// One operator works on a namespace at a time: the one that holds its Lease, or with none, the daemon's own.
import { ignoring } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { hasReason } from '../../client/status-error.ts';
import { type Lease, LEASES } from './api/names.ts';

export const LEASE_NAME = 'lxpod-redis-operator';
const LEASE_DURATION_SECONDS = 8;
const RENEW_INTERVAL_MS = 2000;

/** Tells whether a Lease is still held by how long it has gone unchanged, so that no two clocks need to agree. */
export class LeaseObserver {
  readonly #seen = new Map<string | undefined, { version: string | undefined; at: number }>();
  readonly #now: () => number;

  constructor(now = (): number => performance.now()) {
    this.#now = now;
  }

  holderOf(lease: Lease | undefined): string | undefined {
    const { namespace, resourceVersion: version } = lease?.metadata ?? {};
    const { holderIdentity, leaseDurationSeconds = LEASE_DURATION_SECONDS } = lease?.spec ?? {};
    if (!holderIdentity) return undefined;
    const seen = [this.#seen.get(namespace)].find((each) => each?.version === version) ?? { version, at: this.#now() };
    this.#seen.set(namespace, seen);
    return this.#now() - seen.at < 1000 * leaseDurationSeconds ? holderIdentity : undefined;
  }
}

export interface LeaderElectorOptions {
  /** Whether the API has an operator built in, which is given time to end its turn. */
  readonly hasBuiltInOperator?: boolean;
  readonly now?: () => number;
}

/** Takes and renews Leases as it is asked about them. An operator that has stalled thus loses its own. */
export class LeaderElector {
  readonly #client: Client;
  readonly #identity: string;
  readonly #observer: LeaseObserver;
  readonly #now: () => number;
  readonly #handoverMs: number;
  readonly #acquiredAt = new Map<string, number>();
  readonly #attempts = new Map<string, { at: number; lease: Promise<Lease | undefined> }>();

  constructor(
    client: Client,
    identity: string,
    { hasBuiltInOperator, now = (): number => performance.now() }: LeaderElectorOptions = {},
  ) {
    this.#handoverMs = hasBuiltInOperator ? RENEW_INTERVAL_MS : 0;
    this.#client = client;
    this.#identity = identity;
    this.#observer = new LeaseObserver(now);
    this.#now = now;
  }

  async isLeader(namespace: string): Promise<boolean> {
    let attempt = this.#attempts.get(namespace);
    if (!attempt || this.#now() - attempt.at >= RENEW_INTERVAL_MS) {
      attempt = { at: this.#now(), lease: this.#tryAcquireOrRenew(namespace) };
      this.#attempts.set(namespace, attempt);
    }
    return (
      (await attempt.lease) !== undefined &&
      this.#now() - (this.#acquiredAt.get(namespace) ?? -Infinity) >= this.#handoverMs
    );
  }

  /** Spares the next operator its wait. A Lease that can't be given up runs out. */
  async release(): Promise<void> {
    const releases = [...this.#attempts.values()].map(async (attempt) => {
      const lease = await attempt.lease;
      if (lease)
        await this.#client
          .resource(LEASES)
          .update({ ...lease, spec: {} }, { signal: AbortSignal.timeout(RENEW_INTERVAL_MS) });
    });
    await Promise.allSettled(releases);
  }

  async #tryAcquireOrRenew(namespace: string): Promise<Lease | undefined> {
    const leases = this.#client.resource(LEASES, namespace);
    const options = { signal: AbortSignal.timeout((1000 * LEASE_DURATION_SECONDS) / 2) };
    const lease = await leases.get(LEASE_NAME, options).catch(ignoring('not-found'));
    const holder = this.#observer.holderOf(lease);
    if ((holder ?? this.#identity) !== this.#identity) return undefined;
    if (holder === undefined) this.#acquiredAt.set(namespace, this.#now());
    const renewTime = new Date().toISOString().replace('Z', '000Z');
    const spec = { holderIdentity: this.#identity, leaseDurationSeconds: LEASE_DURATION_SECONDS, renewTime };
    try {
      return await (lease
        ? leases.update({ ...lease, spec }, options)
        : leases.create({ metadata: { name: LEASE_NAME }, spec }, options));
    } catch (error) {
      if (hasReason(error, 'Conflict', 'AlreadyExists')) return undefined;
      throw error;
    }
  }
}
