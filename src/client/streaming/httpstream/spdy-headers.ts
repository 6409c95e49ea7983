// SPDY compresses all header blocks of one direction as a single zlib stream, with a flush after each block. A flush
// ends on a byte boundary, so the only state is the last 32 KiB of plain text. zlib's synchronous functions are
// therefore enough, and frames stay in order without a queue.
import { constants, deflateRawSync, deflateSync, inflateRawSync, inflateSync } from 'node:zlib';

import { LIMITS } from './stream.ts';

/** Names are in lower case. */
export type Headers = ReadonlyMap<string, string>;

const WINDOW_BYTES = 32 * 1024;
const finishFlush = constants.Z_SYNC_FLUSH;

export class HeaderWriter {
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
