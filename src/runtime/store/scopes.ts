// A scope is a set of Pods with one owner, like a containerd namespace with a lock. Each has its own directory.
import { createHash, randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import { makeTraversableDirectory, removeIfEmpty } from '../../base/host/files.ts';
import { listMatching, SCOPE_NAME } from '../../base/host/own-files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { type Lock, tryLock } from '../../base/state/lock.ts';
import type { ContainerRecord, SandboxRecord } from './records.ts';
import { Store } from './store.ts';

interface Scope {
  /** The path for the owner's spawner socket. It is short, as socket paths must be. */
  readonly socket: string;
  release(): Promise<void>;
}

const LOCK_FILE = 'lock';

/** Lists the scopes on this host, whether or not they are open. */
export function listScopes(paths: Paths): Promise<string[]> {
  return listMatching(join(paths.state, 'runtime'), SCOPE_NAME);
}

/** Returns a scope's stores, which are empty until they are loaded. Only the scope's owner may write to them. */
export function scopeStores(
  paths: Paths,
  scope: string,
): { sandboxes: Store<SandboxRecord>; containers: Store<ContainerRecord> } {
  const directory = join(paths.state, 'runtime', scope);
  return {
    sandboxes: new Store('sandbox', join(directory, 'sandboxes')),
    containers: new Store('container', join(directory, 'containers')),
  };
}

/** Makes this process the only owner of a scope's records. */
export async function acquireScope(paths: Paths, name: string): Promise<Scope> {
  const parent = join(paths.state, 'runtime');
  const directory = join(parent, name);
  await mkdir(parent, { recursive: true, mode: 0o700 });
  await makeTraversableDirectory(paths.run);
  // If the directory vanishes meanwhile, it had an owner that is just releasing it.
  const lock = existsSync(directory)
    ? await tryLock(join(directory, LOCK_FILE)).catch(ignoring('ENOENT'))
    : await createLocked(parent, directory);
  if (!lock) throw new LxpodError('exists', `another lxpod is in charge of the Pods in ${directory}`);
  return {
    socket: join(paths.run, `spawner-${createHash('sha256').update(directory).digest('hex').slice(0, 16)}`),
    async release() {
      const parts = ['sandboxes', 'containers'].map((part) => join(directory, part));
      for (const part of parts) await removeIfEmpty(part);
      if (!parts.some((part) => existsSync(part))) await rm(join(directory, LOCK_FILE), { force: true });
      // This fails while another process inspects the scope. That process then removes the directory itself.
      await removeIfEmpty(directory);
      await lock.release();
    },
  };
}

/** A new scope appears with its lock already held, so that no other process takes it for an abandoned one. */
async function createLocked(parent: string, directory: string): Promise<Lock | undefined> {
  const temporary = join(parent, `.${randomBytes(8).toString('hex')}`);
  const lock = await tryLock(join(temporary, LOCK_FILE));
  try {
    await rename(temporary, directory);
    return lock;
  } catch (error) {
    await lock?.release();
    await rm(temporary, { recursive: true });
    if (hasCode(error, 'ENOTEMPTY')) return undefined;
    throw error;
  }
}
