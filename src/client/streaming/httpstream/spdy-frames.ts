// Encodes and decodes SPDY/3 frames.
import { constants, deflateRawSync, deflateSync, inflateRawSync, inflateSync } from 'node:zlib';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { LIMITS } from './stream.ts';

/** The frame types that Kubernetes uses. `fin` closes the sender's half of the stream. */
export type Frame =
  | { readonly type: 'open'; readonly stream: number; readonly headers: Headers; readonly fin: boolean }
  | { readonly type: 'reply'; readonly stream: number; readonly fin: boolean }
  | { readonly type: 'data'; readonly stream: number; readonly data: Buffer; readonly fin: boolean }
  | { readonly type: 'reset'; readonly stream: number; readonly status: number }
  | { readonly type: 'ping'; readonly id: number };

export const RESET = { refused: 3, cancel: 5 } as const;
export const MAX_DATA_BYTES = 0xff_ffff;

const FRAME_HEADER_BYTES = 8;
const CONTROL_V3 = 0x8003;
const KIND = { open: 1, reply: 2, reset: 3, ping: 6, headers: 8 } as const;
const FIN = 1;
const ID_MASK = 0x7fff_ffff;
const EMPTY: Buffer = Buffer.alloc(0);

/** Encodes the frames of one direction. Send them in the order of encoding, as their headers share a zlib stream. */
export class FrameWriter {
  readonly #headers = new HeaderWriter();

  encode(frame: Frame): [head: Buffer, body: Buffer] {
    const body = this.#body(frame);
    const head = Buffer.allocUnsafe(FRAME_HEADER_BYTES);
    head.writeUInt32BE(frame.type === 'data' ? frame.stream : CONTROL_V3 * 0x1_0000 + KIND[frame.type]);
    head.writeUInt8('fin' in frame && frame.fin ? FIN : 0, 4);
    head.writeUIntBE(body.length, 5, 3);
    return [head, body];
  }

  #body(frame: Frame): Buffer {
    switch (frame.type) {
      case 'open':
        // The six bytes are the associated stream, the priority and a slot, none of which Kubernetes uses.
        return Buffer.concat([uint32(frame.stream), Buffer.alloc(6), this.#headers.encode(frame.headers)]);
      case 'reply':
        return Buffer.concat([uint32(frame.stream), this.#headers.encode(new Map())]);
      case 'data':
        return frame.data;
      case 'reset':
        return Buffer.concat([uint32(frame.stream), uint32(frame.status)]);
      case 'ping':
        return uint32(frame.id);
    }
  }
}

/** Decodes the frames of one direction. A data frame is yielded in pieces as it arrives, and is never buffered. */
export class FrameReader {
  readonly #headers = new HeaderReader();
  #pending = EMPTY;
  #data: { readonly stream: number; readonly fin: boolean; left: number } | undefined;

  /** Throws `invalid` for bytes that aren't SPDY/3. */
  *read(chunk: Buffer): Generator<Frame> {
    this.#pending = this.#pending.length > 0 ? Buffer.concat([this.#pending, chunk]) : chunk;
    for (;;) {
      if (this.#data) {
        const { stream, fin, left } = this.#data;
        const data = this.#take(left);
        if (data.length < left) {
          this.#data.left -= data.length;
          if (data.length > 0) yield { type: 'data', stream, data, fin: false };
          return;
        }
        this.#data = undefined;
        yield { type: 'data', stream, data, fin };
      }
      if (this.#pending.length < FRAME_HEADER_BYTES) return;
      const first = this.#pending.readUInt32BE(0);
      const fin = (this.#pending.readUInt8(4) & FIN) !== 0;
      const length = this.#pending.readUIntBE(5, 3);
      if (first <= ID_MASK) {
        this.#take(FRAME_HEADER_BYTES);
        this.#data = { stream: first, fin, left: length };
        continue;
      }
      if (first >>> 16 !== CONTROL_V3) throw malformed(`its version is ${(first & ID_MASK) >>> 16}, not 3`);
      if (length > LIMITS.controlFrameBytes) throw malformed(`it has over ${LIMITS.controlFrameBytes} bytes`);
      if (this.#pending.length < FRAME_HEADER_BYTES + length) return;
      const frame = this.#control(
        first & 0xffff,
        fin,
        this.#take(FRAME_HEADER_BYTES + length).subarray(FRAME_HEADER_BYTES),
      );
      if (frame) yield frame;
    }
  }

  #take(bytes: number): Buffer {
    const taken = this.#pending.subarray(0, bytes);
    this.#pending = this.#pending.subarray(bytes);
    return taken;
  }

  #control(kind: number, fin: boolean, body: Buffer): Frame | undefined {
    const stream = (): number => body.readUInt32BE(0) & ID_MASK;
    try {
      switch (kind) {
        case KIND.open:
          return { type: 'open', stream: stream(), headers: this.#headers.decode(body.subarray(10)), fin };
        // These frames' headers are unused, but must be decompressed because later header blocks refer back to them.
        case KIND.reply:
          this.#headers.decode(body.subarray(4));
          return { type: 'reply', stream: stream(), fin };
        case KIND.headers:
          this.#headers.decode(body.subarray(4));
          return { type: 'data', stream: stream(), data: EMPTY, fin };
        case KIND.reset:
          return { type: 'reset', stream: stream(), status: body.readUInt32BE(4) };
        case KIND.ping:
          return { type: 'ping', id: body.readUInt32BE(0) };
        // Kubernetes doesn't use SETTINGS or WINDOW_UPDATE, and closes the connection right after a GOAWAY.
        default:
          return undefined;
      }
    } catch (cause) {
      throw malformed(errorMessage(cause), cause);
    }
  }
}

function malformed(reason: string, cause?: unknown): LxpodError {
  return new LxpodError('invalid', `malformed SPDY frame: ${reason}`, { cause });
}

// SPDY compresses all header blocks of one direction as a single zlib stream, with a flush after each block. A flush
// ends on a byte boundary, so the only state is the last 32 KiB of plain text. zlib's synchronous functions are
// therefore enough, and frames stay in order without a queue.

/** Names are in lower case. */
export type Headers = ReadonlyMap<string, string>;

const WINDOW_BYTES = 32 * 1024;
const finishFlush = constants.Z_SYNC_FLUSH;

class HeaderWriter {
  #started = false;

  encode(headers: Headers): Buffer {
    const texts = [...headers].flat().map((text) => Buffer.from(text));
    const block = Buffer.concat([uint32(headers.size), ...texts.flatMap((text) => [uint32(text.length), text])]);
    if (this.#started) return deflateRawSync(block, { finishFlush });
    this.#started = true;
    return deflateSync(block, { dictionary: DICTIONARY, finishFlush });
  }
}

export class HeaderReader {
  #window: Buffer | undefined;

  /** Throws if the block is damaged or too large; no later block can be read then. */
  decode(compressed: Buffer): Headers {
    const dictionary = this.#window ?? DICTIONARY;
    const inflate = this.#window ? inflateRawSync : inflateSync;
    const block = inflate(compressed, { dictionary, finishFlush, maxOutputLength: LIMITS.controlFrameBytes });
    this.#window = Buffer.concat([dictionary, block]).subarray(-WINDOW_BYTES);

    let offset = 4;
    const next = (): string => {
      const start = offset + 4;
      offset = start + block.readUInt32BE(offset);
      if (offset > block.length) throw new RangeError('a header runs past the end of its block');
      return block.toString('utf8', start, offset);
    };
    const headers = new Map<string, string>();
    for (let left = block.readUInt32BE(0); left > 0; left--) headers.set(next().toLowerCase(), next());
    return headers;
  }
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

// The zlib dictionary that SPDY/3 prescribes for header blocks: words with a 32-bit length, then plain text.
const WORDS = `options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,
age,allow,authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,
content-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,if-modified-since,
if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,proxy-authenticate,
proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,user-agent,vary,via,warning,
www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,keep-alive,origin`.split(/,\n?/);

const TEXT = [
  '100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505',
  '203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized',
  '403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable',
  'Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT',
  'chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,text/javascript,',
  'publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.',
];

export const DICTIONARY: Buffer = Buffer.from(
  [...WORDS.map((word) => `\0\0\0${String.fromCharCode(word.length)}${word}`), ...TEXT].join(''),
);
