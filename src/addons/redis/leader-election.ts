// Leader election for each namespace, like client-go's leaderelection package. The leader is the standalone operator
// that holds the namespace's Lease. If none does, it is the operator that is built into the daemon.
import { ignoring } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { hasReason } from '../../client/status-error.ts';
import { type Lease, LEASES } from './api/names.ts';

export const LEASE_NAME = 'lxpod-redis-operator';
const LEASE_DURATION_SECONDS = 8;
const RENEW_INTERVAL_MS = 2000;

/** Decides whether a Lease has expired by how long it was seen unchanged, so that clocks need not agree. */
export class LeaseObserver {
  readonly #seen = new Map<string | undefined, { version: string | undefined; at: number }>();

  holderOf(lease: Lease | undefined): string | undefined {
    const { namespace, resourceVersion: version } = lease?.metadata ?? {};
    const { holderIdentity, leaseDurationSeconds = LEASE_DURATION_SECONDS } = lease?.spec ?? {};
    if (!holderIdentity) return undefined;
    const earlier = this.#seen.get(namespace);
    const seen = earlier && earlier.version === version ? earlier : { version, at: performance.now() };
    this.#seen.set(namespace, seen);
    return performance.now() - seen.at < 1000 * leaseDurationSeconds ? holderIdentity : undefined;
  }
}

/** Acquires and renews Leases only when `isLeader` is called, so an operator that has stalled loses them. */
export class LeaderElector {
  readonly #client: Client;
  readonly #identity: string;
  readonly #handoverMs: number;
  readonly #observer = new LeaseObserver();
  readonly #acquiredAt = new Map<string, number>();
  /** The latest attempt in each namespace. Its `lease` is undefined if another operator holds it. */
  readonly #attempts = new Map<string, { at: number; lease: Promise<Lease | undefined> }>();

  /** With `hasBuiltInOperator`, a new leader waits for the daemon's operator to finish its last reconcile. */
  constructor(client: Client, identity: string, { hasBuiltInOperator = false } = {}) {
    this.#client = client;
    this.#identity = identity;
    this.#handoverMs = hasBuiltInOperator ? RENEW_INTERVAL_MS : 0;
  }

  async isLeader(namespace: string): Promise<boolean> {
    let attempt = this.#attempts.get(namespace);
    if (!attempt || performance.now() - attempt.at >= RENEW_INTERVAL_MS) {
      attempt = { at: performance.now(), lease: this.#tryAcquireOrRenew(namespace) };
      this.#attempts.set(namespace, attempt);
    }
    if (!(await attempt.lease)) return false;
    return performance.now() - (this.#acquiredAt.get(namespace) ?? -Infinity) >= this.#handoverMs;
  }

  /** Releases the Leases, so that the next operator need not wait. If that fails, they expire. */
  async release(): Promise<void> {
    const releases = [...this.#attempts.values()].map(async (attempt) => {
      const lease = await attempt.lease;
      const signal = AbortSignal.timeout(RENEW_INTERVAL_MS);
      if (lease) await this.#client.resource(LEASES).update({ ...lease, spec: {} }, { signal });
    });
    await Promise.allSettled(releases);
  }

  async #tryAcquireOrRenew(namespace: string): Promise<Lease | undefined> {
    const leases = this.#client.resource(LEASES, namespace);
    const options = { signal: AbortSignal.timeout((1000 * LEASE_DURATION_SECONDS) / 2) };
    const lease = await leases.get(LEASE_NAME, options).catch(ignoring('not-found'));
    const holder = this.#observer.holderOf(lease);
    if ((holder ?? this.#identity) !== this.#identity) return undefined;
    if (holder === undefined) this.#acquiredAt.set(namespace, performance.now());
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
