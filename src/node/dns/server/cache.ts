import { type Answer, FLAG, RCODE, RCODE_MASK, type ResourceRecord, TYPE } from './message.ts';

const MAX_TTL = 3600;
/** About what an object and its strings take on the heap, apart from their characters. */
const OVERHEAD_BYTES = 150;

interface Entry {
  readonly answer: Answer;
  readonly storedAt: number;
  readonly ttl: number;
  readonly bytes: number;
  /** Whether it has been read since it was stored, or last spared. */
  isUsed: boolean;
}

/**
 * Keeps the answers of other servers for their TTL. An answer is kept whole and only for its own question, so no record
 * in it can answer another. Times are in milliseconds.
 */
export class Cache {
  /** Oldest first. */
  readonly #entries = new Map<string, Entry>();
  readonly #maxBytes: number;
  #bytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Returns the answer with the TTLs that it has left. */
  get(key: string, now: number): Answer | undefined {
    const entry = this.#entries.get(key);
    if (!entry) return undefined;
    const age = Math.floor((now - entry.storedAt) / 1000);
    if (age >= entry.ttl) return undefined;
    entry.isUsed = true;
    const { flags, answers, authorities, additionals } = entry.answer;
    const aged = ({ name, type, data }: ResourceRecord): ResourceRecord => ({ name, type, ttl: entry.ttl - age, data });
    return {
      flags,
      answers: answers.map(aged),
      authorities: authorities.map(aged),
      additionals: additionals.map(aged),
    };
  }

  /** Stores the answer to a question for records of `type`, if it may be cached. */
  set(key: string, type: number, answer: Answer, now: number): void {
    this.#delete(key);
    const records = [...answer.answers, ...answer.authorities, ...answer.additionals];
    const ttl = records.reduce((least, record) => Math.min(least, validTtl(record.ttl)), maxTtl(answer, type));
    if (ttl === 0) return;
    const sizeOf = ({ name, data }: ResourceRecord): number => OVERHEAD_BYTES + name.length + data.length;
    const bytes = records.reduce((sum, record) => sum + sizeOf(record), 2 * OVERHEAD_BYTES + key.length);
    this.#entries.set(key, { answer, storedAt: now, ttl, bytes, isUsed: false });
    this.#bytes += bytes;
    this.#evict();
  }

  clear(): void {
    this.#entries.clear();
    this.#bytes = 0;
  }

  /** Second-chance eviction, so that a stream of names that are asked for once doesn't displace those in use. */
  #evict(): void {
    for (const [key, entry] of this.#entries) {
      if (this.#bytes <= this.#maxBytes) return;
      if (entry.isUsed) {
        entry.isUsed = false;
        this.#entries.delete(key);
        this.#entries.set(key, entry);
      } else this.#delete(key);
    }
  }

  #delete(key: string): void {
    this.#bytes -= this.#entries.get(key)?.bytes ?? 0;
    this.#entries.delete(key);
  }
}

/** A TTL with its highest bit set counts as zero (RFC 2181). */
const validTtl = (ttl: number): number => (ttl < 2 ** 31 ? ttl : 0);

/** A negative answer lasts for the time in the last field of its SOA record, and without one not at all (RFC 2308). */
function maxTtl({ flags, answers, authorities }: Answer, type: number): number {
  const code = flags & RCODE_MASK;
  if (flags & FLAG.TC || (code !== RCODE.NOERROR && code !== RCODE.NXDOMAIN)) return 0;
  if (code === RCODE.NOERROR && answers.some((record) => record.type === type)) return MAX_TTL;
  const soa = authorities.find((record) => record.type === TYPE.SOA);
  const minimum = soa && Buffer.from(soa.data.slice(-4), 'latin1');
  return minimum?.length === 4 ? Math.min(validTtl(minimum.readUInt32BE()), MAX_TTL) : 0;
}
