import { Duplex } from 'node:stream';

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

export interface PausableSource {
  pause(): unknown;
  resume(): unknown;
  /** Sends something harmless, which fails if the peer has gone. */
  probe(): void;
}

/**
 * Stops reading a connection while any stream in it is full. Kubernetes' protocols have no flow control of their
 * own, so TCP's is the only way to slow a sender.
 */
export class Backpressure {
  readonly #source: PausableSource;
  readonly #full = new Set<object>();
  #probing: NodeJS.Timeout | undefined;

  constructor(source: PausableSource) {
    this.#source = source;
  }

  hold(stream: object): void {
    this.#full.add(stream);
    this.#source.pause();
    this.#probing ??= setInterval(() => this.#source.probe(), LIMITS.probeIntervalMs).unref();
  }

  release(stream: object): void {
    if (!this.#full.delete(stream) || this.#full.size > 0) return;
    clearInterval(this.#probing);
    this.#probing = undefined;
    this.#source.resume();
  }
}

/** What one streaming connection may ask of its peer. docs/guides/kubelet.md lists them. */
export const LIMITS = {
  /** From the upgrade until the client has opened every stream of an exec, or both of a forwarded connection. */
  streamCreationTimeoutMs: 30_000,
  idleTimeoutMs: 4 * 60 * 60_000,
  /** How long a finished connection waits for the client to hang up. */
  lingerMs: 30_000,
  /** A socket that isn't read can't show that its peer has gone, so it is written to this often. */
  probeIntervalMs: 2000,
  /** A SPDY control frame, and its headers once they are inflated. */
  controlFrameBytes: 64 * 1024,
  /** A forwarded connection takes two. */
  streams: 2048,
  webSocketMessageBytes: 16 * 1024 * 1024,
} as const;
