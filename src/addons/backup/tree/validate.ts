// Validates the entries of a packed directory. A symlink may point anywhere, as nothing is unpacked through one.
import { BLOCK_SIZE, paddingSize, type TarHeader, type TarItems, TYPE_FLAG } from '../../../base/tar/header.ts';

/** A tar stream, in which each header is followed by the chunks of its content. */

const TOP = '.';
const XATTR = /^SCHILY\.xattr\.(user\.|trusted\.|security\.capability$|system\.posix_acl_(access|default)$)/;
const TIME = /^-?\d{1,18}(\.\d{1,9})?$/;

/** The character device 0:0 is allowed: it is overlayfs's whiteout, and can't be opened. */
const isDevice = ({ type, major, minor }: TarHeader): boolean =>
  type === TYPE_FLAG.block || (type === TYPE_FLAG.char && major + minor > 0);
const quotePath = (path: string): string => JSON.stringify(Buffer.from(path, 'latin1').toString());

export async function* withoutDevices(items: TarItems, onDevice?: (path: string) => void): TarItems {
  const dropped = new Set<string>();
  for await (const item of items) {
    if (Buffer.isBuffer(item) || !(isDevice(item) || (item.type === TYPE_FLAG.hardLink && dropped.has(item.link))))
      yield item;
    else {
      dropped.add(item.path);
      onDevice?.(Buffer.from(item.path, 'latin1').toString());
    }
  }
}

/** Throws at the first entry that could reach outside the directory, and drops unknown PAX records from the rest. */
export async function* validateEntries(items: TarItems): TarItems {
  // Each directory so far, with the last name in it. Names must be ascending, so none can replace an earlier entry.
  const directories = new Map<string, string>();
  let sparse: SparseMap | undefined;
  for await (const item of items) {
    if (Buffer.isBuffer(item)) {
      sparse?.feed(item);
      yield item;
      continue;
    }
    const path = item.type === TYPE_FLAG.directory ? item.path.replace(/\/$/, '') : item.path;
    const refuse = (why: string): Error => new Error(`the entry ${quotePath(item.path)} ${why}`);
    if (isDevice(item)) throw refuse('is a device node');
    if (!Object.values<string>(TYPE_FLAG).includes(item.type)) throw refuse('is of an unknown type');
    if (directories.size === 0) {
      if (path !== TOP || item.type !== TYPE_FLAG.directory) throw refuse('stands where the top directory should');
    } else {
      const place = splitPath(path, directories);
      if (!place) throw refuse('leads out of its directory');
      if (place.name <= place.last) throw refuse('is repeated or out of order');
      directories.set(place.directory, place.name);
    }
    if (item.type === TYPE_FLAG.directory) directories.set(path, '');
    if (item.type === TYPE_FLAG.hardLink && !splitPath(item.link, directories))
      throw refuse('links to a file outside its directory');

    const isSparse = Object.keys(item.records).some((key) => key.startsWith('GNU.sparse.'));
    sparse = isSparse ? new SparseMap(item, () => refuse('has a wrong map of its holes')) : undefined;
    const known = Object.entries(item.records).filter(([key, value]) =>
      key === 'mtime' ? TIME.test(value) : XATTR.test(key),
    );
    yield { ...item, path, records: { ...Object.fromEntries(known), ...sparse?.records } };
  }
  if (directories.size === 0) throw new Error('it holds no directory');
}

/** Returns `undefined` unless the path is a plain name in a directory that has already been seen. */
function splitPath(
  path: string,
  directories: ReadonlyMap<string, string>,
): { directory: string; name: string; last: string } | undefined {
  const [, directory = '', name = ''] = /^(.*)\/([^/]+)$/s.exec(path) ?? [];
  const last = directories.get(directory);
  return last === undefined || name === '.' || name === '..' ? undefined : { directory, name, last };
}

const NUMBER = /^\d{1,18}$/;
const MAX_DIGITS = 18;

/**
 * Validates the map at the start of a sparse file's content: the number of regions, then an offset and a length for
 * each, one number per line. GNU tar reads as much as the map says, so a false map would make it parse data as headers.
 */
class SparseMap {
  /** The PAX records that mark the entry as sparse. */
  readonly records: Readonly<Record<string, string>>;
  readonly #size: number;
  readonly #refuse: () => Error;
  #line = '';
  #mapBytes = 0;
  #dataBytes = 0;
  #numbersLeft: number | undefined;

  constructor({ type, path, size, records }: TarHeader, refuse: () => Error) {
    const { 'GNU.sparse.major': major, 'GNU.sparse.minor': minor, 'GNU.sparse.realsize': realSize = '' } = records;
    if (type !== TYPE_FLAG.file || size === 0 || major !== '1' || minor !== '0' || !NUMBER.test(realSize))
      throw refuse();
    this.records = {
      'GNU.sparse.major': major,
      'GNU.sparse.minor': minor,
      'GNU.sparse.name': path,
      'GNU.sparse.realsize': realSize,
    };
    this.#size = size;
    this.#refuse = refuse;
  }

  /** Checks the next piece of the entry's content, before tar gets it. */
  feed(piece: Buffer): void {
    for (const byte of piece) {
      if (this.#numbersLeft === 0) return;
      const char = String.fromCharCode(byte);
      this.#mapBytes++;
      if (char === '\n') this.#endLine();
      else this.#line += char;
      if (this.#line.length > MAX_DIGITS || (this.#mapBytes === this.#size && this.#numbersLeft !== 0))
        throw this.#refuse();
    }
  }

  #endLine(): void {
    if (!NUMBER.test(this.#line)) throw this.#refuse();
    const value = Number(this.#line);
    this.#line = '';
    const isLength = this.#numbersLeft !== undefined && this.#numbersLeft % 2 === 1;
    this.#numbersLeft = this.#numbersLeft === undefined ? 2 * value : this.#numbersLeft - 1;
    // tar reads each region in whole blocks, so only the last may end inside one.
    if (isLength && value > 0 && this.#dataBytes % BLOCK_SIZE !== 0) throw this.#refuse();
    if (isLength) this.#dataBytes += value;
    if (this.#numbersLeft > 0) return;
    if (this.#mapBytes + paddingSize(this.#mapBytes) + this.#dataBytes !== this.#size) throw this.#refuse();
  }
}
