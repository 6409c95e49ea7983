import { isPrivileged, type UserInfo } from '../../authn/user.ts';
import { tooManyRequests } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';

type PoolType = 'requests' | 'streams';

/**
 * Limits concurrent requests and their rate. `system:masters` has a reserved pool, and each ServiceAccount has its own
 * cap.
 */
export class FlowControl {
  /** The number of requests in progress, by pool. */
  readonly #inFlight = new Map<string, number>();
  /** By user name. */
  readonly #requestsThisSecond = new Map<string, number>();
  #second = 0;

  /**
   * Takes a slot in the user's pools until the signal aborts. Throws a 429 if a pool is full. The requests for each
   * `apiService` have pools of their own.
   *
   * Returns the function to call before the request waits for a webhook. It moves the request to pools of the same
   * size that are that webhook's own, so a webhook that hangs takes no slots from the requests that it doesn't match.
   */
  acquire(user: UserInfo, type: PoolType, until: AbortSignal, apiService?: string): (webhook: string) => void {
    const general = this.#take(user, type, apiService ? `${type} for the APIService ${apiService}` : type);
    const held = new Map([['', general]]);
    until.addEventListener('abort', () => held.forEach((release) => release()));
    return (webhook) => {
      if (until.aborted || type === 'streams' || held.has(webhook)) return;
      held.set(webhook, this.#take(user, type, `requests for the webhook ${webhook}`));
      if (held.delete('')) general();
    };
  }

  /** Counts a request, even one that will be denied, and throws a 429 if the user has exceeded the rate limit. */
  rateLimit(user: UserInfo): void {
    if (isPrivileged(user)) return;
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#second) this.#requestsThisSecond.clear();
    this.#second = second;
    const count = (this.#requestsThisSecond.get(user.name) ?? 0) + 1;
    this.#requestsThisSecond.set(user.name, count);
    const { perSecond } = LIMITS.account;
    if (count > perSecond) throw tooManyRequests(`${perSecond} a second for one account`);
  }

  /** Returns the function that frees the slot. */
  #take(user: UserInfo, type: PoolType, subject: string): () => void {
    const pools = Object.entries(
      isPrivileged(user)
        ? { [`${subject} of root`]: LIMITS[type] }
        : { [`${subject} by ${user.name}`]: LIMITS.account[type], [`${subject} of accounts`]: LIMITS[type] },
    );
    for (const [key, limit] of pools)
      if ((this.#inFlight.get(key) ?? 0) >= limit) throw tooManyRequests(`${limit} ${subject} at one time`);
    for (const [key] of pools) this.#add(key, 1);
    return () => pools.forEach(([key]) => this.#add(key, -1));
  }

  #add(key: string, step: number): void {
    const count = (this.#inFlight.get(key) ?? 0) + step;
    if (count > 0) this.#inFlight.set(key, count);
    else this.#inFlight.delete(key);
  }
}
