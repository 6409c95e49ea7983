import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../errors.ts';
import type { Paths } from '../host/paths.ts';
import { tryLock } from '../store/lock.ts';

export interface Scope {
  readonly folder: string;
  release(): Promise<void>;
}

const LOCK_FILE = 'lock';

/** The names of the scopes on this machine, open or not. */
export async function listScopes(paths: Paths): Promise<string[]> {
  return (await readdir(join(paths.state, 'runtime')).catch(ignoring('ENOENT'))) ?? [];
}

/** Makes this process the only owner of a scope's records. */
export async function takeScope(paths: Paths, name: string): Promise<Scope> {
  const folder = join(paths.state, 'runtime', name);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const lock = await tryLock(join(folder, LOCK_FILE));
  if (!lock) throw new LxpodError('exists', `another lxpod is in charge of the Pods in ${folder}`);
  return {
    folder,
    async release() {
      const parts = (await readdir(folder)).filter((part) => part !== LOCK_FILE);
      const contents = await Promise.all(parts.map((part) => readdir(join(folder, part))));
      if (contents.flat().length === 0) await rm(folder, { recursive: true, force: true });
      await lock.release();
    },
  };
}
