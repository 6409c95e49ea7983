import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { LxpodError } from '../../errors.ts';

/** Relays of earlier releases run on after an upgrade, so these requests must keep their meaning. */
export type RelayRequest = 'wait' | 'stdin' | 'stdout' | 'stderr' | 'reopen' | `resize ${number} ${number}`;

const ACCEPTED = 'done\n';

/** Makes a request of a container's relay, and returns the connection, which then carries the stream. */
export async function askRelay(path: string, request: RelayRequest): Promise<Socket> {
  const socket = connect(path);
  // A relay that has ended shows as a closed connection.
  socket.on('error', () => {});
  socket.write(`${request}\n`);
  const closed = new Promise<void>((resolve) => socket.once('close', () => resolve()));
  await Promise.race([once(socket, 'readable').catch(() => {}), closed]);
  const answer = String(socket.read(ACCEPTED.length) ?? '');
  if (answer === ACCEPTED) return socket;
  const reason = (answer + String(socket.read() ?? '')).replace(/^error /, '').trim();
  socket.destroy();
  throw reason ? new LxpodError('failed', reason) : new LxpodError('wrong-state', 'the container is not running');
}
