import type { Socket } from 'node:net';
import { PassThrough, type Readable } from 'node:stream';
import type { Context } from '../context.ts';
import type { Session, SessionOptions } from '../types.ts';
import { placesOf } from './places.ts';
import { askRelay } from './relay.ts';
import { runningContainer } from './running.ts';

/** A client whose input has ended still gets the answer to its last line. */
const LINGER_MS = 500;

export async function attach(context: Context, id: string, options: SessionOptions): Promise<Session> {
  const container = runningContainer(context, id);
  const { config } = container;
  const { relaySocket } = placesOf(context, container.id);
  const sockets: Socket[] = [];
  const detach = (): void => sockets.forEach((socket) => socket.destroy());
  const open = async (stream: 'stdin' | 'stdout' | 'stderr'): Promise<Socket> => {
    const socket = await askRelay(relaySocket, stream).catch((error: unknown) => {
      detach();
      throw error;
    });
    sockets.push(socket);
    return socket;
  };

  // The outputs first, so that nothing which the input causes is missed.
  const stdout = outputOf(await open('stdout'));
  const stderr = outputOf(await open('stderr'));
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
      askRelay(relaySocket, `resize ${columns} ${rows}`).then(
        (socket) => socket.destroy(),
        () => {},
      );
    },
    close: async () => detach(),
  };
}

/** A stream that ends in good order however the connection does. */
function outputOf(socket: Socket): { stream: Readable; ended: Promise<unknown> } {
  const stream = socket.pipe(new PassThrough());
  const ended = socket.destroyed ? Promise.resolve() : new Promise((resolve) => socket.once('close', resolve));
  return { stream, ended: ended.then(() => stream.end()) };
}
