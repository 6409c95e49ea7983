// CRI's log format. An entry is a time, `stdout` or `stderr`, `F` for a line's end or `P` for a part, and the text.

export interface LogEntry {
  /** RFC 3339, with nanoseconds. */
  readonly time: string;
  readonly stream: 'stdout' | 'stderr';
  /** Ends in a newline, unless the line goes on in a later entry. */
  readonly text: Buffer;
}

export const NEWLINE = 0x0a;
const SPACE = 0x20;
const PARTIAL_TAG = 'P'.charCodeAt(0);

/** `bytes` ends with a whole entry. One that a full disk has garbled is left out, as kubelet does. */
export function parseEntries(bytes: Buffer): LogEntry[] {
  const entries: LogEntry[] = [];
  for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
    end = bytes.indexOf(NEWLINE, start);
    const afterTime = bytes.indexOf(SPACE, start) + 1;
    const tag = afterTime + 'stdout '.length;
    const stream = bytes.toString('latin1', afterTime, tag - 1);
    if (afterTime === 0 || tag + 2 > end || (stream !== 'stdout' && stream !== 'stderr')) continue;
    const text = bytes.subarray(tag + 2, bytes[tag] === PARTIAL_TAG ? end : end + 1);
    entries.push({ time: bytes.toString('latin1', start, afterTime - 1), stream, text });
  }
  return entries;
}

/** Whether the entry that begins at `start` leaves its line unfinished. */
export function isPartial(bytes: Buffer, start: number): boolean {
  return bytes[bytes.indexOf(SPACE, start) + ' stdout '.length] === PARTIAL_TAG;
}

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
