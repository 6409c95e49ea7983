// The archive comes from a container, which may be hostile. So it is unpacked into a new folder, in which no link is
// ever made, and only then moved to its place, without following any link that is there.
import { constants, type Stats } from 'node:fs';
import {
  copyFile,
  lstat,
  mkdir,
  mkdtemp,
  open,
  readdir,
  realpath,
  rename,
  rm,
  stat,
  writeFile,
} from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { extract, type Header } from 'tar-stream';
import { ignoring, LxpodError } from '../../../base/errors.ts';

export interface UnpackOptions {
  /** The one file or folder that was asked for, or `.` for a folder's content. */
  readonly name: string;
  /** What it becomes. A file goes into a folder that exists, and a folder is merged with it. */
  readonly destination: string;
  /** Rejects if the sender failed, and then nothing is kept. */
  readonly complete?: Promise<void>;
  readonly onSkip: (message: string) => void;
}

export async function unpackArchive(archive: Readable, options: UnpackOptions): Promise<void> {
  const { name, destination } = options;
  // The copy is renamed into place, which would replace a file such as /dev/null or /dev/stdout.
  refuseSpecial(destination, await stat(destination).catch(ignoring('ENOENT')));
  // The user's own path may lead through links.
  const existing = await realpath(destination).catch(ignoring('ENOENT'));
  const isDirectory = existing !== undefined && (await stat(existing)).isDirectory();
  const parent = isDirectory ? existing : dirname(existing ?? destination);
  await mkdir(parent, { recursive: true });
  const staging = await mkdtemp(join(parent, '.lxpod-cp-'));
  try {
    const copy = join(staging, 'copy');
    await unpackInto(copy, archive, options);
    await options.complete;
    const copied = await lstat(copy).catch(ignoring('ENOENT'));
    if (!copied) throw new LxpodError('not-found', `${name} is no file or folder, so nothing was copied`);
    // Only a name that the user gave may become a file in the folder.
    const goesInside = copied.isFile() && name !== '.' && (isDirectory || destination.endsWith('/'));
    if (goesInside) await mkdir(destination, { recursive: true });
    const moves = await planMoves(copy, goesInside ? join(destination, name) : (existing ?? destination));
    for (const [from, to] of moves) await rename(from, to);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

async function unpackInto(root: string, archive: Readable, options: UnpackOptions): Promise<void> {
  const entries = extract();
  finished(archive, { writable: false }).catch((error: Error) => entries.destroy(error));
  archive.pipe(entries as unknown as Writable);
  // An entry that was cut off before its reading began would neither end nor fail.
  const broken = new Promise((_, reject) => entries.on('error', reject));
  broken.catch(() => {});
  for await (const entry of entries) {
    const { header } = entry;
    const path = placeOf(header.name, root, options);
    if (header.type === 'directory') await mkdir(path, { recursive: true, mode: modeOf(header) | 0o700 });
    else if (header.type === 'file' || header.type === 'contiguous-file' || header.type === 'link') {
      await mkdir(dirname(path), { recursive: true });
      if (header.type === 'link')
        await copyFile(placeOf(header.linkname, root, options), path, constants.COPYFILE_EXCL);
      else {
        const file = await open(path, 'w', modeOf(header));
        await Promise.race([broken, writeFile(file, entry as AsyncIterable<Buffer>)]).finally(() => file.close());
      }
    } else options.onSkip(`skipping the ${header.type ?? 'special file'} ${header.name}`);
    entry.resume();
  }
}

/** Without setuid and setgid, which would let a container hand out this user's rights. */
function modeOf({ mode }: Header): number {
  return mode & 0o777;
}

function placeOf(member: string, root: string, { name }: UnpackOptions): string {
  const parts = member.split('/').filter((part) => part !== '' && part !== '.');
  if (member.startsWith('/') || parts.includes('..') || (name !== '.' && parts.shift() !== name)) {
    throw new LxpodError(
      'invalid',
      `the container sent ${JSON.stringify(member)}, which is outside what was asked for`,
    );
  }
  return join(root, ...parts);
}

function refuseSpecial(path: string, stats: Stats | undefined): void {
  if (!stats || stats.isFile() || stats.isDirectory() || stats.isSymbolicLink()) return;
  throw new LxpodError('invalid', `${path} is a device, a pipe or a socket, which a copy would replace`, {
    hint: "To print a container's file, use `lxpod exec POD -- cat FILE`.",
  });
}

/** rename(2) replaces a link rather than following it, and a folder is merged only with a real folder. */
async function planMoves(from: string, to: string): Promise<[from: string, to: string][]> {
  const [source, target] = [await lstat(from), await lstat(to).catch(ignoring('ENOENT'))];
  refuseSpecial(to, target);
  if (target && source.isDirectory() !== target.isDirectory()) {
    const what = target.isDirectory() ? 'a folder' : target.isSymbolicLink() ? 'a link' : 'a file';
    throw new LxpodError('exists', `${to} is ${what}, and the container's is a ${source.isFile() ? 'file' : 'folder'}`);
  }
  if (!target?.isDirectory()) return [[from, to]];
  const children = await readdir(from);
  return (await Promise.all(children.map((child) => planMoves(join(from, child), join(to, child))))).flat();
}
