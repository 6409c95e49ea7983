// A folder's files as a compressed tar archive. GNU tar reads and writes the files, and all that passes between it and
// the archive is decoded, checked and encoded anew, so it never sees a header that lxpod has read in another way.
import type { TarItems } from '../../../base/tar/header.ts';
import { pipeThrough } from '../../../base/tar/pipe-through.ts';
import { readTar } from '../../../base/tar/reader.ts';
import { writeTar } from '../../../base/tar/writer.ts';
import type { IdMap } from '../../../runtime/config.ts';
import { unshiftIds } from './unshift.ts';
import { validateEntries, withoutDevices } from './validate.ts';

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

/** The folder must not change meanwhile. */
export function packDirectory(
  directory: string,
  { idMap, onDevice, signal }: PackOptions = {},
): AsyncGenerator<Buffer> {
  const read = readTar(pipeThrough('tar', [...CREATE_FLAGS, ...COMMON_FLAGS, `--directory=${directory}`, '.'], []));
  // What a restore would refuse must fail now, while the data is still there.
  const items = validateEntries(withoutDevices(read, onDevice));
  return pipeThrough(
    'zstd',
    ['--quiet', '--threads=0'],
    writeTar(idMap ? unshiftIds(items, idMap) : items, { signal }),
  );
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
    writeTar(decodePacked(packed)),
  ));
}

function decodePacked(packed: AsyncIterable<Buffer>): TarItems {
  return validateEntries(readTar(pipeThrough('zstd', ['--quiet', '--decompress'], packed)));
}
