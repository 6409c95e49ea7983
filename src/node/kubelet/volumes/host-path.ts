import type { Stats } from 'node:fs';
import { mkdir, stat, writeFile } from 'node:fs/promises';
import { ignoring, LxpodError } from '../../../base/errors.ts';

interface PathType {
  readonly noun: string;
  readonly fits: (found: Stats) => boolean;
  readonly make?: (path: string) => Promise<unknown>;
}

const directory: PathType = { noun: 'directory', fits: (found) => found.isDirectory() };
const file: PathType = { noun: 'file', fits: (found) => found.isFile() };
const makeDirectory = (path: string): Promise<unknown> => mkdir(path, { recursive: true, mode: 0o755 });

const TYPES: Readonly<Record<string, PathType>> = {
  '': { noun: 'path', fits: () => true, make: makeDirectory },
  Directory: directory,
  DirectoryOrCreate: { ...directory, make: makeDirectory },
  File: file,
  FileOrCreate: { ...file, make: (path) => writeFile(path, '', { flag: 'a', mode: 0o644 }) },
  Socket: { noun: 'socket file', fits: (found) => found.isSocket() },
  CharDevice: { noun: 'character device', fits: (found) => found.isCharacterDevice() },
  BlockDevice: { noun: 'block device', fits: (found) => found.isBlockDevice() },
};

/** Throws unless `path` is of this hostPath type. A missing one is made, where the type says so. */
export async function checkHostPath(path: string, typeName: string): Promise<void> {
  const type = TYPES[typeName];
  if (!type) throw new LxpodError('invalid', `${typeName} is an invalid volume type`);
  const found = await stat(path).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (!found && type.make) await type.make(path);
  else if (!found || !type.fits(found)) {
    throw new LxpodError('invalid', `hostPath type check failed: ${path} is not a ${type.noun}`);
  }
}
