// The DNS wire format of RFC 1035, with name compression and EDNS. Names and record data are strings of one character
// for each byte, so they hold any bytes, and work as keys and in JSON.

/** A name in uncompressed wire format, such as `\x03web\x05local\x00`. */
export type Name = string;

/** A record of the class IN. */
export interface ResourceRecord {
  readonly name: Name;
  readonly type: number;
  readonly ttl: number;
  /** In wire format, with its names uncompressed. */
  readonly data: string;
}

export interface Question {
  /** In lower case. */
  readonly name: Name;
  /** The name as it was sent. A reply repeats it, as some clients check its case. */
  readonly spelling: Name;
  readonly type: number;
  readonly class: number;
}

export interface Edns {
  /** The largest UDP message that the sender accepts. */
  readonly maxBytes: number;
  /** The upper eight bits of the response code. */
  readonly extendedCode: number;
  readonly version: number;
  readonly wantsDnssec: boolean;
}

/** The part of a message that doesn't depend on who asked. */
export interface Answer {
  /** The header's second word, which includes the opcode and the response code. */
  readonly flags: number;
  readonly answers: readonly ResourceRecord[];
  readonly authorities: readonly ResourceRecord[];
  readonly additionals: readonly ResourceRecord[];
}

export interface Message extends Answer {
  readonly id: number;
  /** Undefined unless the message has exactly one. */
  readonly question: Question | undefined;
  readonly edns: Edns | undefined;
}

export const TYPE = { A: 1, NS: 2, CNAME: 5, SOA: 6, PTR: 12, TXT: 16, AAAA: 28, SRV: 33, OPT: 41, ANY: 255 } as const;
export const CLASS_IN = 1;
export const FLAG = {
  QR: 0x8000,
  OPCODE: 0x7800,
  AA: 0x400,
  TC: 0x200,
  RD: 0x100,
  RA: 0x80,
  AD: 0x20,
  CD: 0x10,
} as const;
export const RCODE = { NOERROR: 0, FORMERR: 1, SERVFAIL: 2, NXDOMAIN: 3, NOTIMP: 4, REFUSED: 5 } as const;
export const RCODE_MASK = 0xf;
/** The size of a UDP message that no usual path fragments. */
export const MAX_UDP_BYTES = 1232;
export const MAX_TCP_BYTES = 0xffff;
/** An SRV record's target follows its priority, weight and port. */
export const SRV_TARGET_OFFSET = 6;

const HEADER_BYTES = 12;
const OPT_BYTES = 11;
const MAX_LABEL_BYTES = 63;
const MAX_NAME_BYTES = 255;
const MAX_POINTERS = 127;
const POINTER = 0xc000;
const MAX_POINTER_TARGET = 0x3fff;
const DNSSEC_OK = 0x8000;
const ROOT: Name = '\0';

/**
 * By type, where a record's data has names that may arrive compressed (RFC 3597, section 4): `count` of them, from
 * `offset` on. Only the types of RFC 1035 may be sent compressed.
 */
const NAMES_IN_DATA: Readonly<Record<number, { offset: number; count: number; compress?: true }>> = {
  [TYPE.NS]: { offset: 0, count: 1, compress: true },
  [TYPE.CNAME]: { offset: 0, count: 1, compress: true },
  [TYPE.SOA]: { offset: 0, count: 2, compress: true },
  7: { offset: 0, count: 1, compress: true }, // MB
  8: { offset: 0, count: 1, compress: true }, // MG
  9: { offset: 0, count: 1, compress: true }, // MR
  [TYPE.PTR]: { offset: 0, count: 1, compress: true },
  14: { offset: 0, count: 2, compress: true }, // MINFO
  15: { offset: 2, count: 1, compress: true }, // MX
  17: { offset: 0, count: 2 }, // RP
  18: { offset: 2, count: 1 }, // AFSDB
  [TYPE.SRV]: { offset: SRV_TARGET_OFFSET, count: 1 },
  39: { offset: 0, count: 1 }, // DNAME
};

/** Converts a dotted name. Returns undefined if DNS can't carry it. */
export function toName(text: string): Name | undefined {
  const labels = text.replace(/\.$/, '').split('.');
  const name = labels.map((label) => String.fromCharCode(label.length) + label).join('') + ROOT;
  const fits = labels.every(({ length }) => length > 0 && length <= MAX_LABEL_BYTES) && name.length <= MAX_NAME_BYTES;
  return fits ? name : undefined;
}

export const firstLabel = (name: Name): string => name.slice(1, name.charCodeAt(0) + 1);
/** The root's parent is the empty string. */
export const parentOf = (name: Name): Name => name.slice(name.charCodeAt(0) + 1);

export function emptyAnswer(flags: number): Answer {
  return { flags, answers: [], authorities: [], additionals: [] };
}

/** Returns undefined if the bytes are malformed. Leaves out the records of other classes than IN. */
export function decode(bytes: Buffer): Message | undefined {
  try {
    return new Decoder(bytes).message();
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/**
 * Encodes and compresses a message. If it exceeds `maxBytes`, its additional records are left out. If that is not
 * enough, it is marked as truncated, and still carries the answers that fit, as some C libraries never retry over TCP.
 */
export function encode(message: Message, maxBytes: number): Buffer {
  return new Encoder().message(message, maxBytes);
}

class Decoder {
  readonly #bytes: Buffer;
  #at = 0;
  #edns: Edns | undefined;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  message(): Message {
    const bytes = this.#bytes;
    const id = this.#uint16();
    const flags = this.#uint16();
    const questionCount = this.#uint16();
    this.#at = HEADER_BYTES;
    let question: Question | undefined;
    for (let index = 0; index < questionCount; index++) question = this.#question();
    const answers = this.#section(bytes.readUInt16BE(6));
    const authorities = this.#section(bytes.readUInt16BE(8));
    const additionals = this.#section(bytes.readUInt16BE(10));
    if (questionCount > 1) question = undefined;
    return { id, flags, question, answers, authorities, additionals, edns: this.#edns };
  }

  #question(): Question {
    const spelling = this.#name();
    // DNS ignores the case of ASCII letters only.
    const name = spelling.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
    return { name, spelling, type: this.#uint16(), class: this.#uint16() };
  }

  #section(count: number): ResourceRecord[] {
    const records: ResourceRecord[] = [];
    for (let index = 0; index < count; index++) {
      const name = this.#name();
      const type = this.#uint16();
      const recordClass = this.#uint16();
      const ttl = this.#uint16() * 0x1_0000 + this.#uint16();
      const data = this.#data(type, this.#uint16());
      // The pseudo-record of EDNS puts its fields where others have the class and the TTL.
      if (type === TYPE.OPT) {
        const wantsDnssec = (ttl & DNSSEC_OK) !== 0;
        this.#edns = { maxBytes: recordClass, extendedCode: ttl >>> 24, version: (ttl >>> 16) & 0xff, wantsDnssec };
      } else if (recordClass === CLASS_IN) records.push({ name, type, ttl, data });
    }
    return records;
  }

  #data(type: number, length: number): string {
    const end = this.#at + length;
    const { offset = 0, count = 0 } = NAMES_IN_DATA[type] ?? {};
    let data = this.#text(offset);
    for (let index = 0; index < count; index++) data += this.#name();
    return data + this.#text(end - this.#at);
  }

  #name(): Name {
    const bytes = this.#bytes;
    let name = '';
    let start = this.#at;
    for (let pointers = 0; pointers <= MAX_POINTERS; pointers++) {
      let at = start;
      let length = bytes.readUInt8(at);
      while (length > 0 && length <= MAX_LABEL_BYTES) length = bytes.readUInt8((at += length + 1));
      if (pointers === 0) this.#at = at + (length === 0 ? 1 : 2);
      name += bytes.toString('latin1', start, length === 0 ? at + 1 : at);
      if (name.length > MAX_NAME_BYTES) break;
      if (length === 0) return name;
      start = bytes.readUInt16BE(at) - POINTER;
    }
    throw new RangeError('a name is too long, or loops');
  }

  #text(length: number): string {
    if (length < 0 || this.#at + length > this.#bytes.length) throw new RangeError("a record's length is wrong");
    return length === 0 ? '' : this.#bytes.toString('latin1', this.#at, (this.#at += length));
  }

  #uint16(): number {
    return this.#bytes.readUInt16BE((this.#at += 2) - 2);
  }
}

/** Every message is built here, and then copied. A typed array ignores writes past its end. */
const scratch = Buffer.alloc(MAX_TCP_BYTES);

class Encoder {
  /** Where each name that has been written starts, and each of its suffixes. */
  readonly #offsets = new Map<Name, number>();
  #at = HEADER_BYTES;

  message({ id, flags, question, answers, authorities, additionals, edns }: Message, maxBytes: number): Buffer {
    if (question) {
      this.#remember(question.name, question.name.length - 1);
      this.#text(question.spelling);
      this.#uint16(question.type);
      this.#uint16(question.class);
    }
    const limit = maxBytes - (edns ? OPT_BYTES : 0);
    const answerCount = this.#section(answers, limit);
    const authorityCount = answerCount < answers.length ? 0 : this.#section(authorities, limit);
    const isTruncated = answerCount + authorityCount < answers.length + authorities.length;
    const essentialEnd = this.#at;
    const hasAdditionals = !isTruncated && this.#section(additionals, limit) === additionals.length;
    if (!hasAdditionals) this.#at = essentialEnd;
    if (edns) this.#opt(edns);

    const bytes = Buffer.allocUnsafe(this.#at);
    this.#at = 0;
    this.#uint16(id);
    this.#uint16(isTruncated ? flags | FLAG.TC : flags);
    this.#uint16(question ? 1 : 0);
    this.#uint16(answerCount);
    this.#uint16(authorityCount);
    this.#uint16((hasAdditionals ? additionals.length : 0) + (edns ? 1 : 0));
    scratch.copy(bytes, 0, 0, bytes.length);
    return bytes;
  }

  /** Writes the records that end within `limit`, and returns how many they are. */
  #section(records: readonly ResourceRecord[], limit: number): number {
    let count = 0;
    for (const record of records) {
      const start = this.#at;
      this.#record(record);
      if (this.#at > limit) {
        this.#at = start;
        break;
      }
      count++;
    }
    return count;
  }

  #record({ name, type, ttl, data }: ResourceRecord): void {
    this.#name(name, true);
    this.#uint16(type);
    this.#uint16(CLASS_IN);
    this.#uint16(ttl >>> 16);
    this.#uint16(ttl);
    const start = (this.#at += 2);
    const names = NAMES_IN_DATA[type];
    let done = 0;
    if (names) {
      this.#text(data.slice(0, (done = names.offset)));
      for (let index = 0; index < names.count; index++) {
        const nameStart = done;
        while (data.charCodeAt(done) > 0) done += data.charCodeAt(done) + 1;
        this.#name(data.slice(nameStart, ++done), names.compress === true);
      }
    }
    this.#text(data.slice(done));
    scratch[start - 2] = (this.#at - start) >>> 8;
    scratch[start - 1] = this.#at - start;
  }

  #opt({ maxBytes, extendedCode, version, wantsDnssec }: Edns): void {
    this.#text(ROOT);
    this.#uint16(TYPE.OPT);
    this.#uint16(maxBytes);
    this.#uint16((extendedCode << 8) | version);
    this.#uint16(wantsDnssec ? DNSSEC_OK : 0);
    this.#uint16(0);
  }

  /** With `compress`, the longest suffix that the message already has becomes a pointer. */
  #name(name: Name, compress: boolean): void {
    let end = 0;
    let target: number | undefined;
    for (; end < name.length - 1; end += name.charCodeAt(end) + 1) {
      target = compress ? this.#offsets.get(name.slice(end)) : undefined;
      if (target !== undefined) break;
    }
    this.#remember(name, end);
    if (target === undefined) return this.#text(name);
    this.#text(name.slice(0, end));
    this.#uint16(POINTER | target);
  }

  /** Notes where the suffixes that start before `end` will be, for a name that is about to be written. */
  #remember(name: Name, end: number): void {
    for (let at = 0; at < end && this.#at + at <= MAX_POINTER_TARGET; at += name.charCodeAt(at) + 1)
      this.#offsets.set(name.slice(at), this.#at + at);
  }

  #text(text: string): void {
    for (let index = 0; index < text.length; index++) scratch[this.#at++] = text.charCodeAt(index);
  }

  #uint16(value: number): void {
    scratch[this.#at++] = value >>> 8;
    scratch[this.#at++] = value;
  }
}
