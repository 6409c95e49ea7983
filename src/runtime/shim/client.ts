// The client of a container's shim, the process that holds its streams and writes its log.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { waitUntil } from '../../base/concurrency.ts';
import { hasCode, LxpodError } from '../../base/errors.ts';

/** Shims of earlier releases keep running after an upgrade, so these requests must keep their meaning. */
type ShimRequest = 'wait' | 'stdin' | 'stdout' | 'stderr' | 'reopen' | `resize ${number} ${number}`;

const ACCEPTED = 'done\n';
const TIMEOUT_MS = 60_000;

/**
 * Sends a request to a shim, and returns the connection, which then carries the requested stream. It throws
 * `wrong-state` only if the shim has exited.
 */
export async function requestShim(path: string, request: ShimRequest): Promise<Socket> {
  const socket = await waitUntil(() => tryRequest(path, request), TIMEOUT_MS);
  if (!socket) throw new LxpodError('timeout', "the container's shim does not answer");
  return socket;
}

/** Returns undefined if the shim hangs up without a reply, as it does when an overloaded lxpod is slow to write. */
async function tryRequest(path: string, request: ShimRequest): Promise<Socket | undefined> {
  const socket = connect(path);
  let socketError: unknown;
  socket.on('error', (error) => (socketError = error));
  socket.write(`${request}\n`);
  const closed = new Promise<void>((resolve) => socket.once('close', () => resolve()));
  await Promise.race([once(socket, 'readable').catch(() => {}), closed]);
  const reply = String(socket.read(ACCEPTED.length) ?? '');
  if (reply === ACCEPTED) return socket;
  const reason = (reply + String(socket.read() ?? '')).replace(/^error /, '').trim();
  socket.destroy();
  if (hasCode(socketError, 'ENOENT', 'ECONNREFUSED'))
    throw new LxpodError('wrong-state', 'the container is not running');
  if (reason) throw new LxpodError('failed', reason);
  return undefined;
}
