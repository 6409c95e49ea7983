// What SPDY and WebSocket connections have in common: multiplexed streams, backpressure and limits.
import { Duplex } from 'node:stream';

/** How a stream sends to its peer. `done` is called when the bytes have been written, or can no longer be. */
interface Transport {
  readonly backpressure: Backpressure;
  send(data: Buffer, done: () => void): void;
  end(done: () => void): void;
  /** `early` is true if either direction was still open. */
  close(early: boolean): void;
}

/** One stream of a multiplexed connection: a SPDY stream or a WebSocket channel. It emits `close`, never `error`. */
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

  /** Called when the peer is unreachable. If both directions had already ended, the buffered data stays readable. */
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

type Pausable = { pause(): unknown; resume(): unknown };

/**
 * Pauses a connection while any of its streams has a full buffer. Kubernetes' streaming protocols have no flow control,
 * so TCP's is the only way to slow a sender down.
 */
export class Backpressure {
  readonly #socket: Pausable;
  readonly #probe: () => void;
  readonly #full = new Set<object>();
  #probing: NodeJS.Timeout | undefined;

  /** `probe` sends a harmless message, which fails if the peer has disconnected. */
  constructor(socket: Pausable, probe: () => void) {
    this.#socket = socket;
    this.#probe = probe;
  }

  hold(stream: object): void {
    this.#full.add(stream);
    this.#socket.pause();
    this.#probing ??= setInterval(this.#probe, LIMITS.probeIntervalMs).unref();
  }

  release(stream: object): void {
    if (!this.#full.delete(stream) || this.#full.size > 0) return;
    clearInterval(this.#probing);
    this.#probing = undefined;
    this.#socket.resume();
  }
}

/** The limits on one streaming connection. docs/guides/kubelet.md lists them. */
export const LIMITS = {
  /** How long the client has to open all streams of an exec, or both streams of a forwarded connection. */
  streamCreationTimeoutMs: 30_000,
  idleTimeoutMs: 4 * 60 * 60_000,
  /** How long a finished connection waits for the client to close it. */
  lingerMs: 30_000,
  /** A paused socket doesn't notice that its peer has gone, so something is written to it at this interval. */
  probeIntervalMs: 2000,
  /** The maximum size of a SPDY control frame, and of its headers after decompression. */
  controlFrameBytes: 64 * 1024,
  /** The maximum number of SPDY streams. A forwarded connection uses two. */
  streams: 2048,
  webSocketMessageBytes: 16 * 1024 * 1024,
} as const;
