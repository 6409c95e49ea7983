import { Duplex } from 'node:stream';
import type { Backpressure } from './brake.ts';

/** How a lane reaches its peer. `done` is called once the bytes have left, or can't. */
export interface Transport {
  readonly backpressure: Backpressure;
  send(data: Buffer, done: () => void): void;
  end(done: () => void): void;
  /** `early` says that one half was still open. */
  close(early: boolean): void;
}

/** One of the streams that share a connection: a SPDY stream or a WebSocket channel. It closes, but never fails. */
export class Stream extends Duplex {
  readonly #transport: Transport;
  #peerEnded = false;

  constructor(transport: Transport) {
    super({ highWaterMark: 256 * 1024 });
    this.#transport = transport;
  }

  receive(data: Buffer): void {
    if (this.#peerEnded || this.destroyed || data.length === 0) return;
    if (!this.push(data)) this.#transport.backpressure.hold(this);
  }

  receiveEnd(): void {
    this.#peerEnded = true;
    this.push(null);
    this.#transport.backpressure.release(this);
  }

  /** The peer can no longer be reached. What it had sent in full can still be read. */
  disconnect(): void {
    if (this.#peerEnded && this.writableEnded) return;
    this.destroy();
  }

  override _read(): void {
    this.#transport.backpressure.release(this);
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    this.#transport.send(chunk, () => done());
  }

  override _final(done: () => void): void {
    this.#transport.end(() => done());
  }

  override _destroy(_error: Error | null, done: () => void): void {
    this.#transport.backpressure.release(this);
    this.#transport.close(!this.#peerEnded || !this.writableFinished);
    done();
  }
}
