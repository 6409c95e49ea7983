import { createReadStream } from 'node:fs';
import { lstat, readdir, readlink } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { emptyHeader, type TarHeader, type TarItems, TYPE_FLAG } from '../../../base/tar/header.ts';
import { encodePortableHeader, writeTar } from '../../../base/tar/writer.ts';

interface PackOptions {
  /** What the source is called in the archive. */
  readonly name: string;
  readonly onSkip: (message: string) => void;
}

/** Yields a file or directory as a tar archive, in which links stay links. Throws `failed` if a file can't be read. */
export async function* packArchive(source: string, options: PackOptions): AsyncGenerator<Buffer> {
  try {
    yield* writeTar(walk(source, options), { encode: encodePortableHeader });
  } catch (cause) {
    throw new LxpodError('failed', `cannot read ${source}: ${errorMessage(cause)}`, { cause });
  }
}

async function* walk(path: string, { name, onSkip }: PackOptions): TarItems {
  const stats = await lstat(path);
  const header = (type: string): TarHeader => ({
    ...emptyHeader(type, Buffer.from(name).toString('latin1'), stats.mode & 0o7777),
    mtime: Math.floor(stats.mtimeMs / 1000),
    uid: stats.uid,
    gid: stats.gid,
  });
  if (stats.isFile()) {
    yield { ...header(TYPE_FLAG.file), size: stats.size };
    let remaining = stats.size;
    for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
      remaining -= chunk.length;
      // Bytes beyond the size in the header would be read as the next header.
      if (remaining < 0) break;
      yield chunk;
    }
    if (remaining !== 0) throw new Error(`the size of ${path} changed while it was read`);
  } else if (stats.isSymbolicLink()) {
    yield { ...header(TYPE_FLAG.symlink), link: await readlink(path, 'latin1') };
  } else if (stats.isDirectory()) {
    // The directory that is copied into keeps its own owner and mode.
    if (name !== '.') yield header(TYPE_FLAG.directory);
    for (const child of await readdir(path)) yield* walk(join(path, child), { name: posix.join(name, child), onSkip });
  } else onSkip(`skipping ${path}, which is not a file, a directory or a link`);
}
