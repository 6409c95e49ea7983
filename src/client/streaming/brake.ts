import { LIMITS } from './limits.ts';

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
