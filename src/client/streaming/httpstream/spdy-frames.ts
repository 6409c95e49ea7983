// Encodes and decodes SPDY/3 frames.
import { LxpodError, errorMessage } from '../../../base/errors.ts';
import { HeaderReader, type Headers, HeaderWriter, uint32 } from './spdy-headers.ts';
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
