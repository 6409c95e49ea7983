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
    const header = parseHeader(bytes, start, end);
    if (!header) continue;
    const text = bytes.subarray(header.textStart, header.isPartial ? end : end + 1);
    entries.push({ time: bytes.toString('latin1', start, header.timeEnd), stream: header.stream, text });
  }
  return entries;
}

interface Header extends Pick<LogEntry, 'stream'> {
  readonly timeEnd: number;
  readonly isPartial: boolean;
  readonly textStart: number;
}

/** Parses the entry from `start` to the newline at `end`. Returns undefined if it is malformed. */
export function parseHeader(bytes: Buffer, start: number, end: number): Header | undefined {
  const timeEnd = bytes.indexOf(SPACE, start);
  const tag = timeEnd + ' stdout '.length;
  const stream = bytes.toString('latin1', timeEnd + 1, tag - 1);
  if (timeEnd < 0 || tag + 2 > end || (stream !== 'stdout' && stream !== 'stderr')) return undefined;
  return { timeEnd, stream, isPartial: bytes[tag] === PARTIAL_TAG, textStart: tag + 2 };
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
