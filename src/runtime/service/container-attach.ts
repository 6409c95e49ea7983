import type { Socket } from 'node:net';
import { PassThrough, type Readable } from 'node:stream';
import type { Session, SessionOptions } from '../../base/session.ts';
import { requestShim } from '../shim/client.ts';
import { containerPaths } from '../store/container-paths.ts';
import { type Context, getRunningContainer } from './context.ts';

/** A client whose input has ended still gets the answer to its last line. */
const LINGER_MS = 500;

export async function attach(context: Context, id: string, options: SessionOptions): Promise<Session> {
  const container = getRunningContainer(context, id);
  const { config } = container;
  const { shimSocket } = containerPaths(context, container.id);
  const sockets: Socket[] = [];
  const detach = (): void => sockets.forEach((socket) => socket.destroy());
  const open = async (stream: 'stdin' | 'stdout' | 'stderr'): Promise<Socket> => {
    const socket = await requestShim(shimSocket, stream).catch((error: unknown) => {
      detach();
      throw error;
    });
    sockets.push(socket);
    return socket;
  };

  // The outputs first, so that nothing which the input causes is missed.
  const stdout = toOutput(await open('stdout'));
  const stderr = toOutput(await open('stderr'));
  const stdin = options.stdin && config.stdin ? await open('stdin') : undefined;
  // Unless the end of its input reaches the container, nothing else would end the session.
  if (!config.stdinOnce || config.tty) stdin?.once('finish', () => setTimeout(detach, LINGER_MS));
  return {
    stdin,
    stdout: stdout.stream,
    stderr: stderr.stream,
    exit: Promise.all([stdout.ended, stderr.ended]).then(() => 0),
    resize({ columns, rows }) {
      // A container that has just ended needs no size.
      requestShim(shimSocket, `resize ${columns} ${rows}`).then(
        (socket) => socket.destroy(),
        () => {},
      );
    },
    close: async () => detach(),
  };
}

/** A stream that ends in good order however the connection does. */
function toOutput(socket: Socket): { stream: Readable; ended: Promise<unknown> } {
  const stream = socket.pipe(new PassThrough());
  const ended = socket.destroyed ? Promise.resolve() : new Promise((resolve) => socket.once('close', resolve));
  return { stream, ended: ended.then(() => stream.end()) };
}
