import { Duplex } from 'node:stream';
import type { Brake } from './brake.ts';

/** How a lane reaches its peer. `done` is called once the bytes have left, or can't. */
export interface Carrier {
  readonly brake: Brake;
  send(data: Buffer, done: () => void): void;
  end(done: () => void): void;
  /** `early` says that one half was still open. */
  close(early: boolean): void;
}

/** One of the streams that share a connection: a SPDY stream or a WebSocket channel. It closes, but never fails. */
export class Lane extends Duplex {
  readonly #carrier: Carrier;
  #peerEnded = false;

  constructor(carrier: Carrier) {
    super({ highWaterMark: 256 * 1024 });
    this.#carrier = carrier;
  }

  receive(data: Buffer): void {
    if (this.#peerEnded || this.destroyed || data.length === 0) return;
    if (!this.push(data)) this.#carrier.brake.hold(this);
  }

  receiveEnd(): void {
    this.#peerEnded = true;
    this.push(null);
    this.#carrier.brake.release(this);
  }

  /** The peer can no longer be reached. What it had sent in full can still be read. */
  cut(): void {
    if (this.#peerEnded && this.writableEnded) return;
    this.destroy();
  }

  override _read(): void {
    this.#carrier.brake.release(this);
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    this.#carrier.send(chunk, () => done());
  }

  override _final(done: () => void): void {
    this.#carrier.end(() => done());
  }

  override _destroy(_error: Error | null, done: () => void): void {
    this.#carrier.brake.release(this);
    this.#carrier.close(!this.#peerEnded || !this.writableFinished);
    done();
  }
}
