// Reads the members of a backup in order. Headers and padding must be exactly what lxpod writes, so no byte goes unchecked.
import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { ignoring } from '../../../base/errors.ts';
import { ByteReader } from '../../../base/tar/byte-reader.ts';
import { paddingSize, type TarHeader } from '../../../base/tar/header.ts';
import { readTar } from '../../../base/tar/reader.ts';
import { CHECKSUMS_FILE, END_OF_ARCHIVE, HEADER_BYTES, memberHeader, withoutPartNumber } from './format.ts';

/** Called at the end of each member, or of each of its parts, with its SHA-256. */
type OnChecksum = (name: string, sum: string) => void;

const TRUNCATED = 'it is cut short';

export class MemberReader {
  readonly #items: AsyncGenerator<string | Buffer, undefined>;
  /** The item that comes next. If it is an error, it stays, so that every later call throws it too. */
  #next?: Promise<IteratorResult<string | Buffer, undefined>>;

  constructor(chunks: AsyncIterable<Buffer>, onChecksum: OnChecksum) {
    this.#items = decode(chunks, onChecksum);
  }

  /** Skips what is left of the current member. Returns the name of the next one, or `undefined` at the end. */
  async next(): Promise<string | undefined> {
    for await (const _ of this.content());
    const name = (await this.#peek()) as string | undefined;
    this.#next = undefined;
    return name;
  }

  /** Streams the current member. */
  async *content(): AsyncGenerator<Buffer> {
    for (let item = await this.#peek(); Buffer.isBuffer(item); item = await this.#peek()) {
      this.#next = undefined;
      yield item;
    }
  }

  async #peek(): Promise<string | Buffer | undefined> {
    return (await (this.#next ??= this.#items.next())).value;
  }
}

/**
 * Yields each member's name, followed by the chunks of its content. The parts of a member are joined. It yields nothing
 * for a file that isn't a backup.
 */
async function* decode(
  chunks: AsyncIterable<Buffer>,
  onChecksum: OnChecksum,
): AsyncGenerator<string | Buffer, undefined> {
  const bytes = new ByteReader(chunks);
  const readExactly = async (count: number): Promise<Buffer> => {
    const piece = await bytes.readFull(count);
    if (piece.length < count) throw new Error(TRUNCATED);
    return piece;
  };
  let previous: TarHeader | undefined;
  for (let at = 0; previous?.path !== CHECKSUMS_FILE;) {
    const header = await parseHeader(await (previous ? readExactly(HEADER_BYTES) : bytes.readFull(HEADER_BYTES)));
    if (!header && !previous) return;
    if (!header || header.mtime !== (previous ?? header).mtime) throw new Error(`the header at byte ${at} is wrong`);
    const { path: name, size } = header;
    if (withoutPartNumber(name) !== withoutPartNumber(previous?.path ?? '')) yield withoutPartNumber(name);
    const hash = createHash('sha256');
    for (let left = size; left > 0;) {
      const chunk = await bytes.read(left);
      if (chunk.length === 0) throw new Error(`${TRUNCATED}, inside ${name}`);
      left -= chunk.length;
      hash.update(chunk);
      yield chunk;
    }
    if ((await readExactly(paddingSize(size))).some(Boolean)) throw new Error(`the padding after ${name} is wrong`);
    onChecksum(name, hash.digest('hex'));
    at += HEADER_BYTES + size + paddingSize(size);
    previous = header;
  }
  if ((await readExactly(END_OF_ARCHIVE.length)).some(Boolean) || (await bytes.read(1)).length > 0)
    throw new Error('there is data after its end');
}

/** Returns `undefined` unless lxpod wrote the header. */
async function parseHeader(block: Buffer): Promise<TarHeader | undefined> {
  const first = await readTar(Readable.from([block]))
    .next()
    .catch(ignoring('invalid'));
  if (!first || first.done) return undefined;
  const header = first.value as TarHeader;
  return memberHeader(header.path, header.size, header.mtime).equals(block) ? header : undefined;
}
