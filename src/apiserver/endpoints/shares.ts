import { isRoot } from '../authz/users.ts';
import type { User } from '../guards.ts';
import type { Limits } from '../limits.ts';
import { refusal, tooBusy } from '../refusals.ts';

/** Shares the daemon out. Root has room that nobody else can fill, and no account can fill that of the others. */
export class Shares {
  readonly #limits: Limits;
  /** What is under way, by what it counts against. */
  readonly #busy = new Map<string, number>();
  /** How many requests each account has made in this second. */
  readonly #recent = new Map<string, number>();
  #second = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  /** Throws unless the sender has room for one more, which it then holds until the signal aborts. */
  take(sender: User, what: 'requests' | 'streams', until: AbortSignal): void {
    const shares = Object.entries(
      isRoot(sender)
        ? { [`${what} of root`]: this.#limits[what] }
        : { [`${what} by ${sender.name}`]: this.#limits.account[what], [`${what} of accounts`]: this.#limits[what] },
    );
    for (const [key, limit] of shares) if ((this.#busy.get(key) ?? 0) >= limit) throw tooBusy(what, limit);
    for (const [key] of shares) {
      this.#add(key, 1);
      until.addEventListener('abort', () => this.#add(key, -1));
    }
  }

  /** Counts a request, whether or not it will be allowed, and throws if its sender is too quick. */
  pace(sender: User): void {
    if (isRoot(sender)) return;
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#second) this.#recent.clear();
    this.#second = second;
    const count = (this.#recent.get(sender.name) ?? 0) + 1;
    this.#recent.set(sender.name, count);
    const { perSecond } = this.#limits.account;
    if (count <= perSecond) return;
    const message = `Too many requests, please try again later: the limit is ${perSecond} a second for one account`;
    throw refusal(429, 'TooManyRequests', message, { retryAfterSeconds: 1 });
  }

  #add(key: string, step: number): void {
    const count = (this.#busy.get(key) ?? 0) + step;
    if (count > 0) this.#busy.set(key, count);
    else this.#busy.delete(key);
  }
}
