// Reads and follows a container's log across rotations.
import { type FSWatcher, watch } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { openFilesAfter, removeFilesBefore } from './files.ts';
import { type LogEntry, NEWLINE, parseEntries, parseHeader } from './format.ts';

interface ReadOptions {
  /** Starts this many lines from the end. */
  readonly tail?: number;
  /** Whether the container may yet finish its last line. That line then doesn't count for `tail`, or show without `until`. */
  readonly isRunning?: boolean;
  /** Follows the log until this promise settles, and then reads the remainder. */
  readonly until?: Promise<unknown>;
  /** Removes each rotated file once it is read. */
  readonly consume?: boolean;
  readonly signal?: AbortSignal;
}

interface Cursor {
  readonly file: FileHandle;
  position: number;
  /** The beginning of an entry that is not completely written yet. */
  rest: Buffer;
}

/** Much larger than the longest entry, so that every chunk holds complete entries. */
const CHUNK_BYTES = 256 * 1024;
const POLL_MS = 250;
const EMPTY = Buffer.alloc(0);

/** Yields the log's entries in order, in batches. Without `until`, it stops at the end of the files that exist now. */
export async function* readLog(path: string, options: ReadOptions = {}): AsyncGenerator<LogEntry[]> {
  const { tail, isRunning, until, consume, signal } = options;
  const changes = until && new ChangeNotifier(dirname(path), until, signal);
  let cursor: Cursor | undefined;
  let unread: FileHandle[] = [];
  try {
    for (let isFirstRound = true; !signal?.aborted; isFirstRound = false) {
      // Check for an exit and for a rotation first. After either, one more read gets the whole rest of the file.
      const isLastRound = !changes || changes.ended;
      unread = await openFilesAfter(path, cursor?.file);
      const hasRotated = unread.length > 0;
      // The sizes are taken once, so that a tail ends where its lines were counted from.
      const sizes = new Map(await Promise.all(unread.map(async (file) => [file, await sizeOf(file)] as const)));
      const isTail = isFirstRound && tail !== undefined;
      if (isTail && isRunning) await dropUnfinishedLine(sizes);
      const start = isTail ? await seekTail(sizes, tail) : { index: 0, position: 0 };
      for (const file of unread.splice(0, start.index)) await file.close();
      if (cursor) yield* drain(cursor, await sizeOf(cursor.file), signal);
      for (let file, { position } = start; (file = unread.shift()); position = 0) {
        const done = cursor?.file;
        cursor = { file, position, rest: EMPTY };
        await done?.close();
        yield* drain(cursor, changes ? await sizeOf(file) : (sizes.get(file) ?? 0), signal);
      }
      if (consume && cursor && hasRotated && !signal?.aborted) await removeFilesBefore(path, cursor.file);
      if (isLastRound) return;
      if (!hasRotated) await changes.next();
    }
  } finally {
    changes?.close();
    await Promise.all([cursor?.file, ...unread].map(async (file) => file?.close()));
  }
}

async function sizeOf(file: FileHandle): Promise<number> {
  return (await file.stat()).size;
}

async function* drain(cursor: Cursor, size: number, signal: AbortSignal | undefined): AsyncGenerator<LogEntry[]> {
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

/** Wakes a reader that follows a log when the log's directory changes, or when it is time to stop. */
class ChangeNotifier {
  ended = false;
  #pending = false;
  #wake: (() => void) | undefined;
  #watcher: FSWatcher | undefined;
  #poll: NodeJS.Timeout | undefined;
  readonly #signal: AbortSignal | undefined;

  constructor(directory: string, until: Promise<unknown>, signal: AbortSignal | undefined) {
    const end = (): void => {
      this.ended = true;
      this.#notify();
    };
    until.then(end, end);
    this.#signal = signal;
    signal?.addEventListener('abort', this.#notify);
    try {
      this.#watcher = watch(directory, this.#notify).on('error', this.#notify);
    } catch {
      // Fall back to polling. Hosts with many system containers often run out of inotify instances.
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

/** Lowers the files' sizes, so that the log ends with its last whole line. */
async function dropUnfinishedLine(sizes: Map<FileHandle, number>): Promise<void> {
  for (const [file, size] of [...sizes].reverse()) {
    for await (const entries of readEntriesBackwards(file, size)) {
      const last = entries.find(({ endsLine }) => endsLine);
      if (last) return void sizes.set(file, last.end);
    }
    sizes.set(file, 0);
  }
}

/** Finds the file and offset at which the last `count` lines begin. A line made of partial entries counts once. */
async function seekTail(
  sizes: ReadonlyMap<FileHandle, number>,
  count: number,
): Promise<{ index: number; position: number }> {
  let seen = 0;
  for (const [index, [file, size]] of [...[...sizes].entries()].reverse()) {
    for await (const entries of readEntriesBackwards(file, size)) {
      const position = entries.find(({ endsLine }) => (endsLine || seen === 0) && seen++ === count)?.end;
      if (position !== undefined) return { index, position };
    }
  }
  return { index: 0, position: 0 };
}

/** Yields the end offset of each complete entry, starting from the end of the file. */
async function* readEntriesBackwards(
  file: FileHandle,
  size: number,
): AsyncGenerator<{ end: number; endsLine: boolean }[]> {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  for (let end = size; end > 0;) {
    const offset = Math.max(end - CHUNK_BYTES, 0);
    const bytes = buffer.subarray(0, (await file.read(buffer, 0, end - offset, offset)).bytesRead);
    // The chunk may begin inside an entry. The next chunk will cover that entry.
    const first = offset === 0 ? 0 : bytes.indexOf(NEWLINE) + 1;
    const entries = [];
    for (let start = first, next; (next = bytes.indexOf(NEWLINE, start) + 1) > 0; start = next) {
      const header = parseHeader(bytes, start, next - 1);
      if (header) entries.push({ end: offset + next, endsLine: !header.isPartial });
    }
    yield entries.reverse();
    end = first < bytes.length ? offset + first : offset;
  }
}
