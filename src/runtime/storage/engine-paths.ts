// LXD's snap mounts its pools in a mount namespace of its own. The host sees only their empty mount points there.
import { readlink, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../base/errors.ts';
import type { Installation } from '../engine/installation.ts';

type EngineLocation = Pick<Installation, 'daemon' | 'directory'>;

/** Returns a path in a pool, as the engine sees it. */
export function poolPath({ directory }: EngineLocation, pool: string, ...below: string[]): string {
  return join(directory, 'storage-pools', pool, ...below);
}

/**
 * Returns the path by which lxpod can read and write what the engine has at `path`. It is valid only until the engine
 * restarts, so don't store it. It may lead into another mount namespace, so don't resolve its links or use it as a
 * mount's source.
 */
export async function viaEngineNamespace({ daemon }: EngineLocation, path: string): Promise<string> {
  const [own, engines] = await Promise.all([readlink('/proc/self/ns/mnt'), readlink(`/proc/${daemon.pid}/ns/mnt`)]);
  return own === engines ? path : `/proc/${daemon.pid}/root${path}`;
}

/** Whether the host sees the same directory at `path` as the engine does, and can therefore mount it in a container. */
export async function isVisibleToHost(location: EngineLocation, path: string): Promise<boolean> {
  const translated = await viaEngineNamespace(location, path);
  if (translated === path) return true;
  const [ours, theirs] = await Promise.all(
    [path, translated].map((each) => stat(each, { bigint: true }).catch(ignoring('ENOENT'))),
  );
  return ours?.dev === theirs?.dev && ours?.ino === theirs?.ino;
}
