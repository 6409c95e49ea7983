// SPDY compresses all of a direction's header blocks as one zlib stream, flushed after each block. A flush ends on a
// byte boundary, so the last 32 KiB of plain text is all the state there is, and zlib's synchronous calls suffice.
// That keeps frames in order without a queue.
import { constants, deflateRawSync, deflateSync, inflateRawSync, inflateSync } from 'node:zlib';
import { LIMITS } from '../limits.ts';
import { DICTIONARY } from './dictionary.ts';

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
