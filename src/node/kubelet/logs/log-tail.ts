import type { FileHandle } from 'node:fs/promises';
import { isPartial, NEWLINE } from './log-format.ts';

/** Many times the longest entry. */
const TAIL_CHUNK_BYTES = 256 * 1024;

/** Where the last `count` lines of these files begin. A line in parts counts once. */
export async function seekTail(
  files: readonly FileHandle[],
  count: number,
): Promise<{ index: number; position: number }> {
  let seen = 0;
  for (const [index, file] of [...files.entries()].reverse()) {
    for await (const entries of readEntriesBackwards(file)) {
      const position = entries.find(({ endsLine }) => (endsLine || seen === 0) && seen++ === count)?.end;
      if (position !== undefined) return { index, position };
    }
  }
  return { index: 0, position: 0 };
}

/** Where each whole entry ends, the last one first. */
async function* readEntriesBackwards(file: FileHandle): AsyncGenerator<{ end: number; endsLine: boolean }[]> {
  const buffer = Buffer.allocUnsafe(TAIL_CHUNK_BYTES);
  let { size: end } = await file.stat();
  while (end > 0) {
    const offset = Math.max(end - TAIL_CHUNK_BYTES, 0);
    const bytes = buffer.subarray(0, (await file.read(buffer, 0, end - offset, offset)).bytesRead);
    // The entry that the chunk cuts is left to the next one.
    const first = offset === 0 ? 0 : bytes.indexOf(NEWLINE) + 1;
    const entries = [];
    for (let start = first, next; (next = bytes.indexOf(NEWLINE, start) + 1) > 0; start = next) {
      entries.push({ end: offset + next, endsLine: !isPartial(bytes, start) });
    }
    yield entries.reverse();
    end = first < bytes.length ? offset + first : offset;
  }
}
