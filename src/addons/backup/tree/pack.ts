// A folder's files as a compressed tar archive. GNU tar reads and writes the files, and all that passes between it and
// the archive is decoded, checked and encoded anew, so it never sees a header that lxpod has read in another way.
import { pipeline } from 'node:stream/promises';
import { startFilter } from '../../../base/tar/filter.ts';
import { BLOCK_SIZE, encodeHeader, type TarHeader, paddingSize } from '../../../base/tar/header.ts';
import { readTar } from '../../../base/tar/reader.ts';
import type { IdMap } from '../../../runtime/config.ts';
import { unshiftIds } from './unshift.ts';
import { validateEntries, type TarItems, withoutDevices } from './validate.ts';

export interface PackOptions {
  /** How the owners on disk are shifted, if they are. The archive has them as the container sees them. */
  readonly idMap?: IdMap;
  /** Hears of each device node, which is left out. */
  readonly onDevice?: (path: string) => void;
  readonly signal?: AbortSignal;
}

const COMMON_FLAGS = ['--file=-', '--numeric-owner', '--xattrs', '--xattrs-include=*', '--blocking-factor=512'];
const CREATE_FLAGS = [
  '--create',
  '--format=pax',
  '--pax-option=delete=atime,delete=ctime',
  '--sparse',
  '--sparse-version=1.0',
  '--sort=name',
  '--warning=no-file-ignored',
];
const EXTRACT_FLAGS = [
  '--extract',
  '--read-full-records',
  '--preserve-permissions',
  '--same-owner',
  '--warning=no-timestamp',
];
const BATCH_BYTES = 1 << 17;

/** The folder must not change meanwhile. */
export function packDirectory(
  directory: string,
  { idMap, onDevice, signal }: PackOptions = {},
): AsyncGenerator<Buffer> {
  const read = readTar(pipeThrough('tar', [...CREATE_FLAGS, ...COMMON_FLAGS, `--directory=${directory}`, '.'], []));
  // What a restore would refuse must fail now, while the data is still there.
  const items = validateEntries(withoutDevices(read, onDevice));
  return pipeThrough('zstd', ['--quiet', '--threads=0'], encodeTar(idMap ? unshiftIds(items, idMap) : items, signal));
}

/** Throws unless all of it can be unpacked without touching anything outside the folder. */
export async function validatePacked(packed: AsyncIterable<Buffer>): Promise<void> {
  for await (const _ of decodePacked(packed));
}

/** The folder must be empty. It gets the owner and the mode of the packed one. */
export async function unpackDirectory(packed: AsyncIterable<Buffer>, directory: string): Promise<void> {
  for await (const _ of pipeThrough(
    'tar',
    [...EXTRACT_FLAGS, ...COMMON_FLAGS, `--directory=${directory}`],
    encodeTar(decodePacked(packed)),
  ));
}

function decodePacked(packed: AsyncIterable<Buffer>): TarItems {
  return validateEntries(readTar(pipeThrough('zstd', ['--quiet', '--decompress'], packed)));
}

/** Small pieces are joined, so that many small files don't cost a system call for each header. */
async function* encodeTar(items: TarItems, signal?: AbortSignal): AsyncGenerator<Buffer> {
  let batch: Buffer[] = [];
  let bytes = 0;
  let last: TarHeader | undefined;
  const padding = (): Buffer => Buffer.alloc(paddingSize(last?.size ?? 0));
  for await (const item of items) {
    signal?.throwIfAborted();
    const piece = Buffer.isBuffer(item) ? item : Buffer.concat([padding(), encodeHeader(item)]);
    if (!Buffer.isBuffer(item)) last = item;
    batch.push(piece);
    bytes += piece.length;
    if (bytes < BATCH_BYTES) continue;
    yield Buffer.concat(batch);
    [batch, bytes] = [[], 0];
  }
  yield Buffer.concat([...batch, padding(), Buffer.alloc(2 * BLOCK_SIZE)]);
}

/** A program's output for this input. It ends only once the program has, and a failure of the input comes first. */
async function* pipeThrough(
  program: string,
  args: readonly string[],
  input: AsyncIterable<Buffer> | Iterable<Buffer>,
): AsyncGenerator<Buffer> {
  const filter = startFilter(program, args);
  const failures: unknown[] = [];
  async function* watched(): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of input) yield chunk;
    } catch (error) {
      // A program that has left says why through its status, which a broken pipe would only hide.
      if (!filter.input.destroyed) failures.push(error);
      filter.kill();
    }
  }
  const fed = pipeline(watched(), filter.input).catch(() => {});
  try {
    yield* filter.output as AsyncIterable<Buffer>;
    const [failure] = await Promise.all([filter.ended, fed]);
    if (failures.length > 0) throw failures[0];
    if (failure) throw failure;
  } finally {
    filter.kill();
    await Promise.all([filter.ended, fed]);
  }
}
