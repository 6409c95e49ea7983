import { LxpodError } from '../../../base/errors.ts';
import type { TokenProjection } from '../volumes/types.ts';
import type { PodContext } from './context.ts';

interface CachedToken {
  readonly token: string;
  readonly issuedAt: number;
  readonly refreshAt: number;
  readonly expiresAt: number;
}

/** As under kubelet, a token is refreshed after this fraction of its lifetime, and at least once a day. */
const REFRESH_AT_FRACTION = 0.8;
const DAY_MS = 24 * 3600 * 1000;

/** Requests and caches the ServiceAccount tokens in one Pod's projected volumes. */
export class TokenManager {
  readonly #context: Pick<PodContext, 'host' | 'pod'>;
  readonly #cache = new Map<string, CachedToken>();

  constructor(context: Pick<PodContext, 'host' | 'pod'>) {
    this.#context = context;
  }

  /** Whether `get` would refresh any of the tokens. */
  get needsRefresh(): boolean {
    return [...this.#cache.values()].some(requiresRefresh);
  }

  async get({ audience, expirationSeconds = 3600 }: TokenProjection): Promise<string> {
    const { host, pod } = this.#context;
    if (!host.tokens) throw new LxpodError('unsupported', 'tokens come from the daemon: use `lxpod apply`');
    const key = `${expirationSeconds} ${audience ?? ''}`;
    const cached = this.#cache.get(key);
    if (cached && !requiresRefresh(cached)) return cached.token;
    const [issuedAt, lifetimeMs] = [Date.now(), 1000 * expirationSeconds];
    try {
      const token = await host.tokens.request(pod, { audience, expirationSeconds });
      const refreshAt = issuedAt + Math.min(REFRESH_AT_FRACTION * lifetimeMs, DAY_MS);
      this.#cache.set(key, { token, issuedAt, refreshAt, expiresAt: issuedAt + lifetimeMs });
      return token;
    } catch (error) {
      if (cached && issuedAt < cached.expiresAt) return cached.token;
      throw error;
    }
  }
}

/** Also true after the clock is set back: the token then seems to be issued in the future, and the API rejects it. */
function requiresRefresh({ issuedAt, refreshAt }: CachedToken): boolean {
  return Date.now() >= refreshAt || Date.now() < issuedAt;
}
