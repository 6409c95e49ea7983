import { createHash } from 'node:crypto';
import { link, lutimes, mkdir, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';

import { hasCode } from '../../../base/errors.ts';
import { runProgram } from '../../../base/host/program.ts';
import { decompress } from '../../../base/tar/decompress.ts';
import { startFilter } from '../../../base/tar/filter.ts';
import { BLOCK_SIZE, encodeHeader, paddingSize, TYPE_FLAG } from '../../../base/tar/header.ts';
import { readTar } from '../../../base/tar/reader.ts';
import { hostPath, LowerLayers } from './lower.ts';
import { LayerPlan } from './plan.ts';

export interface UnpackOptions {
  /** A tar archive: plain, gzip or zstd. */
  readonly blob: string;
  /** Is made here. After a failure the caller removes it. */
  readonly directory: string;
  /** The layers below this one, the lowest first. */
  readonly lower: readonly string[];
  readonly signal?: AbortSignal;
  /** Hears how many bytes of the blob are read. */
  readonly onProgress?: (bytes: number) => void;
}

export interface UnpackResult {
  /** The digest of the plain archive. */
  readonly diffId: string;
  readonly bytes: number;
  readonly inodes: number;
}

const BATCH_BYTES = 1 << 17;
const TAR_FLAGS = [
  '--extract',
  '--file=-',
  '--blocking-factor=512',
  '--read-full-records',
  '--warning=no-timestamp',
  '--numeric-owner',
  '--preserve-permissions',
  '--xattrs',
  '--xattrs-include=security.capability',
  '--xattrs-include=trusted.overlay.opaque',
];

/** Unpacks one layer into a folder that overlayfs can stack. GNU tar does the writing, but sees only planned entries. */
export async function unpackLayer({
  blob,
  directory,
  lower,
  signal,
  onProgress,
}: UnpackOptions): Promise<UnpackResult> {
  await mkdir(directory);
  const plan = new LayerPlan(new LowerLayers(lower));
  const hash = createHash('sha256');
  let bytes = 0;

  const source = decompress(blob, onProgress);
  async function* hashed(): AsyncGenerator<Buffer> {
    for await (const chunk of source) {
      hash.update(chunk);
      bytes += chunk.length;
      yield chunk;
    }
  }

  const tar = startFilter('tar', [...TAR_FLAGS, `--directory=${directory}`]);
  tar.output.resume();
  try {
    await pipeline(batched(rewriteArchive(hashed(), plan)), tar.input, { signal });
  } catch (error) {
    const tarExited = hasCode(error, 'EPIPE', 'ERR_STREAM_PREMATURE_CLOSE', 'ERR_STREAM_DESTROYED');
    if (!tarExited) tar.kill();
    await source.return(undefined);
    const failure = await tar.ended;
    throw (tarExited && failure) || error;
  }
  const failure = await tar.ended;
  if (failure) throw failure;

  for (const [path, lowerFile] of plan.lowerLinks) {
    await rm(hostPath(directory, path));
    await link(lowerFile, hostPath(directory, path));
  }
  for (const { path, mtime } of plan.directoriesWithLinks()) await lutimes(hostPath(directory, path), mtime, mtime);
  return { diffId: `sha256:${hash.digest('hex')}`, bytes, inodes: plan.inodes };
}

async function* rewriteArchive(archive: AsyncIterable<Buffer>, plan: LayerPlan): AsyncGenerator<Buffer> {
  let keepsContent = false;
  let padding = 0;
  for await (const item of readTar(archive)) {
    if (Buffer.isBuffer(item)) {
      if (keepsContent) yield item;
      continue;
    }
    const entries = plan.add(item);
    yield Buffer.concat([Buffer.alloc(padding), ...entries.map(encodeHeader)]);
    keepsContent = entries.at(-1)?.type === TYPE_FLAG.file;
    padding = keepsContent ? paddingSize(item.size) : 0;
  }
  yield Buffer.concat([Buffer.alloc(padding), ...plan.finish().map(encodeHeader), Buffer.alloc(2 * BLOCK_SIZE)]);
}

/** Joins small pieces, so that a layer of many small files doesn't cost a system call for each header. */
async function* batched(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let batch: Buffer[] = [];
  let size = 0;
  for await (const piece of pieces) {
    batch.push(piece);
    size += piece.length;
    if (size < BATCH_BYTES) continue;
    yield batch.length === 1 ? piece : Buffer.concat(batch);
    batch = [];
    size = 0;
  }
  if (size > 0) yield Buffer.concat(batch);
}

const MANY_FILES = 2000;
const SYNC_EACH_FILE = 'find "$@" \\( -type f -o -type d \\) -print0 | xargs -0 -P 8 -n 128 sync';

/**
 * Waits until these folders are on disk. Syncing the whole file system is the cheaper way for many files, but waits
 * for every other program's writes too, which a small image should not.
 */
export async function syncDirectories(
  directories: readonly string[],
  inodes: number,
  signal?: AbortSignal,
): Promise<void> {
  const [first] = directories;
  if (!first) return;
  if (inodes > MANY_FILES) await runProgram('sync', ['--file-system', first], { signal });
  else await runProgram('sh', ['-c', SYNC_EACH_FILE, 'sh', ...directories], { signal });
}
