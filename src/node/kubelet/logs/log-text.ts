import { type LogEntry, NEWLINE } from './log-format.ts';

export interface TextOptions {
  /** Milliseconds since the epoch. */
  readonly since?: number;
  readonly stream?: LogEntry['stream'];
  readonly timestamps?: boolean;
  readonly limitBytes?: number;
}

/** Both streams as one text, as `kubectl logs` prints it. */
export async function* formatLog(log: AsyncIterable<LogEntry[]>, options: TextOptions = {}): AsyncGenerator<Buffer> {
  const { since, timestamps } = options;
  let remaining = options.limitBytes ?? Infinity;
  let atLineStart = true;
  for await (const entries of log) {
    const parts: Buffer[] = [];
    for (const { time, stream, text } of entries) {
      if (stream !== (options.stream ?? stream)) continue;
      if (since !== undefined && Date.parse(time) < since) continue;
      if (timestamps && atLineStart) parts.push(Buffer.from(`${time} `));
      parts.push(text);
      atLineStart = text.at(-1) === NEWLINE;
    }
    const chunk = Buffer.concat(parts).subarray(0, remaining);
    if (chunk.length > 0) yield chunk;
    remaining -= chunk.length;
    if (remaining <= 0) return;
  }
}
