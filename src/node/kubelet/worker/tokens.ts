import { LxpodError } from '../../../base/errors.ts';
import type { TokenProjection } from '../volumes/types.ts';
import type { PodContext } from './types.ts';

interface Held {
  readonly token: string;
  readonly since: number;
  readonly renewAt: number;
  readonly expiresAt: number;
}

/** As under kubelet, a token is replaced after this share of its life, and at least once a day. */
const RENEW_AT_SHARE = 0.8;
const DAY_MS = 24 * 3600 * 1000;

/** The tokens in one Pod's volumes. */
export class PodTokens {
  readonly #context: Pick<PodContext, 'host' | 'pod'>;
  readonly #held = new Map<string, Held>();

  constructor(context: Pick<PodContext, 'host' | 'pod'>) {
    this.#context = context;
  }

  /** Whether `get` would replace one. */
  get areDue(): boolean {
    return [...this.#held.values()].some(isDue);
  }

  async get({ audience, expirationSeconds = 3600 }: TokenProjection): Promise<string> {
    const { host, pod } = this.#context;
    if (!host.tokens) throw new LxpodError('unsupported', 'tokens come from the daemon: use `lxpod apply`');
    const key = `${expirationSeconds} ${audience ?? ''}`;
    const held = this.#held.get(key);
    if (held && !isDue(held)) return held.token;
    const [since, lifeMs] = [Date.now(), 1000 * expirationSeconds];
    try {
      const token = await host.tokens.request(pod, { audience, expirationSeconds });
      const renewAt = since + Math.min(RENEW_AT_SHARE * lifeMs, DAY_MS);
      this.#held.set(key, { token, since, renewAt, expiresAt: since + lifeMs });
      return token;
    } catch (error) {
      if (held && since < held.expiresAt) return held.token;
      throw error;
    }
  }
}

/** After the clock is set back, a token seems to come from the future, and is refused. */
function isDue({ since, renewAt }: Held): boolean {
  return Date.now() >= renewAt || Date.now() < since;
}
