import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { startFilter } from './filter.ts';

export type Compression = 'gzip' | 'zstd';

const CHUNK_BYTES = 1 << 20;

/** Goes by the first bytes, as other runtimes do: media types and file names are often wrong. */
export async function detectCompression(path: string): Promise<Compression | undefined> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(4), 0, 4, 0).finally(() => file.close());
  const magic = buffer.toString('hex');
  if (magic.startsWith('1f8b08')) return 'gzip';
  // A zstd stream may start with a skippable frame.
  return /^(28b52ffd|5.2a4d18)$/.test(magic) ? 'zstd' : undefined;
}

/** A file's plain content. `onProgress` hears how many of its own bytes are read. */
export async function* decompress(path: string, onProgress?: (bytes: number) => void): AsyncGenerator<Buffer> {
  const compression = await detectCompression(path);
  const raw = (await open(path)).createReadStream({ highWaterMark: CHUNK_BYTES });
  // Node.js 20 has no zstd of its own.
  const zstd = compression === 'zstd' ? startFilter('zstd', ['--decompress', '--stdout']) : undefined;
  const gunzip = compression === 'gzip' ? createGunzip({ chunkSize: CHUNK_BYTES }) : undefined;
  const input = zstd?.input ?? gunzip;
  // Failures reach the reader through the last stream.
  if (input) pipeline(raw, input, () => {});
  try {
    for await (const chunk of (zstd?.output ?? gunzip ?? raw) as AsyncIterable<Buffer>) {
      onProgress?.(raw.bytesRead);
      yield chunk;
    }
    const failure = await zstd?.ended;
    if (failure) throw failure;
  } finally {
    zstd?.kill();
    raw.destroy();
  }
}
