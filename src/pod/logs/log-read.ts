// Reads CRI's log format: a line is a time, `stdout` or `stderr`, `F` or `P` for a full line or a part, and the text.
import { type FSWatcher, watch } from 'node:fs';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ignoring } from '../../errors.ts';
import { logFiles, openNextFile } from './log-files.ts';

export interface LogEntry {
  /** RFC 3339, with nanoseconds. */
  readonly time: string;
  readonly stream: 'stdout' | 'stderr';
  /** Ends in a newline, unless the line goes on in a later entry. */
  readonly text: Buffer;
}

export interface ReadOptions {
  /** Starts this many entries from the end. */
  readonly tail?: number;
  /** Follows the log until this settles, and then reads what is left. */
  readonly until?: Promise<unknown>;
  /** Removes each rotated file once it is read. */
  readonly consume?: boolean;
  readonly signal?: AbortSignal;
}

interface Cursor {
  readonly file: FileHandle;
  position: number;
  /** The start of a line whose end is not written yet. */
  rest: Buffer;
}

const CHUNK_BYTES = 256 * 1024;
const POLL_MS = 250;
export const NEWLINE = 0x0a;
const SPACE = 0x20;
const PART = 'P'.charCodeAt(0);
const NOTHING = Buffer.alloc(0);

/** Yields the entries in order, some at a time, across every rotation. */
export async function* readLog(path: string, options: ReadOptions = {}): AsyncGenerator<LogEntry[]> {
  const { tail, until, consume, signal } = options;
  const changes = until && new Changes(dirname(path), until, signal);
  let cursor: Cursor | undefined;
  let next: Awaited<ReturnType<typeof openNextFile>>;
  try {
    if (tail !== undefined) cursor = await seekTail(path, tail);
    while (!signal?.aborted) {
      // The order matters: once the writer has ended or moved on, one more read gets all that this file will hold.
      const isLastRound = !changes || changes.ended;
      next = await openNextFile(path, cursor?.file);
      if (cursor) yield* drain(cursor, signal);
      if (next) {
        await cursor?.file.close();
        cursor = { file: next.file, position: 0, rest: NOTHING };
        if (consume) for (const name of next.passed) await rm(name, { force: true });
      } else if (isLastRound) return;
      else await changes.next();
    }
  } finally {
    changes?.close();
    await Promise.all([cursor?.file.close(), next?.file.close()]);
  }
}

async function* drain(cursor: Cursor, signal: AbortSignal | undefined): AsyncGenerator<LogEntry[]> {
  const { size } = await cursor.file.stat();
  while (cursor.position < size && !signal?.aborted) {
    const buffer = Buffer.allocUnsafe(cursor.rest.length + Math.min(CHUNK_BYTES, size - cursor.position));
    const offset = cursor.rest.copy(buffer);
    const { bytesRead } = await cursor.file.read(buffer, offset, buffer.length - offset, cursor.position);
    if (bytesRead === 0) return;
    cursor.position += bytesRead;
    const bytes = buffer.subarray(0, offset + bytesRead);
    const end = bytes.lastIndexOf(NEWLINE) + 1;
    cursor.rest = bytes.subarray(end);
    if (end > 0) yield parseEntries(bytes.subarray(0, end));
  }
}

/** A line that a full disk has garbled is left out, as kubelet does. */
function parseEntries(lines: Buffer): LogEntry[] {
  const entries: LogEntry[] = [];
  for (let start = 0, end = 0; start < lines.length; start = end + 1) {
    end = lines.indexOf(NEWLINE, start);
    const afterTime = lines.indexOf(SPACE, start) + 1;
    const tag = afterTime + 'stdout '.length;
    const stream = lines.toString('latin1', afterTime, tag - 1);
    if (afterTime === 0 || tag + 2 > end || (stream !== 'stdout' && stream !== 'stderr')) continue;
    const text = lines.subarray(tag + 2, lines[tag] === PART ? end : end + 1);
    entries.push({ time: lines.toString('latin1', start, afterTime - 1), stream, text });
  }
  return entries;
}

/** Where the last `count` lines begin, or nothing if that is the log's very start. */
async function seekTail(path: string, count: number): Promise<Cursor | undefined> {
  let wanted = count;
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  for (const name of (await logFiles(path)).reverse()) {
    const file = await open(name).catch(ignoring('ENOENT'));
    if (!file) continue;
    let cursor: Cursor | undefined;
    try {
      for (let end = (await file.stat()).size; end > 0; end -= CHUNK_BYTES) {
        const start = Math.max(end - CHUNK_BYTES, 0);
        const { bytesRead } = await file.read(buffer, 0, end - start, start);
        for (let at = bytesRead - 1; at >= 0; at--) {
          if (buffer[at] === NEWLINE && wanted-- === 0)
            return (cursor = { file, position: start + at + 1, rest: NOTHING });
        }
      }
    } finally {
      if (!cursor) await file.close();
    }
  }
  return undefined;
}

/** Tells a follower when there may be more to read. */
class Changes {
  ended = false;
  #pending = false;
  #wake: (() => void) | undefined;
  #watcher: FSWatcher | undefined;
  #poll: NodeJS.Timeout | undefined;
  readonly #signal: AbortSignal | undefined;

  constructor(folder: string, until: Promise<unknown>, signal: AbortSignal | undefined) {
    const end = (): void => {
      this.ended = true;
      this.#notify();
    };
    until.then(end, end);
    this.#signal = signal;
    signal?.addEventListener('abort', this.#notify);
    try {
      this.#watcher = watch(folder, this.#notify).on('error', this.#notify);
    } catch {
      // Hosts with many system containers often have no inotify instance left.
      this.#poll = setInterval(this.#notify, POLL_MS);
    }
  }

  async next(): Promise<void> {
    if (!this.#pending) await new Promise<void>((resolve) => (this.#wake = resolve));
    this.#pending = false;
  }

  close(): void {
    this.#signal?.removeEventListener('abort', this.#notify);
    this.#watcher?.close();
    clearInterval(this.#poll);
  }

  readonly #notify = (): void => {
    this.#pending = true;
    this.#wake?.();
  };
}
