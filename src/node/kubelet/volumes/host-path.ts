import type { Stats } from 'node:fs';
import { mkdir, stat, writeFile } from 'node:fs/promises';
import { ignoring, LxpodError } from '../../../base/errors.ts';

interface PathType {
  readonly noun: string;
  readonly matches: (found: Stats) => boolean;
  readonly create?: (path: string) => Promise<unknown>;
}

const directory: PathType = { noun: 'directory', matches: (found) => found.isDirectory() };
const file: PathType = { noun: 'file', matches: (found) => found.isFile() };
const makeDirectory = (path: string): Promise<unknown> => mkdir(path, { recursive: true, mode: 0o755 });

const HOST_PATH_TYPES: Readonly<Record<string, PathType>> = {
  '': { noun: 'path', matches: () => true, create: makeDirectory },
  Directory: directory,
  DirectoryOrCreate: { ...directory, create: makeDirectory },
  File: file,
  FileOrCreate: { ...file, create: (path) => writeFile(path, '', { flag: 'a', mode: 0o644 }) },
  Socket: { noun: 'socket file', matches: (found) => found.isSocket() },
  CharDevice: { noun: 'character device', matches: (found) => found.isCharacterDevice() },
  BlockDevice: { noun: 'block device', matches: (found) => found.isBlockDevice() },
};

/** Throws unless `path` is of the given hostPath type. Creates a missing path if the type allows that. */
export async function checkHostPath(path: string, typeName: string): Promise<void> {
  const type = HOST_PATH_TYPES[typeName];
  if (!type) throw new LxpodError('invalid', `${typeName} is an invalid volume type`);
  const found = await stat(path).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (!found && type.create) await type.create(path);
  else if (!found || !type.matches(found)) {
    throw new LxpodError('invalid', `hostPath type check failed: ${path} is not a ${type.noun}`);
  }
}
