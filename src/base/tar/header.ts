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

/** One member of a tar archive. Its strings hold one byte a character, as file names need not be UTF-8. */
export interface TarHeader {
  readonly type: string;
  readonly path: string;
  readonly link: string;
  readonly size: number;
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  /** Seconds since 1970, perhaps with a fraction. */
  readonly mtime: number;
  readonly major: number;
  readonly minor: number;
  /** Further pax records, such as extended attributes. */
  readonly records: Readonly<Record<string, string>>;
}

/** An entry with no content, owned by root. */
export function emptyHeader(type: string, path: string, mode: number): TarHeader {
  return { type, path, mode, link: '', size: 0, uid: 0, gid: 0, mtime: 0, major: 0, minor: 0, records: {} };
}

/** The bytes that fill up the last block of this much content. */
export function paddingSize(size: number): number {
  return (BLOCK_SIZE - (size % BLOCK_SIZE)) % BLOCK_SIZE;
}

/** The sum of a header's bytes, with its own field counted as spaces. */
export function headerChecksum(header: Buffer): number {
  let sum = 8 * 32;
  for (let at = 0; at < BLOCK_SIZE; at++) if (at < 148 || at >= 156) sum += header[at] ?? 0;
  return sum;
}

/** Writes an entry's header in the pax format, where no value has a limit of length. */
export function encodeHeader(entry: TarHeader): Buffer {
  const { path, link, size, uid, gid, mtime } = entry;
  // A record has the time to the nanosecond, which a number can't hold.
  const values = { mtime, ...entry.records, path, ...(link && { linkpath: link }), size, uid, gid };
  const text = Object.entries(values).map(encodeRecord).join('');
  const padded = text.length + paddingSize(text.length);
  const bytes = Buffer.alloc(BLOCK_SIZE + padded + BLOCK_SIZE);
  fillHeader(bytes, { ...emptyHeader('x', '', 0), size: text.length });
  bytes.write(text, BLOCK_SIZE, 'latin1');
  fillHeader(bytes.subarray(BLOCK_SIZE + padded), { ...entry, size: size < 8 ** 11 ? size : 0 });
  return bytes;
}

// A record starts with its own length, digits included.
function encodeRecord([key, value]: [string, string | number]): string {
  const rest = ` ${key}=${value}\n`;
  const digits = String(rest.length + String(rest.length).length).length;
  return `${rest.length + digits}${rest}`;
}

function fillHeader(header: Buffer, { type, mode, size, major, minor }: TarHeader): void {
  const octal = (value: number, at: number, width: number): number =>
    header.write(value.toString(8).padStart(width - 1, '0'), at, width - 1, 'latin1');
  header.write('entry', 0);
  octal(mode, 100, 8);
  octal(0, 108, 8);
  octal(0, 116, 8);
  octal(size, 124, 12);
  octal(0, 136, 12);
  header.write(type, 156);
  header.write('ustar\u000000', 257);
  octal(major, 329, 8);
  octal(minor, 337, 8);
  octal(headerChecksum(header), 148, 8);
}
