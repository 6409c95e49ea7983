import { createReadStream } from 'node:fs';
import { lstat, readdir, readlink } from 'node:fs/promises';
import { join, posix } from 'node:path';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { type Pack, pack } from 'tar-stream';
import { LxpodError, errorMessage } from '../../../base/errors.ts';

export interface PackOptions {
  /** What the source is called in the archive. */
  readonly name: string;
  readonly onSkip: (message: string) => void;
}

/** A file or folder as a tar archive, with links kept as links. It throws `failed` if something can't be read. */
export async function* packArchive(source: string, options: PackOptions): AsyncGenerator<Buffer> {
  const archive = pack();
  let failure: unknown;
  add(archive, source, options).then(
    () => archive.finalize(),
    (error: unknown) => {
      failure = error;
      archive.destroy();
    },
  );
  try {
    yield* archive as AsyncIterable<Buffer>;
  } catch (error) {
    failure ??= error;
  }
  if (failure) throw new LxpodError('failed', `cannot read ${source}: ${errorMessage(failure)}`, { cause: failure });
}

async function add(archive: Pack, path: string, { name, onSkip }: PackOptions): Promise<void> {
  const stats = await lstat(path);
  const header = { name, mode: stats.mode & 0o7777, mtime: stats.mtime, uid: stats.uid, gid: stats.gid };
  if (stats.isFile()) {
    await pipeline(createReadStream(path), archive.entry({ ...header, size: stats.size }) as unknown as Writable);
  } else if (stats.isSymbolicLink()) {
    archive.entry({ ...header, type: 'symlink', linkname: await readlink(path) });
  } else if (stats.isDirectory()) {
    // The folder that is copied into keeps its own owner and mode.
    if (name !== '.') archive.entry({ ...header, type: 'directory' });
    for (const child of await readdir(path))
      await add(archive, join(path, child), { name: posix.join(name, child), onSkip });
  } else onSkip(`skipping ${path}, which is no file, folder or link`);
}
