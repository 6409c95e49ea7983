import type { Duplex } from 'node:stream';
import { LxpodError } from '../../../base/errors.ts';
import { type Frame, FrameReader, FrameWriter, type Headers, MAX_DATA_BYTES, RESET } from './spdy-frames.ts';
import { Backpressure, LIMITS, Stream } from './stream.ts';

type OnStream = (stream: Stream, headers: Headers) => void;

/** If the peer leaves more control frames than this unread, the connection is paused so that it can't request more. */
const MAX_UNSENT_CONTROL_FRAMES = 1024;

/** A SPDY/3.1 connection as Kubernetes uses it: the client opens every stream, and there is no flow control. */
export class SpdyConnection {
  /** Resolves when the socket has closed. The value is the peer's protocol error, if that was the cause. */
  readonly closed: Promise<LxpodError | undefined>;
  readonly #socket: Duplex;
  readonly #onStream: OnStream | undefined;
  readonly #writer = new FrameWriter();
  readonly #streams = new Map<number, Stream>();
  readonly #awaitingReply = new Map<number, () => void>();
  readonly #backpressure: Backpressure;
  /** A client numbers its streams and pings with odd numbers, a server with even ones. */
  readonly #parity: number;
  #lastStream = -1;
  #unsentControlFrames = 0;

  /** Pass `onStream` for the server side, and omit it for the client side. */
  constructor(socket: Duplex, onStream?: OnStream) {
    this.#socket = socket;
    this.#onStream = onStream;
    this.#parity = onStream ? 0 : 1;
    this.#backpressure = new Backpressure(socket, () => this.#sendControl({ type: 'ping', id: 2 + this.#parity }));
    const reader = new FrameReader();
    let protocolError: LxpodError | undefined;
    socket.on('data', (chunk: Buffer) => {
      try {
        for (const frame of reader.read(chunk)) this.#receive(frame);
      } catch (error) {
        if (!(error instanceof LxpodError)) throw error;
        protocolError = error;
        socket.destroy();
      }
    });
    // A peer that disconnects abruptly is normal, and `closed` reports it.
    socket.on('error', () => {}).on('end', () => socket.destroy());
    this.closed = new Promise((resolve) => {
      socket.on('close', () => {
        for (const stream of this.#streams.values()) stream.disconnect();
        resolve(protocolError);
      });
    });
  }

  /** Opens a stream as the client. It waits for the reply, as Go's server drops data that arrives before that. */
  async open(headers: Record<string, string>): Promise<Stream> {
    const id = (this.#lastStream += 2);
    const stream = this.#add(id);
    if (this.#socket.destroyed) stream.destroy();
    await new Promise<void>((resolve) => {
      this.#awaitingReply.set(id, resolve);
      stream.once('close', resolve);
      this.#send({ type: 'open', stream: id, headers: new Map(Object.entries(headers)), fin: false });
    });
    this.#awaitingReply.delete(id);
    if (stream.destroyed) throw new LxpodError('unavailable', 'the server did not take a new stream');
    return stream;
  }

  /** Lets the client close first. Otherwise a proxy might drop output that the client hasn't read yet. */
  linger(): void {
    const timer = setTimeout(() => this.destroy(), LIMITS.lingerMs).unref();
    void this.closed.then(() => clearTimeout(timer));
  }

  destroy(): void {
    this.#socket.destroy();
  }

  #receive(frame: Frame): void {
    if (frame.type === 'ping') {
      if (frame.id % 2 !== this.#parity) this.#sendControl(frame);
      return;
    }
    if (frame.type === 'open') this.#accept(frame.stream, frame.headers);
    const stream = this.#streams.get(frame.stream);
    if (!stream) return;
    if (frame.type === 'reset') {
      this.#streams.delete(frame.stream);
      stream.disconnect();
      return;
    }
    if (frame.type === 'reply') this.#awaitingReply.get(frame.stream)?.();
    if (frame.type === 'data') stream.receive(frame.data);
    if (frame.fin) stream.receiveEnd();
  }

  #accept(id: number, headers: Headers): void {
    if (!this.#onStream || id % 2 === 0 || id <= this.#lastStream) {
      throw new LxpodError('invalid', `malformed SPDY frame: the peer may not open stream ${id}`);
    }
    this.#lastStream = id;
    if (this.#streams.size >= LIMITS.streams) {
      this.#sendControl({ type: 'reset', stream: id, status: RESET.refused });
      return;
    }
    this.#sendControl({ type: 'reply', stream: id, fin: false });
    this.#onStream(this.#add(id), headers);
  }

  #add(id: number): Stream {
    const send = (data: Buffer, done: () => void): void => {
      const rest = data.subarray(MAX_DATA_BYTES);
      const frame = { type: 'data', stream: id, data: data.subarray(0, MAX_DATA_BYTES), fin: false } as const;
      this.#send(frame, rest.length > 0 ? () => send(rest, done) : done);
    };
    const stream = new Stream({
      backpressure: this.#backpressure,
      send,
      end: (done) => this.#send({ type: 'data', stream: id, data: Buffer.alloc(0), fin: true }, done),
      close: (early) => {
        if (this.#streams.delete(id) && early) this.#sendControl({ type: 'reset', stream: id, status: RESET.cancel });
      },
    });
    this.#streams.set(id, stream);
    return stream;
  }

  #sendControl(frame: Frame): void {
    if (++this.#unsentControlFrames > MAX_UNSENT_CONTROL_FRAMES) this.#backpressure.hold(this);
    this.#send(frame, () => {
      if (--this.#unsentControlFrames === 0) this.#backpressure.release(this);
    });
  }

  #send(frame: Frame, done?: () => void): void {
    const [head, body] = this.#writer.encode(frame);
    this.#socket.cork();
    this.#socket.write(head);
    this.#socket.write(body, done);
    this.#socket.uncork();
  }
}
