import { isPrivileged, type UserInfo } from '../../authn/user.ts';
import { statusError, tooManyRequests } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';

/** Shares the daemon out. Root has room that nobody else can fill, and no account can fill that of the others. */
export class FlowControl {
  /** What is under way, by what it counts against. */
  readonly #inFlight = new Map<string, number>();
  /** How many requests each account has made in this second. */
  readonly #requestsThisSecond = new Map<string, number>();
  #second = 0;

  /** Throws unless the sender has room for one more, which it then holds until the signal aborts. */
  acquire(user: UserInfo, type: 'requests' | 'streams', until: AbortSignal): void {
    const pools = Object.entries(
      isPrivileged(user)
        ? { [`${type} of root`]: LIMITS[type] }
        : { [`${type} by ${user.name}`]: LIMITS.account[type], [`${type} of accounts`]: LIMITS[type] },
    );
    for (const [key, limit] of pools) if ((this.#inFlight.get(key) ?? 0) >= limit) throw tooManyRequests(type, limit);
    for (const [key] of pools) {
      this.#add(key, 1);
      until.addEventListener('abort', () => this.#add(key, -1));
    }
  }

  /** Counts a request, whether or not it will be allowed, and throws if its sender is too quick. */
  rateLimit(user: UserInfo): void {
    if (isPrivileged(user)) return;
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#second) this.#requestsThisSecond.clear();
    this.#second = second;
    const count = (this.#requestsThisSecond.get(user.name) ?? 0) + 1;
    this.#requestsThisSecond.set(user.name, count);
    const { perSecond } = LIMITS.account;
    if (count <= perSecond) return;
    const message = `Too many requests, please try again later: the limit is ${perSecond} a second for one account`;
    throw statusError(429, 'TooManyRequests', message, { retryAfterSeconds: 1 });
  }

  #add(key: string, step: number): void {
    const count = (this.#inFlight.get(key) ?? 0) + step;
    if (count > 0) this.#inFlight.set(key, count);
    else this.#inFlight.delete(key);
  }
}
