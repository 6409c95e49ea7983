// The parts of the tar format that the reader and the writer share.

export const BLOCK_SIZE = 512;

/** The type flags of the ustar format. */
export const TYPE_FLAG = {
  file: '0',
  hardLink: '1',
  symlink: '2',
  char: '3',
  block: '4',
  directory: '5',
  fifo: '6',
} as const;

/** The header of one entry. Its strings hold one byte per character (latin1), because file names need not be UTF-8. */
export interface TarHeader {
  readonly type: string;
  readonly path: string;
  readonly link: string;
  readonly size: number;
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  /** Seconds since the epoch. It may have a fraction. */
  readonly mtime: number;
  readonly major: number;
  readonly minor: number;
  /** Further pax records, such as extended attributes. */
  readonly records: Readonly<Record<string, string>>;
}

/** An archive as a stream: each header is followed by the chunks of its entry's content. */
export type TarItems = AsyncIterable<TarHeader | Buffer>;

/** Returns the header of an entry that has no content and is owned by root. */
export function emptyHeader(type: string, path: string, mode: number): TarHeader {
  return { type, path, mode, link: '', size: 0, uid: 0, gid: 0, mtime: 0, major: 0, minor: 0, records: {} };
}

/** Returns the number of zero bytes that follow `size` bytes of content, up to the end of the block. */
export function paddingSize(size: number): number {
  return (BLOCK_SIZE - (size % BLOCK_SIZE)) % BLOCK_SIZE;
}

/** Sums a header's bytes, counting the checksum field itself as spaces. */
export function headerChecksum(header: Buffer): number {
  let sum = 8 * 32;
  for (let at = 0; at < BLOCK_SIZE; at++) if (at < 148 || at >= 156) sum += header[at] ?? 0;
  return sum;
}
