import { randomInt } from 'node:crypto';
import dns, { type Answer, type DecodedPacket, type Packet, type Question } from 'dns-packet';
import { AUTHORITY, type Zone } from './zone.ts';

export type Protocol = 'udp' | 'tcp';

export interface Sources {
  readonly zone: () => Zone;
  /** Sends a query to the host's resolvers. Returns undefined if none answers. */
  readonly forward: (query: Buffer, protocol: Protocol) => Promise<Buffer | undefined>;
}

const RCODE = { ok: 0, malformed: 1, failure: 2, noSuchName: 3, notImplemented: 4 } as const;
const DEFAULT_UDP_BYTES = 512;
const MAX_UDP_BYTES = 1232;
const MAX_ALIAS_CHAIN = 8;

type Result = { readonly code: number; readonly answers: Answer[]; readonly additionals?: Answer[] };

/** Answers a query from the cluster's zone, or forwards it. Returns undefined if the bytes are not a query. */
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
  const complete = reply(query, result);
  const offered = query.additionals?.find((each) => each.type === 'OPT')?.udpPayloadSize ?? 0;
  const maxBytes = protocol === 'tcp' ? 0xffff : Math.max(DEFAULT_UDP_BYTES, Math.min(offered, MAX_UDP_BYTES));
  if (complete.length <= maxBytes) return complete;
  // Some C libraries never retry over TCP, so a truncated reply still carries as many answers as fit.
  const answers = [...result.answers];
  const shortReply = (flags = 0): Buffer => reply(query, { code: result.code, answers }, flags);
  if (shortReply().length <= maxBytes) return shortReply();
  answers.length = Math.min(answers.length, Math.ceil(maxBytes / 16));
  while (answers.length > 1 && shortReply().length > maxBytes) answers.length = Math.floor(answers.length * 0.9);
  return shortReply(dns.TRUNCATED_RESPONSE);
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
  // Answer with the client's own spelling of the name, as some clients check its case.
  const records = zone.find(question.name.toLowerCase())?.map((record) => ({ ...record, name: question.name }));
  if (!records) return { code: RCODE.noSuchName, answers: [] };
  const [alias] = records;
  if (alias?.type === 'CNAME' && question.type !== 'CNAME') {
    const { code, answers } = await lookUp({ ...question, name: alias.data }, sources, depth + 1);
    return { code, answers: [alias, ...answers] };
  }
  const matching = records.filter(({ type }) => type === question.type);
  // Most clients use the first record, so rotate the records to spread the load.
  const offset = randomInt(matching.length + 1);
  const answers = [...matching.slice(offset), ...matching.slice(0, offset)];
  const targets = new Set(answers.flatMap((record) => (record.type === 'SRV' ? [record.data.target] : [])));
  const additionals = [...targets].flatMap((target) => zone.find(target)?.filter(({ type }) => type === 'A') ?? []);
  return { code: RCODE.ok, answers, additionals };
}

function reply({ id, flags = 0, questions }: Packet, { code, answers, additionals }: Result, extraFlags = 0): Buffer {
  const isAuthoritative = code === RCODE.ok || code === RCODE.noSuchName;
  const recursion = dns.RECURSION_AVAILABLE | (flags & dns.RECURSION_DESIRED);
  const replyFlags = code | extraFlags | recursion | (isAuthoritative ? dns.AUTHORITATIVE_ANSWER : 0);
  const authorities = isAuthoritative && answers.length === 0 ? [AUTHORITY] : [];
  return dns.encode({ type: 'response', id, flags: replyFlags, questions, answers, authorities, additionals });
}

function decode(bytes: Buffer): DecodedPacket | undefined {
  try {
    return dns.decode(bytes);
  } catch {
    return undefined;
  }
}
