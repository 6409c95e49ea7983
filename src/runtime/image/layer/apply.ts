import { createHash } from 'node:crypto';
import { link, lutimes, mkdir, rm } from 'node:fs/promises';
import { runProgram } from '../../../base/host/program.ts';
import { decompress } from '../../../base/tar/decompress.ts';
import { type TarItems, TYPE_FLAG } from '../../../base/tar/header.ts';
import { pipeThrough } from '../../../base/tar/pipe-through.ts';
import { readTar } from '../../../base/tar/reader.ts';
import { writeTar } from '../../../base/tar/writer.ts';
import { hostPath, LowerLayers } from './lower.ts';
import { LayerPlan } from './plan.ts';

interface UnpackOptions {
  /** A tar archive: plain, gzip or zstd. */
  readonly blob: string;
  /** The directory to create and unpack into. After a failure, the caller removes it. */
  readonly directory: string;
  /** The layers below this one, the lowest first. */
  readonly lower: readonly string[];
  readonly signal?: AbortSignal;
  /** Receives the number of the blob's bytes that have been read. */
  readonly onProgress?: (bytes: number) => void;
}

interface UnpackResult {
  /** The digest of the uncompressed archive. */
  readonly diffId: string;
  readonly bytes: number;
  readonly inodes: number;
}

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

/**
 * Unpacks one layer into a directory that overlayfs can stack, like containerd's `archive.Apply`. GNU tar writes the
 * files, but never sees the layer itself: it gets only the entries that `LayerPlan` has made safe.
 */
export async function unpackLayer(options: UnpackOptions): Promise<UnpackResult> {
  const { blob, directory, lower, signal, onProgress } = options;
  await mkdir(directory);
  const plan = new LayerPlan(new LowerLayers(lower));
  const hash = createHash('sha256');
  let bytes = 0;

  async function* hashed(): AsyncGenerator<Buffer> {
    for await (const chunk of decompress(blob, onProgress)) {
      hash.update(chunk);
      bytes += chunk.length;
      yield chunk;
    }
  }
  const archive = writeTar(rewriteArchive(readTar(hashed()), plan), { signal });
  for await (const _ of pipeThrough('tar', [...TAR_FLAGS, `--directory=${directory}`], archive));

  for (const [path, lowerFile] of plan.lowerLinks) {
    await rm(hostPath(directory, path));
    await link(lowerFile, hostPath(directory, path));
  }
  for (const { path, mtime } of plan.directoriesWithLinks()) await lutimes(hostPath(directory, path), mtime, mtime);
  return { diffId: `sha256:${hash.digest('hex')}`, bytes, inodes: plan.inodes };
}

async function* rewriteArchive(items: TarItems, plan: LayerPlan): TarItems {
  let keepsContent = false;
  for await (const item of items) {
    if (Buffer.isBuffer(item)) {
      if (keepsContent) yield item;
      continue;
    }
    const headers = plan.add(item);
    keepsContent = headers.at(-1)?.type === TYPE_FLAG.file;
    for (const header of headers) yield header;
  }
  yield* plan.finish();
}

const MANY_FILES = 2000;
const SYNC_EACH_FILE = 'find "$@" \\( -type f -o -type d \\) -print0 | xargs -0 -P 8 -n 128 sync';

/**
 * Flushes these directories to disk. For many files, syncing the whole file system is cheaper. That also waits for
 * every other program's writes, though, so a small image syncs its files one by one.
 */
export async function syncLayers(directories: readonly string[], inodes: number, signal?: AbortSignal): Promise<void> {
  const [first] = directories;
  if (!first) return;
  if (inodes > MANY_FILES) await runProgram('sync', ['--file-system', first], { signal });
  else await runProgram('sh', ['-c', SYNC_EACH_FILE, 'sh', ...directories], { signal });
}
