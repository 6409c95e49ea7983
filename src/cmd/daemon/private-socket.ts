import { once } from 'node:events';
import { chmod, lstat, mkdir, mkdtemp, open, rename, rm } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { dirname, join, resolve } from 'node:path';
import { errorMessage, ignoring, LxpodError } from '../../base/errors.ts';
import type { Component } from './components.ts';

/** The size of `sun_path`. Node.js would silently truncate a longer path. */
const MAX_PATH_BYTES = 107;

/**
 * Listens on a Unix socket that only its owner can reach. The socket is created in a private directory and then
 * renamed, so it is never open to other users, and it replaces a dead daemon's socket atomically. Closing the component
 * leaves the open connections to the caller.
 */
export async function listenOnPrivateSocket(
  path: string,
  onConnection: (socket: Socket) => void,
  onWarning: (error: unknown) => void,
): Promise<Component> {
  const server = createServer(onConnection);
  try {
    await checkAvailable(path);
    await mkdir(dirname(path), { recursive: true });
    const staging = await mkdtemp(join(dirname(path), '.lxpod-'));
    const directory = await open(staging);
    try {
      // Bind through /proc, because the staging path may be too long even if the final path isn't.
      await once(server.listen(`/proc/self/fd/${directory.fd}/lxpod-draft.sock`), 'listening');
      await chmod(join(staging, 'lxpod-draft.sock'), 0o600);
      await rename(join(staging, 'lxpod-draft.sock'), path);
    } finally {
      await directory.close();
      await rm(staging, { recursive: true });
    }
  } catch (cause) {
    server.close();
    throw new LxpodError('failed', `cannot listen on ${path}: ${errorMessage(cause)}`, { cause });
  }
  server.on('error', onWarning);
  return {
    close() {
      server.close();
      return rm(path, { force: true });
    },
  };
}

async function checkAvailable(path: string): Promise<void> {
  if (Buffer.byteLength(resolve(path)) > MAX_PATH_BYTES) throw new Error(`the path has over ${MAX_PATH_BYTES} bytes`);
  const existing = await lstat(path).catch(ignoring('ENOENT'));
  if (!existing) return;
  if (!existing.isSocket()) throw new Error('something other than a socket is there');
  const probe = connect({ path });
  const answered = await once(probe, 'connect').catch(ignoring('ECONNREFUSED'));
  probe.destroy();
  if (answered) throw new Error('another program is listening there');
}
