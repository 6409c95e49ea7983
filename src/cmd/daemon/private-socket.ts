import { once } from 'node:events';
import { chmod, lstat, mkdir, mkdtemp, open, rename, rm } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { dirname, join, resolve } from 'node:path';
import { ignoring, LxpodError, errorMessage } from '../../base/errors.ts';
import type { Component } from './components.ts';

/** What fits in a `sockaddr_un`. Node.js would cut a longer path short without a word. */
const MAX_PATH_BYTES = 107;

/**
 * Listens on a Unix socket that only its owner can reach. It is made in a private folder and then moved, so it is never
 * open to others, and it replaces a dead daemon's socket in one step. Closing leaves the connections to the caller.
 */
export async function listenOnPrivateSocket(
  path: string,
  onConnection: (socket: Socket) => void,
  onWarning: (error: unknown) => void,
): Promise<Component> {
  const server = createServer(onConnection);
  try {
    await checkVacant(path);
    await mkdir(dirname(path), { recursive: true });
    const draft = await mkdtemp(join(dirname(path), '.lxpod-'));
    const directory = await open(draft);
    try {
      // The draft's own path may be too long where the final one isn't.
      await once(server.listen(`/proc/self/fd/${directory.fd}/lxpod-draft.sock`), 'listening');
      await chmod(join(draft, 'lxpod-draft.sock'), 0o600);
      await rename(join(draft, 'lxpod-draft.sock'), path);
    } finally {
      await directory.close();
      await rm(draft, { recursive: true });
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

async function checkVacant(path: string): Promise<void> {
  if (Buffer.byteLength(resolve(path)) > MAX_PATH_BYTES) throw new Error(`the path has over ${MAX_PATH_BYTES} bytes`);
  const present = await lstat(path).catch(ignoring('ENOENT'));
  if (!present) return;
  if (!present.isSocket()) throw new Error('something other than a socket is there');
  const probe = connect({ path });
  const answered = await once(probe, 'connect').catch(ignoring('ECONNREFUSED'));
  probe.destroy();
  if (answered) throw new Error('another program is listening there');
}
