import { LxpodError } from '../../../base/errors.ts';
import { BLOCK, checksumOf, type Entry, paddingOf, TYPE } from './tar-entry.ts';

const MAX_EXTENSION_BYTES = 1 << 20;
const MAX_ID = 2 ** 32 - 2;
const ZEROS = Buffer.alloc(BLOCK);

/** Takes exact amounts from a stream of chunks. */
class Bytes {
  readonly #chunks: AsyncIterator<Buffer>;
  #rest: Buffer = Buffer.alloc(0);

  constructor(chunks: AsyncIterable<Buffer>) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  /** Up to `most` bytes; none only at the end of the stream. */
  async some(most: number): Promise<Buffer> {
    while (this.#rest.length === 0) {
      const next = await this.#chunks.next();
      if (next.done) break;
      this.#rest = next.value;
    }
    const piece = this.#rest.subarray(0, most);
    this.#rest = this.#rest.subarray(piece.length);
    return piece;
  }

  /** Fewer than `count` bytes only at the end of the stream. */
  async take(count: number): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for (let left = count; left > 0;) {
      const piece = await this.some(left);
      if (piece.length === count) return piece;
      if (piece.length === 0) break;
      pieces.push(piece);
      left -= piece.length;
    }
    return Buffer.concat(pieces);
  }
}

/** Reads a ustar, pax or GNU archive as its entries, each followed by its content. It always drains the stream. */
export async function* readTar(chunks: AsyncIterable<Buffer>): AsyncGenerator<Entry | Buffer> {
  const bytes = new Bytes(chunks);
  let records: Record<string, string> = {};
  for (;;) {
    const header = await bytes.take(BLOCK);
    // Some builders leave out the closing blocks, and some the last padding too.
    if (header.equals(ZEROS.subarray(0, header.length))) break;
    if (header.length < BLOCK) throw damaged('it ends inside a header');
    if (numberAt(header, 148, 8) !== checksumOf(header)) throw damaged('a header has the wrong checksum');

    const flag = String.fromCharCode(header[156] ?? 0);
    if ('xgLK'.includes(flag)) {
      const size = numberAt(header, 124, 12);
      if (size < 0 || size > MAX_EXTENSION_BYTES) throw damaged('an extended header is over 1 MiB');
      const body = (await bytes.take(size + paddingOf(size))).subarray(0, size);
      if (flag === 'x') records = { ...records, ...parseRecords(body.toString('latin1')) };
      else if (flag !== 'g') records[flag === 'L' ? 'path' : 'linkpath'] = textAt(body, 0, size);
      continue;
    }

    const entry = decodeHeader(header, flag, records);
    records = {};
    yield entry;
    for (let left = entry.size; left > 0;) {
      const piece = await bytes.some(left);
      if (piece.length === 0) throw damaged('it ends inside a file');
      left -= piece.length;
      yield piece;
    }
    if (entry.size % BLOCK) await bytes.take(paddingOf(entry.size));
  }
  while ((await bytes.some(Infinity)).length > 0);
}

function decodeHeader(header: Buffer, flag: string, records: Record<string, string>): Entry {
  const prefix = textAt(header, 257, 6) === 'ustar' ? textAt(header, 345, 155) : '';
  const path = records['GNU.sparse.name'] || records.path || `${prefix && `${prefix}/`}${textAt(header, 0, 100)}`;
  const link = records.linkpath || textAt(header, 157, 100);
  if (`${path}${link}`.includes('\0')) throw damaged('a name holds a NUL byte');

  const isFile = '0\u00007'.includes(flag);
  const type = isFile ? (path.endsWith('/') ? TYPE.directory : TYPE.file) : flag;
  const isDevice = type === TYPE.char || type === TYPE.block;
  const whole = (key: string, at: number, width: number, most: number): number => {
    const value = records[key] ? Number(records[key]) : numberAt(header, at, width);
    if (Number.isInteger(value) && value >= 0 && value <= most) return value;
    throw damaged(`a header's ${key} is out of range`);
  };
  const mtime = records.mtime ? Number(records.mtime) : numberAt(header, 136, 12);
  return {
    type,
    path,
    link,
    records,
    size: type === TYPE.file ? whole('size', 124, 12, Number.MAX_SAFE_INTEGER) : 0,
    mode: numberAt(header, 100, 8) & 0o7777,
    uid: whole('uid', 108, 8, MAX_ID),
    gid: whole('gid', 116, 8, MAX_ID),
    mtime: mtime >= 1 && mtime < 2 ** 33 ? mtime : 0,
    major: isDevice ? whole('devmajor', 329, 8, 2 ** 12 - 1) : 0,
    minor: isDevice ? whole('devminor', 337, 8, 2 ** 20 - 1) : 0,
  };
}

function parseRecords(text: string): Record<string, string> {
  const pairs: [string, string][] = [];
  for (let at = 0; at < text.length;) {
    const space = text.indexOf(' ', at);
    const equals = text.indexOf('=', space);
    const end = at + Number(text.slice(at, space));
    if (!(space > at && equals > space && end > equals && text[end - 1] === '\n')) {
      throw damaged('an extended header is malformed');
    }
    pairs.push([text.slice(space + 1, equals), text.slice(equals + 1, end - 1)]);
    at = end;
  }
  return Object.fromEntries(pairs);
}

function textAt(bytes: Buffer, at: number, width: number): string {
  const field = bytes.subarray(at, at + width);
  const end = field.indexOf(0);
  return field.toString('latin1', 0, end < 0 ? width : end);
}

/** Octal digits, or big-endian two's complement when the first bit is set. */
function numberAt(header: Buffer, at: number, width: number): number {
  if ((header[at] ?? 0) & 0x80)
    return Number(BigInt.asIntN(width * 8 - 1, BigInt(`0x${header.toString('hex', at, at + width)}`)));
  const digits = textAt(header, at, width).trim();
  if (!/^[0-7]*$/.test(digits)) throw damaged('a header is malformed');
  return digits ? Number.parseInt(digits, 8) : 0;
}

function damaged(why: string): LxpodError {
  return new LxpodError('invalid', `its tar archive is damaged: ${why}`);
}
