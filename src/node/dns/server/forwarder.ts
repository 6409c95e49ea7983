import type { SocketAddress } from '../../../base/cluster-network.ts';
import { Cache } from './cache.ts';
import {
  type Answer,
  CLASS_IN,
  emptyAnswer,
  FLAG,
  MAX_UDP_BYTES,
  type Message,
  type Name,
  RCODE,
  RCODE_MASK,
} from './message.ts';
import { Quota } from './quota.ts';
import { exchange, type Query } from './upstream.ts';

/** The slots for queries that wait for the host's resolvers. A query that gets none fails at once. */
const MAX_WAITING = 1000;
const CACHE_BYTES = 2 * 1024 * 1024;
/** For how long the cache may answer before the list of resolvers is read again. */
const RELOAD_MS = 1000;
/** How long to wait for a server. The last gets longer, but less than the five seconds that a C library waits. */
const TIMEOUTS_MS = { usual: 2000, silent: 200, last: 4000 };
/** For how long a server that didn't answer counts as silent, unless it answers meanwhile. */
const SILENT_MS = 30_000;
const FAILURE = emptyAnswer(RCODE.SERVFAIL);

/** Answers for the names outside the cluster, from the host's resolvers and a cache of their answers. */
export class Forwarder {
  readonly #upstreams: () => readonly SocketAddress[];
  readonly #cache = new Cache(CACHE_BYTES);
  readonly #waiting = new Quota(MAX_WAITING);
  /** Equal queries share one exchange, which also leaves a forger only one ID to hit. */
  readonly #exchanges = new Map<string, Promise<Answer>>();
  readonly #silentUntil = new WeakMap<SocketAddress, number>();
  #servers: readonly SocketAddress[] = [];
  #loadedAt = -Infinity;

  /** `upstreams` returns the host's resolvers as they are at that moment. */
  constructor(upstreams: () => readonly SocketAddress[]) {
    this.#upstreams = upstreams;
  }

  /** `query` is the client's, and gives the DNSSEC flags. A cached answer is returned with no promise. */
  lookUp(name: Name, type: number, query: Message, client: string): Answer | Promise<Answer> {
    const now = performance.now();
    if (now - this.#loadedAt > RELOAD_MS) this.#loadServers();
    const variant = (query.flags & FLAG.CD) | (query.edns?.wantsDnssec ? 1 : 0);
    const key = name + String.fromCharCode(type >> 8, type & 0xff, variant);
    const cached = this.#cache.get(key, now);
    if (cached) return cached;
    if (!this.#waiting.take(client)) return FAILURE;
    let answer = this.#exchanges.get(key);
    if (!answer) {
      answer = this.#fetch(key, name, type, query).finally(() => this.#exchanges.delete(key));
      this.#exchanges.set(key, answer);
    }
    return answer.finally(() => this.#waiting.release(client));
  }

  /** Asks each server in turn, until one knows whether the name exists. */
  async #fetch(key: string, name: Name, type: number, { flags, edns }: Message): Promise<Answer> {
    const servers = this.#loadServers();
    const query = {
      ...emptyAnswer(FLAG.RD | FLAG.AD | (flags & FLAG.CD)),
      question: { name, spelling: name, type, class: CLASS_IN },
      // A client that meets a server without EDNS asks again without it.
      edns: edns && { maxBytes: MAX_UDP_BYTES, extendedCode: 0, version: 0, wantsDnssec: edns.wantsDnssec },
    };
    let answer = FAILURE;
    for (const server of servers) {
      const reply = await this.#ask(server, query, server === servers.at(-1));
      if (!reply || reply.edns?.extendedCode) continue;
      const { answers, authorities, additionals } = reply;
      answer = { flags: reply.flags & (FLAG.TC | FLAG.AD | RCODE_MASK), answers, authorities, additionals };
      const code = reply.flags & RCODE_MASK;
      if (code === RCODE.NOERROR || code === RCODE.NXDOMAIN) break;
    }
    if (servers === this.#servers) this.#cache.set(key, type, answer, performance.now());
    return answer;
  }

  /** A silent server keeps its place in the order, as it may know names that the others don't, but delays queries little. */
  async #ask(server: SocketAddress, query: Query, isLast: boolean): Promise<Message | undefined> {
    const isSilent = performance.now() < (this.#silentUntil.get(server) ?? 0);
    const reply = await exchange(server, query, TIMEOUTS_MS[isLast ? 'last' : isSilent ? 'silent' : 'usual']);
    if (reply) this.#silentUntil.delete(server);
    else if (!isSilent) this.#silentUntil.set(server, performance.now() + SILENT_MS);
    return reply;
  }

  /** Other servers, such as a VPN's, may give other answers, so a change empties the cache. */
  #loadServers(): readonly SocketAddress[] {
    const servers = this.#upstreams();
    this.#loadedAt = performance.now();
    if (JSON.stringify(servers) !== JSON.stringify(this.#servers)) {
      this.#servers = servers;
      this.#cache.clear();
    }
    return this.#servers;
  }
}
