import type { WebSocket } from 'ws';
import { Backpressure, Stream } from './stream.ts';

/** In version 5, a message of this byte and a channel's number ends that channel. */
const END_OF_CHANNEL = 255;
const ZERO = '0'.charCodeAt(0);

/** Streams in a WebSocket, like apimachinery's wsstream. Each message starts with its channel's number. */
export class WebSocketChannels {
  readonly closed: Promise<void>;
  readonly #socket: WebSocket;
  readonly #streams = new Map<number, Stream>();
  readonly #backpressure: Backpressure;
  readonly #base64: boolean;
  readonly #halfClose: boolean;

  /** Create all streams in the same tick as this object. A message for a channel without a stream is dropped. */
  constructor(socket: WebSocket, protocol: string) {
    this.#socket = socket;
    this.#base64 = protocol.includes('base64.');
    this.#halfClose = protocol.startsWith('v5.');
    // The pong also keeps kubectl from timing out while its pings go unread.
    this.#backpressure = new Backpressure(socket, () => socket.pong());
    socket.on('message', (message: Buffer) => this.#receive(message));
    // ws closes the connection itself, with a code that tells the peer why.
    socket.on('error', () => {});
    this.closed = new Promise((resolve) => {
      socket.on('close', () => {
        for (const stream of this.#streams.values()) stream.receiveEnd();
        resolve();
      });
    });
  }

  /** Creates a channel's stream. With `announceEnd`, which only clients set, its end is sent to the peer. */
  stream(channel: number, options: { announceEnd?: boolean } = {}): Stream {
    const stream = new Stream({
      backpressure: this.#backpressure,
      send: (data, done) => this.send(channel, data, done),
      end: (done) => {
        if (options.announceEnd && this.#halfClose) this.send(END_OF_CHANNEL, Buffer.of(channel), done);
        else done();
      },
      close: () => this.#streams.delete(channel),
    });
    this.#streams.set(channel, stream);
    return stream;
  }

  send(channel: number, data: Buffer, done?: () => void): void {
    const message = this.#base64
      ? String.fromCharCode(ZERO + channel) + data.toString('base64')
      : Buffer.concat([Buffer.of(channel), data]);
    this.#socket.send(message, done);
  }

  /** Discards unread data, so that the peer's reply to the closing handshake can be received. */
  close(code = 1000, reason?: string): void {
    for (const stream of this.#streams.values()) stream.destroy();
    this.#socket.close(code, reason);
  }

  #receive(message: Buffer): void {
    const [first, second] = message;
    if (first === undefined || second === undefined) return;
    if (this.#base64) this.#streams.get(first - ZERO)?.receive(Buffer.from(message.toString('ascii', 1), 'base64'));
    else if (this.#halfClose && first === END_OF_CHANNEL) this.#streams.get(second)?.receiveEnd();
    else this.#streams.get(first)?.receive(message.subarray(1));
  }
}
