// CRI's log format. Each entry is one line: a timestamp, `stdout` or `stderr`, a tag, and the text. The tag is `F` if
// the text ends a line of output, and `P` if it is partial.
import type { LogOptions } from '../../../client/pod-access.ts';

export interface LogEntry {
  /** RFC 3339, with nanoseconds. */
  readonly time: string;
  readonly stream: 'stdout' | 'stderr';
  /** Ends in a newline, unless the entry is partial. */
  readonly text: Buffer;
}

export const NEWLINE = 0x0a;
const SPACE = 0x20;
const PARTIAL_TAG = 'P'.charCodeAt(0);

/** Parses complete entries. Like kubelet, it skips a malformed entry, which a full disk can cause. */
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

/** Whether the entry at offset `start` has the tag `P`. */
export function isPartial(bytes: Buffer, start: number): boolean {
  return bytes[bytes.indexOf(SPACE, start) + ' stdout '.length] === PARTIAL_TAG;
}

type FormatOptions = Pick<LogOptions, 'since' | 'stream' | 'timestamps' | 'limitBytes'>;

/** Formats log entries as `kubectl logs` prints them, with stdout and stderr interleaved. */
export async function* formatLog(log: AsyncIterable<LogEntry[]>, options: FormatOptions = {}): AsyncGenerator<Buffer> {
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
