import type { Socket } from 'node:net';
import { PassThrough, type Readable } from 'node:stream';
import type { Session, SessionOptions } from '../../base/session.ts';
import { requestShim } from '../shim/client.ts';
import { containerPaths } from '../store/container-paths.ts';
import { type Context, getRunningContainer } from './context.ts';

/** How long a session stays open after its input ends, so that the client gets the response to its last line. */
const LINGER_MS = 500;

/** Implements `Runtime.attach`. Each stream is a connection to the container's shim. */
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

  // The outputs are opened first, so that no output in response to the input is missed.
  const stdout = toOutput(await open('stdout'));
  const stderr = toOutput(await open('stderr'));
  const stdin = options.stdin && config.stdin ? await open('stdin') : undefined;
  // Unless the end of the input reaches the container, nothing else would end the session.
  if (!config.stdinOnce || config.tty) stdin?.once('finish', () => setTimeout(detach, LINGER_MS));
  return {
    stdin,
    stdout: stdout.stream,
    stderr: stderr.stream,
    exit: Promise.all([stdout.ended, stderr.ended]).then(() => 0),
    resize({ columns, rows }) {
      // An error is ignored, because it means that the container has just exited.
      requestShim(shimSocket, `resize ${columns} ${rows}`).then(
        (socket) => socket.destroy(),
        () => {},
      );
    },
    close: async () => detach(),
  };
}

/** Wraps a socket in a stream that ends normally, even if the connection breaks. */
function toOutput(socket: Socket): { stream: Readable; ended: Promise<unknown> } {
  const stream = socket.pipe(new PassThrough());
  const ended = socket.destroyed ? Promise.resolve() : new Promise((resolve) => socket.once('close', resolve));
  return { stream, ended: ended.then(() => stream.end()) };
}
