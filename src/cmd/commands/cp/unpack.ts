// The archive comes from a container, which may be hostile. It is therefore unpacked into a new staging directory, in
// which no symbolic link is ever created, and only then moved into place, without following any link that is there.
import { constants, type Stats } from 'node:fs';
import fs, { type FileHandle } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import { type TarHeader, TYPE_FLAG } from '../../../base/tar/header.ts';
import { readTar } from '../../../base/tar/reader.ts';

const SKIPPED_TYPES: Readonly<Record<string, string>> = {
  [TYPE_FLAG.symlink]: 'symlink',
  [TYPE_FLAG.char]: 'character-device',
  [TYPE_FLAG.block]: 'block-device',
  [TYPE_FLAG.fifo]: 'fifo',
};

interface UnpackOptions {
  /** The file or directory that was asked for, or `.` for a directory's content. */
  readonly name: string;
  /** The copy's path. If that is an existing directory, a file goes into it, and a directory is merged with it. */
  readonly destination: string;
  /** Rejects if the sender has failed, in which case nothing is kept. */
  readonly complete?: Promise<void>;
  readonly onSkip: (message: string) => void;
}

export async function unpackArchive(archive: Readable, options: UnpackOptions): Promise<void> {
  const { name, destination } = options;
  // The copy is renamed into place, which would replace a file such as /dev/null or /dev/stdout.
  assertNotSpecial(destination, await fs.stat(destination).catch(ignoring('ENOENT')));
  // The user's own path may lead through links.
  const existing = await fs.realpath(destination).catch(ignoring('ENOENT'));
  const isDirectory = existing !== undefined && (await fs.stat(existing)).isDirectory();
  const parent = isDirectory ? existing : dirname(existing ?? destination);
  await fs.mkdir(parent, { recursive: true });
  const staging = await fs.mkdtemp(join(parent, '.lxpod-cp-'));
  try {
    const copy = join(staging, 'copy');
    await unpackInto(copy, archive, options);
    await options.complete;
    const copied = await fs.lstat(copy).catch(ignoring('ENOENT'));
    if (!copied) throw new LxpodError('not-found', `${name} is not a file or a directory, so nothing was copied`);
    // A file goes into the directory only under the name that the user gave, never one that the container chose.
    const goesInside = copied.isFile() && name !== '.' && (isDirectory || destination.endsWith('/'));
    if (goesInside) await fs.mkdir(destination, { recursive: true });
    const moves = await planMoves(copy, goesInside ? join(destination, name) : (existing ?? destination));
    for (const [from, to] of moves) await fs.rename(from, to);
  } finally {
    await fs.rm(staging, { recursive: true, force: true });
  }
}

async function unpackInto(root: string, archive: Readable, options: UnpackOptions): Promise<void> {
  let file: FileHandle | undefined;
  try {
    for await (const item of readTar(archive)) {
      if (Buffer.isBuffer(item)) {
        await file?.writeFile(item);
        continue;
      }
      await file?.close();
      file = await createEntry(item, root, options);
    }
  } finally {
    await file?.close();
  }
}

/** Creates what a header describes. For a regular file, it returns the open file, to which the content goes. */
async function createEntry(header: TarHeader, root: string, options: UnpackOptions): Promise<FileHandle | undefined> {
  const decode = (bytes: string): string => Buffer.from(bytes, 'latin1').toString();
  const path = stagingPathOf(decode(header.path), root, options);
  // setuid and setgid are dropped, because they would let a container hand out this user's rights.
  const mode = header.mode & 0o777;
  if (header.type === TYPE_FLAG.directory) await fs.mkdir(path, { recursive: true, mode: mode | 0o700 });
  else if (header.type === TYPE_FLAG.file || header.type === TYPE_FLAG.hardLink) {
    await fs.mkdir(dirname(path), { recursive: true });
    if (header.type === TYPE_FLAG.file) return fs.open(path, 'w', mode);
    await fs.copyFile(stagingPathOf(decode(header.link), root, options), path, constants.COPYFILE_EXCL);
  } else options.onSkip(`skipping the ${SKIPPED_TYPES[header.type] ?? 'special file'} ${decode(header.path)}`);
  return undefined;
}

function stagingPathOf(member: string, root: string, { name }: UnpackOptions): string {
  const parts = member.split('/').filter((part) => part !== '' && part !== '.');
  if (member.startsWith('/') || parts.includes('..') || (name !== '.' && parts.shift() !== name)) {
    const message = `the container sent ${JSON.stringify(member)}, which is outside what was asked for`;
    throw new LxpodError('invalid', message);
  }
  return join(root, ...parts);
}

function assertNotSpecial(path: string, stats: Stats | undefined): void {
  if (!stats || stats.isFile() || stats.isDirectory() || stats.isSymbolicLink()) return;
  throw new LxpodError('invalid', `${path} is a device, a pipe or a socket, which a copy would replace`, {
    hint: "To print a container's file, use `lxpod exec POD -- cat FILE`.",
  });
}

/** No move follows a link: rename(2) replaces links, and only real directories are merged. */
async function planMoves(from: string, to: string): Promise<[from: string, to: string][]> {
  const [source, target] = [await fs.lstat(from), await fs.lstat(to).catch(ignoring('ENOENT'))];
  assertNotSpecial(to, target);
  if (target && source.isDirectory() !== target.isDirectory()) {
    const what = target.isDirectory() ? 'a directory' : target.isSymbolicLink() ? 'a link' : 'a file';
    const sent = source.isFile() ? 'file' : 'directory';
    throw new LxpodError('exists', `${to} is ${what}, and the container's is a ${sent}`);
  }
  if (!target?.isDirectory()) return [[from, to]];
  const children = await fs.readdir(from);
  return (await Promise.all(children.map((child) => planMoves(join(from, child), join(to, child))))).flat();
}
