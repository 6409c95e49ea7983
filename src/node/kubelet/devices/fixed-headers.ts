// Many plugins are built on a gRPC library for Go that sends the socket's path as the HTTP/2 header `:authority`. Node.js
// resets such a request, as a host name has no slashes, and has no setting to allow it.
import { Transform } from 'node:stream';

const PREFACE_BYTES = 24;
const FRAME_HEADER_BYTES = 9;
const MAX_FRAME_BYTES = 16_384;
const TYPE = { headers: 1, continuation: 9 };
const FLAG = { endStream: 1, endHeaders: 4 };

/**
 * Filters what a client sends on an HTTP/2 connection, so that every request has these headers in place of its own.
 * Names and values must be ASCII, and shorter than 127 characters.
 */
export function withFixedHeaders(headers: Readonly<Record<string, string>>): Transform {
  // In HPACK, a zero starts a field whose name and value follow as they are, each after its length.
  const literal = (text: string): number[] => [text.length, ...Buffer.from(text)];
  const block = Buffer.from(
    Object.entries(headers).flatMap(([name, value]) => [0, ...literal(name), ...literal(value)]),
  );
  const rewrite = (frame: Buffer): Buffer => {
    const header = Buffer.from(frame.subarray(0, FRAME_HEADER_BYTES));
    header.writeUIntBE(block.length, 0, 3);
    header.writeUInt8((header.readUInt8(4) & FLAG.endStream) | FLAG.endHeaders, 4);
    return Buffer.concat([header, block]);
  };
  let pending = Buffer.alloc(0);
  let isPastPreface = false;
  return new Transform({
    transform(chunk: Buffer, _, done) {
      pending = Buffer.concat([pending, chunk]);
      while (pending.length >= FRAME_HEADER_BYTES) {
        const size = isPastPreface ? FRAME_HEADER_BYTES + pending.readUIntBE(0, 3) : PREFACE_BYTES;
        if (size > FRAME_HEADER_BYTES + MAX_FRAME_BYTES) return done(new Error('an HTTP/2 frame is too large'));
        if (size > pending.length) break;
        const frame = pending.subarray(0, size);
        const type = isPastPreface ? frame[3] : undefined;
        if (type !== TYPE.continuation) this.push(type === TYPE.headers ? rewrite(frame) : frame);
        pending = pending.subarray(size);
        isPastPreface = true;
      }
      done();
    },
  });
}
