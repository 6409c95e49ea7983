import type { Forwarder } from './forwarder.ts';
import {
  type Answer,
  CLASS_IN,
  decode,
  emptyAnswer,
  encode,
  FLAG,
  MAX_TCP_BYTES,
  MAX_UDP_BYTES,
  type Message,
  type Name,
  RCODE,
  RCODE_MASK,
  type ResourceRecord,
  SRV_TARGET_OFFSET,
  TYPE,
} from './message.ts';
import { ORIGIN, TTL, type Zone } from './zone.ts';

export type Protocol = 'udp' | 'tcp';

type Pending = Answer | Promise<Answer>;
type Question = NonNullable<Message['question']>;

const DEFAULT_UDP_BYTES = 512;
const MAX_ALIAS_CHAIN = 8;
const PACKET_CACHE_BYTES = 768 * 1024;
/** The extended response code for an unknown version of EDNS. */
const BADVERS = 1;

const isAddress = ({ type }: ResourceRecord): boolean => type === TYPE.A || type === TYPE.AAAA;

/** Answers queries from the cluster's zone, or through the forwarder. Only what has to wait costs a promise. */
export class Resolver {
  readonly #zone: Zone;
  readonly #forwarder: Pick<Forwarder, 'lookUp'>;
  /** The packet cache: the zone's UDP replies that never vary, by the query's bytes after its ID. */
  readonly #packets = new Map<string, string>();
  #packetBytes = 0;
  #packetSerial = 0;

  constructor(zone: Zone, forwarder: Pick<Forwarder, 'lookUp'>) {
    this.#zone = zone;
    this.#forwarder = forwarder;
  }

  /** `client` is the sender's address. Returns undefined if the bytes are not a query. */
  resolve(bytes: Buffer, protocol: Protocol, client: string): Buffer | Promise<Buffer> | undefined {
    if (this.#packetSerial !== this.#zone.serial || this.#packetBytes > PACKET_CACHE_BYTES) this.#clearPackets();
    const key = protocol === 'udp' ? bytes.toString('latin1', 2) : undefined;
    const packet = key && this.#packets.get(key);
    if (packet) {
      const reply = Buffer.from(packet, 'latin1');
      reply.writeUInt16BE(bytes.readUInt16BE());
      return reply;
    }

    const query = decode(bytes);
    if (!query || query.flags & FLAG.QR) return undefined;
    const answer = this.#answer(query, client);
    if (answer instanceof Promise) return answer.then((result) => encodeReply(query, result, protocol));
    const reply = encodeReply(query, answer, protocol);
    // Several records are rotated, and what an alias leads to may be outside the zone.
    const { flags, answers } = answer;
    if (key && flags & FLAG.AA && answers.length <= 1 && answers[0]?.type !== TYPE.CNAME) {
      this.#packets.set(key, reply.toString('latin1'));
      this.#packetBytes += key.length + reply.length;
    }
    return reply;
  }

  #clearPackets(): void {
    this.#packets.clear();
    this.#packetBytes = 0;
    this.#packetSerial = this.#zone.serial;
  }

  #answer(query: Message, client: string): Pending {
    const { flags, question, edns } = query;
    if (flags & FLAG.OPCODE) return emptyAnswer(RCODE.NOTIMP);
    if (!question) return emptyAnswer(RCODE.FORMERR);
    if (edns?.version) return emptyAnswer(RCODE.NOERROR);
    if (question.class !== CLASS_IN) return emptyAnswer(RCODE.REFUSED);
    const { type } = question;

    const aliases: ResourceRecord[] = [];
    let { name } = question;
    while (this.#zone.covers(name)) {
      const records = this.#zone.find(name);
      const alias = records?.[0];
      if (alias?.type !== TYPE.CNAME || type === TYPE.CNAME) return this.#authoritative(aliases, records, type);
      if (aliases.push(alias) > MAX_ALIAS_CHAIN) return emptyAnswer(RCODE.SERVFAIL);
      name = alias.data;
    }
    const outside = this.#forwarder.lookUp(name, type, query, client);
    if (aliases.length === 0) return this.#orClusterName(outside, { ...query, question }, client);
    // The alias is an answer even if its target has none.
    const follow = ({ flags: outsideFlags, answers }: Answer): Answer => ({
      ...emptyAnswer(FLAG.AA | (outsideFlags & FLAG.TC)),
      answers: [...aliases, ...answers],
    });
    return whenAnswered(outside, follow);
  }

  /**
   * systemd-resolved adds no search domain to a name with a dot, and so asks for `SERVICE.NAMESPACE` as it is. That becomes
   * an alias of the full name, but only if the outside has no such name, so that no Service can take over a real domain.
   */
  #orClusterName(outside: Pending, query: Message & { question: Question }, client: string): Pending {
    const { question } = query;
    const name = this.#zone.complete(question.name);
    if (!name) return outside;
    return whenAnswered(outside, ({ flags }) => {
      if ((flags & RCODE_MASK) === RCODE.NOERROR) return outside;
      const alias = { name: question.name, type: TYPE.CNAME, ttl: TTL, data: name };
      const target = this.#answer({ ...query, question: { ...question, name } }, client);
      return whenAnswered(target, (answer) => ({ ...answer, answers: [alias, ...answer.answers] }));
    });
  }

  #authoritative(aliases: ResourceRecord[], records: readonly ResourceRecord[] | undefined, type: number): Answer {
    const matching = records?.filter((record) => record.type === type || type === TYPE.ANY) ?? [];
    return {
      flags: FLAG.AA | (records ? RCODE.NOERROR : RCODE.NXDOMAIN),
      answers: aliases.length > 0 ? [...aliases, ...matching] : matching,
      authorities: matching.length > 0 ? [] : this.#select(ORIGIN, (record) => record.type === TYPE.SOA),
      additionals: type === TYPE.SRV ? this.#addressesOfTargets(matching) : [],
    };
  }

  #addressesOfTargets(records: readonly ResourceRecord[]): ResourceRecord[] {
    const targets = new Set(records.map(({ data }) => data.slice(SRV_TARGET_OFFSET)));
    return [...targets].flatMap((target) => this.#select(target, isAddress));
  }

  #select(name: Name, test: (record: ResourceRecord) => boolean): ResourceRecord[] {
    return this.#zone.find(name)?.filter(test) ?? [];
  }
}

function whenAnswered(answer: Pending, convert: (answer: Answer) => Pending): Pending {
  return answer instanceof Promise ? answer.then(convert) : convert(answer);
}

function encodeReply({ id, flags, question, edns }: Message, answer: Answer, protocol: Protocol): Buffer {
  // Only a client that knows the flag may be told that the data is authenticated (RFC 6840).
  const hidden = flags & FLAG.AD || edns?.wantsDnssec ? 0 : FLAG.AD;
  const reply: Message = {
    id,
    flags: FLAG.QR | FLAG.RA | (flags & (FLAG.OPCODE | FLAG.RD | FLAG.CD)) | (answer.flags & ~hidden),
    question,
    answers: rotate(answer.answers),
    authorities: answer.authorities,
    additionals: answer.additionals,
    edns: edns && {
      maxBytes: MAX_UDP_BYTES,
      extendedCode: edns.version > 0 ? BADVERS : 0,
      version: 0,
      wantsDnssec: edns.wantsDnssec,
    },
  };
  const udpBytes = Math.max(DEFAULT_UDP_BYTES, Math.min(edns?.maxBytes ?? 0, MAX_UDP_BYTES));
  return encode(reply, protocol === 'tcp' ? MAX_TCP_BYTES : udpBytes);
}

/** Most clients use the first record, so this spreads the load over the last set of records. Aliases stay before it. */
function rotate(records: readonly ResourceRecord[]): readonly ResourceRecord[] {
  const last = records.at(-1);
  if (records.length < 2 || last?.type === TYPE.CNAME) return records;
  const start = records.findLastIndex(({ type }) => type !== last?.type) + 1;
  const first = start + Math.floor(Math.random() * (records.length - start));
  return records.slice(0, start).concat(records.slice(first), records.slice(start, first));
}
