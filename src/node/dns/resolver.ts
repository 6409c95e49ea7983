import { randomInt } from 'node:crypto';
import dns, { type Answer, type DecodedPacket, type Packet, type Question } from 'dns-packet';
import { AUTHORITY, type Zone } from './zone.ts';

export type Protocol = 'udp' | 'tcp';

export interface Sources {
  readonly zone: () => Zone;
  /** Asks the host's resolvers, and returns nothing if none answers. */
  readonly forward: (query: Buffer, protocol: Protocol) => Promise<Buffer | undefined>;
}

const RCODE = { ok: 0, malformed: 1, failure: 2, noSuchName: 3, notImplemented: 4 } as const;
const PLAIN_UDP_BYTES = 512;
const LARGEST_UDP_BYTES = 1232;
const MAX_ALIAS_CHAIN = 8;

type Result = { readonly code: number; readonly answers: Answer[]; readonly additionals?: Answer[] };

/** The reply to a query, or nothing for bytes that aren't one. */
export async function resolve(bytes: Buffer, protocol: Protocol, sources: Sources): Promise<Buffer | undefined> {
  const query = decode(bytes);
  if (query?.type !== 'query') return undefined;
  const [question, second] = query.questions ?? [];
  const opcode = ((query.flags ?? 0) >> 11) & 15;
  if (!question || second || opcode)
    return reply({ id: query.id }, { code: opcode ? RCODE.notImplemented : RCODE.malformed, answers: [] });

  if (!sources.zone().covers(question.name.toLowerCase())) {
    return (await sources.forward(bytes, protocol)) ?? reply(query, { code: RCODE.failure, answers: [] });
  }
  const result = await lookUp(question, sources, 0);
  const whole = reply(query, result);
  const offered = query.additionals?.find((each) => each.type === 'OPT')?.udpPayloadSize ?? 0;
  const maxBytes = protocol === 'tcp' ? 0xffff : Math.max(PLAIN_UDP_BYTES, Math.min(offered, LARGEST_UDP_BYTES));
  if (whole.length <= maxBytes) return whole;
  // Some C libraries never ask again over TCP, so they get as many as fit.
  const answers = [...result.answers];
  const lean = (flags = 0): Buffer => reply(query, { code: result.code, answers }, flags);
  if (lean().length <= maxBytes) return lean();
  answers.length = Math.min(answers.length, Math.ceil(maxBytes / 16));
  while (answers.length > 1 && lean().length > maxBytes) answers.length = Math.floor(answers.length * 0.9);
  return lean(dns.TRUNCATED_RESPONSE);
}

async function lookUp(question: Question, sources: Sources, depth: number): Promise<Result> {
  const zone = sources.zone();
  if (depth > MAX_ALIAS_CHAIN) return { code: RCODE.failure, answers: [] };
  if (!zone.covers(question.name.toLowerCase())) {
    const bytes = await sources.forward(
      dns.encode({ type: 'query', id: randomInt(0x1_0000), flags: dns.RECURSION_DESIRED, questions: [question] }),
      'udp',
    );
    return { code: RCODE.ok, answers: (bytes && decode(bytes)?.answers) ?? [] };
  }
  // The client's own spelling comes back, as some check its case.
  const entries = zone.find(question.name.toLowerCase())?.map((entry) => ({ ...entry, name: question.name }));
  if (!entries) return { code: RCODE.noSuchName, answers: [] };
  const [alias] = entries;
  if (alias?.type === 'CNAME' && question.type !== 'CNAME') {
    const { code, answers } = await lookUp({ ...question, name: alias.data }, sources, depth + 1);
    return { code, answers: [alias, ...answers] };
  }
  const matching = entries.filter(({ type }) => type === question.type);
  // Most clients take the first, so each gets another.
  const offset = randomInt(matching.length + 1);
  const answers = [...matching.slice(offset), ...matching.slice(0, offset)];
  const targets = new Set(answers.flatMap((entry) => (entry.type === 'SRV' ? [entry.data.target] : [])));
  const additionals = [...targets].flatMap((target) => zone.find(target)?.filter(({ type }) => type === 'A') ?? []);
  return { code: RCODE.ok, answers, additionals };
}

function reply({ id, flags = 0, questions }: Packet, { code, answers, additionals }: Result, more = 0): Buffer {
  const known = code === RCODE.ok || code === RCODE.noSuchName;
  const all =
    code | more | dns.RECURSION_AVAILABLE | (flags & dns.RECURSION_DESIRED) | (known ? dns.AUTHORITATIVE_ANSWER : 0);
  const authorities = known && answers.length === 0 ? [AUTHORITY] : [];
  return dns.encode({ type: 'response', id, flags: all, questions, answers, authorities, additionals });
}

function decode(bytes: Buffer): DecodedPacket | undefined {
  try {
    return dns.decode(bytes);
  } catch {
    return undefined;
  }
}
