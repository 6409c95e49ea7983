// Writes a volume's files in the layout of kubelet's AtomicWriter, which programs that watch their configuration rely
// on. Each top-level name is a symlink through `..data`, and `..data` is a symlink to the current version's directory.
// Renaming `..data` therefore updates every file at once.
import {
  chmod,
  chown,
  mkdir,
  mkdtemp,
  readdir,
  readFile,
  realpath,
  rename,
  rm,
  symlink,
  writeFile,
} from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { SET_GROUP_ID } from './empty-dir.ts';
import type { Payload } from './types.ts';

const DATA_LINK = '..data';
const NEW_DATA_LINK = '..data_tmp';
const GROUP_READ_MODE = 0o440;

export async function writeAtomically(directory: string, files: Payload, fsGroup: number | undefined): Promise<void> {
  const version = (await findCurrentVersion(directory, files)) ?? (await writeNewVersion(directory, files, fsGroup));
  const names = new Set([...files.keys()].map((path) => path.split('/')[0] ?? path));
  const present = await readdir(directory);
  for (const name of names) if (!present.includes(name)) await symlink(`${DATA_LINK}/${name}`, join(directory, name));
  for (const name of present) {
    if (!names.has(name) && name !== DATA_LINK && name !== version)
      await rm(join(directory, name), { recursive: true });
  }
}

/** Returns the name of the current version's directory if it already holds exactly these files. */
async function findCurrentVersion(directory: string, files: Payload): Promise<string | undefined> {
  const current = await realpath(join(directory, DATA_LINK)).catch(ignoring('ENOENT'));
  if (!current) return undefined;
  const entries = (await readdir(current, { recursive: true, withFileTypes: true })).filter((entry) => entry.isFile());
  if (entries.length !== files.size) return undefined;
  for (const entry of entries) {
    const path = join(entry.parentPath, entry.name);
    if (!files.get(relative(current, path))?.content.equals(await readFile(path))) return undefined;
  }
  return basename(current);
}

async function writeNewVersion(directory: string, files: Payload, fsGroup: number | undefined): Promise<string> {
  const stamp = new Date().toISOString().slice(0, 19).replace(/\D/g, '_');
  const version = await mkdtemp(join(directory, `..${stamp}.`));
  const own = async (path: string, mode: number, groupBits: number): Promise<void> => {
    if (fsGroup !== undefined) await chown(path, -1, fsGroup);
    await chmod(path, fsGroup === undefined ? mode : mode | groupBits);
  };
  try {
    const directories = new Set([version]);
    for (const [name, { content, mode, owner }] of files) {
      const path = join(version, name);
      if (!directories.has(dirname(path))) await mkdir(dirname(path), { recursive: true });
      for (let parent = dirname(path); !directories.has(parent); parent = dirname(parent)) directories.add(parent);
      await writeFile(path, content, { mode: 0o600 });
      if (owner !== undefined) await chown(path, owner, -1);
      await own(path, mode, GROUP_READ_MODE);
    }
    for (const path of directories) await own(path, 0o755, SET_GROUP_ID);
    await rm(join(directory, NEW_DATA_LINK), { force: true });
    await symlink(basename(version), join(directory, NEW_DATA_LINK));
    await rename(join(directory, NEW_DATA_LINK), join(directory, DATA_LINK));
  } catch (error) {
    await rm(version, { recursive: true, force: true });
    throw error;
  }
  return basename(version);
}
