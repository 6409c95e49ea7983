// One operator works on a namespace at a time: the one that holds its Lease, or with none, the daemon's own.
import { ignoring } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { hasReason } from '../../client/status-error.ts';
import { type Lease, LEASES } from './names.ts';

export const LEASE_NAME = 'lxpod-redis-operator';
const DURATION_SECONDS = 8;
const RENEWAL_MS = 2000;

/** Tells whether a Lease is still held by how long it has gone unchanged, so that no two clocks need to agree. */
export class Holders {
  readonly #seen = new Map<string | undefined, { version: string | undefined; at: number }>();
  readonly #now: () => number;

  constructor(now = (): number => performance.now()) {
    this.#now = now;
  }

  of(lease: Lease | undefined): string | undefined {
    const { namespace, resourceVersion: version } = lease?.metadata ?? {};
    const { holderIdentity, leaseDurationSeconds = DURATION_SECONDS } = lease?.spec ?? {};
    if (!holderIdentity) return undefined;
    const seen = [this.#seen.get(namespace)].find((each) => each?.version === version) ?? { version, at: this.#now() };
    this.#seen.set(namespace, seen);
    return this.#now() - seen.at < 1000 * leaseDurationSeconds ? holderIdentity : undefined;
  }
}

export interface CandidateOptions {
  /** Whether the API has an operator built in, which is given time to end its turn. */
  readonly hasRival?: boolean;
  readonly now?: () => number;
}

/** Takes and renews Leases as it is asked about them. An operator that has stalled thus loses its own. */
export class Candidate {
  readonly #client: Client;
  readonly #identity: string;
  readonly #holders: Holders;
  readonly #now: () => number;
  readonly #noticeMs: number;
  readonly #takenAt = new Map<string, number>();
  readonly #answers = new Map<string, { at: number; lease: Promise<Lease | undefined> }>();

  constructor(
    client: Client,
    identity: string,
    { hasRival, now = (): number => performance.now() }: CandidateOptions = {},
  ) {
    this.#noticeMs = hasRival ? RENEWAL_MS : 0;
    this.#client = client;
    this.#identity = identity;
    this.#holders = new Holders(now);
    this.#now = now;
  }

  async holds(namespace: string): Promise<boolean> {
    let answer = this.#answers.get(namespace);
    if (!answer || this.#now() - answer.at >= RENEWAL_MS) {
      answer = { at: this.#now(), lease: this.#take(namespace) };
      this.#answers.set(namespace, answer);
    }
    return (
      (await answer.lease) !== undefined && this.#now() - (this.#takenAt.get(namespace) ?? -Infinity) >= this.#noticeMs
    );
  }

  /** Spares the next operator its wait. A Lease that can't be given up runs out. */
  async resign(): Promise<void> {
    const releases = [...this.#answers.values()].map(async (answer) => {
      const lease = await answer.lease;
      if (lease)
        await this.#client.resource(LEASES).update({ ...lease, spec: {} }, { signal: AbortSignal.timeout(RENEWAL_MS) });
    });
    await Promise.allSettled(releases);
  }

  async #take(namespace: string): Promise<Lease | undefined> {
    const leases = this.#client.resource(LEASES, namespace);
    const options = { signal: AbortSignal.timeout((1000 * DURATION_SECONDS) / 2) };
    const lease = await leases.get(LEASE_NAME, options).catch(ignoring('not-found'));
    const holder = this.#holders.of(lease);
    if ((holder ?? this.#identity) !== this.#identity) return undefined;
    if (holder === undefined) this.#takenAt.set(namespace, this.#now());
    const renewTime = new Date().toISOString().replace('Z', '000Z');
    const spec = { holderIdentity: this.#identity, leaseDurationSeconds: DURATION_SECONDS, renewTime };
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
