import { BLOCK_SIZE, emptyHeader, headerChecksum, paddingSize, type TarHeader, type TarItems } from './header.ts';

const BATCH_BYTES = 1 << 17;
const NAME_BYTES = 100;
/** The first values that don't fit ustar's octal fields of 8 and 12 bytes. */
const [SHORT_FIELD_LIMIT, LONG_FIELD_LIMIT] = [8 ** 7, 8 ** 11];
/** What the ustar fields hold when a pax extension has the real values. */
const PLACEHOLDERS = { path: 'entry', link: '', uid: 0, gid: 0, mtime: 0 };

interface WriteOptions {
  /** The default is `encodeHeader`. */
  readonly encode?: (header: TarHeader) => Buffer;
  readonly signal?: AbortSignal;
}

/** Encodes an archive. Small pieces are batched, so that many small files don't cost a system call each. */
export async function* writeTar(
  items: TarItems,
  { encode = encodeHeader, signal }: WriteOptions = {},
): AsyncGenerator<Buffer> {
  let batch: Buffer[] = [];
  let batchBytes = 0;
  let padding = 0;
  for await (const item of items) {
    signal?.throwIfAborted();
    const piece = Buffer.isBuffer(item) ? item : Buffer.concat([Buffer.alloc(padding), encode(item)]);
    if (!Buffer.isBuffer(item)) padding = paddingSize(item.size);
    batch.push(piece);
    batchBytes += piece.length;
    if (batchBytes < BATCH_BYTES) continue;
    yield batch.length === 1 ? piece : Buffer.concat(batch);
    [batch, batchBytes] = [[], 0];
  }
  yield Buffer.concat([...batch, Buffer.alloc(padding + 2 * BLOCK_SIZE)]);
}

/**
 * Encodes a header in the pax format, in which values have no length limit. Don't change its bytes: a backup's reader
 * encodes each header again, and compares it with the stored one.
 */
export function encodeHeader(header: TarHeader): Buffer {
  return Buffer.concat([paxExtension(header), ustarBlock({ ...header, ...PLACEHOLDERS })]);
}

/** Encodes a header for any image's tar. BusyBox's, for one, reads owners and times only from the ustar fields. */
export function encodePortableHeader(header: TarHeader): Buffer {
  const { path, link, size, uid, gid } = header;
  const fits =
    Math.max(path.length, link.length) <= NAME_BYTES &&
    Math.max(uid, gid) < SHORT_FIELD_LIMIT &&
    size < LONG_FIELD_LIMIT;
  return fits ? ustarBlock(header) : Buffer.concat([paxExtension(header), ustarBlock(header)]);
}

function paxExtension({ path, link, size, uid, gid, mtime, records }: TarHeader): Buffer {
  // An `mtime` in `records` wins, because it has nanoseconds, which a number can't hold.
  const values = { mtime, ...records, path, ...(link && { linkpath: link }), size, uid, gid };
  const text = Object.entries(values).map(encodeRecord).join('');
  const block = ustarBlock({ ...emptyHeader('x', PLACEHOLDERS.path, 0), size: text.length });
  return Buffer.concat([block, Buffer.from(text, 'latin1')], BLOCK_SIZE + text.length + paddingSize(text.length));
}

/** A pax record starts with its own length, which counts the digits of that length too. */
function encodeRecord([key, value]: [string, string | number]): string {
  const rest = ` ${key}=${value}\n`;
  const digits = String(rest.length + String(rest.length).length).length;
  return `${rest.length + digits}${rest}`;
}

/** Names that don't fit are cut, and numbers that don't fit are written as 0. */
function ustarBlock({ type, path, link, mode, uid, gid, size, mtime, major, minor }: TarHeader): Buffer {
  const block = Buffer.alloc(BLOCK_SIZE);
  const writeOctal = (value: number, offset: number, width: number): void => {
    const digits = (value >= 0 && value < 8 ** (width - 1) ? Math.floor(value) : 0).toString(8);
    block.write(digits.padStart(width - 1, '0'), offset, 'latin1');
  };
  block.write(path, 0, NAME_BYTES, 'latin1');
  writeOctal(mode, 100, 8);
  writeOctal(uid, 108, 8);
  writeOctal(gid, 116, 8);
  writeOctal(size, 124, 12);
  writeOctal(mtime, 136, 12);
  block.write(type, 156);
  block.write(link, 157, NAME_BYTES, 'latin1');
  block.write('ustar\u000000', 257);
  writeOctal(major, 329, 8);
  writeOctal(minor, 337, 8);
  writeOctal(headerChecksum(block), 148, 8);
  return block;
}
