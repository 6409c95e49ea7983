import type { Writable } from 'node:stream';
import { type LogEntry, NEWLINE } from '../../../node/kubelet/logs/format.ts';

/** One container's output, as it is to be shown. */
export interface Voice {
  /** Put before each line; empty where there is no other to tell it from. */
  readonly prefix: string;
  /** Sends both of its streams to stderr. */
  readonly isAside: boolean;
}

const LINE_BREAK = Buffer.of(NEWLINE);

/** One of the process's streams, which the containers share. */
class Channel {
  readonly #stream: Writable;
  /** Who has begun a line and not ended it. */
  #speaker: Voice | undefined;
  #isBroken = false;

  constructor(stream: Writable, onBroken: (error: Error) => void) {
    this.#stream = stream;
    stream.on('error', (error) => {
      if (!this.#isBroken) onBroken(error);
      this.#isBroken = true;
    });
  }

  /** Resolves when the stream has taken the text, so that a slow reader holds the log's follower back. */
  write(voice: Voice, texts: readonly Buffer[]): Promise<void> {
    const prefix = Buffer.from(voice.prefix);
    const parts: Buffer[] = [];
    for (const text of texts) {
      if (text.length === 0) continue;
      if (prefix.length > 0 && this.#speaker !== voice)
        parts.push(...(this.#speaker ? [LINE_BREAK, prefix] : [prefix]));
      parts.push(text);
      this.#speaker = text.at(-1) === NEWLINE ? undefined : voice;
    }
    if (this.#isBroken || parts.length === 0) return Promise.resolve();
    return new Promise((resolve) => this.#stream.write(Buffer.concat(parts), () => resolve()));
  }
}

/** Passes the containers' output on, byte for byte. */
export class Output {
  readonly #channels: Readonly<Record<LogEntry['stream'], Channel>>;

  /** After `onBroken`, what would go to that stream is dropped. */
  constructor(streams: Readonly<Record<LogEntry['stream'], Writable>>, onBroken: (error: Error) => void) {
    this.#channels = { stdout: new Channel(streams.stdout, onBroken), stderr: new Channel(streams.stderr, onBroken) };
  }

  async write(voice: Voice, entries: readonly LogEntry[]): Promise<void> {
    // Each run of one stream is written in turn, which keeps the order for a terminal that shows both.
    let texts: Buffer[] = [];
    for (const [index, { stream, text }] of entries.entries()) {
      texts.push(text);
      if (entries[index + 1]?.stream === stream) continue;
      await this.#channels[voice.isAside ? 'stderr' : stream].write(voice, texts);
      texts = [];
    }
  }
}
