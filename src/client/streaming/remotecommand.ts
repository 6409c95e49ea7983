// The server side of exec and attach, like the remotecommand package of kubelet's streaming server.
import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { LxpodError } from '../../base/errors.ts';
import type { Session } from '../../base/session.ts';
import { SpdyConnection } from './httpstream/spdy.ts';
import { LIMITS, type Stream } from './httpstream/stream.ts';
import { acceptSpdy, acceptWebSocket, isWebSocketRequest, type Upgrade } from './httpstream/upgrade.ts';
import { WebSocketChannels } from './httpstream/websocket.ts';
import {
  BASE64_PROTOCOLS,
  CHANNEL,
  decodeSizes,
  encodeResult,
  type ExecResult,
  protocolVersion,
  REMOTE_COMMAND_PROTOCOLS,
  type StreamName,
  type StreamOptions,
} from './protocol.ts';

/**
 * Serves one exec or attach over SPDY or WebSocket. If `start` fails, the error goes to the client. If the client
 * violates the protocol, it closes the socket and throws.
 */
export async function serveRemoteCommand(
  upgrade: Upgrade,
  options: StreamOptions,
  start: () => Promise<Session>,
): Promise<void> {
  const accepted = acceptClient(upgrade, options);
  // Opening the SPDY streams takes as long as a whole exec. Wait for them only if the command could miss input or a
  // terminal size.
  const starting = (options.stdin || options.tty ? accepted : Promise.resolve()).then(start);
  const started = starting.catch(() => undefined);
  const client = await accepted.catch(async (error: unknown) => {
    await (await started)?.close();
    throw error;
  });
  const { streams } = client;
  // Discard anything that the client sends on the output streams. Left unread, it would block the whole connection.
  for (const name of ['stdout', 'stderr', 'error'] as const) streams.get(name)?.resume();

  const result = await pipeSession(client, starting).catch((error: unknown): ExecResult => ({ error }));
  streams.get('stdin')?.unpipe().resume();
  if (result) streams.get('error')?.write(encodeResult(result, client.version));
  await Promise.allSettled([...streams.values()].map((stream) => finished(stream.end(), { readable: false })));
  client.close();
  const protocolError = await client.closed;
  if (protocolError) throw protocolError;
}

/** Connects the session to the client's streams until it ends. Returns undefined if the client disconnects first. */
async function pipeSession(
  { streams, closed }: ClientConnection,
  starting: Promise<Session>,
): Promise<ExecResult | undefined> {
  const session = await starting;
  try {
    pipeInput(streams.get('stdin'), session);
    const sizes = streams.get('resize');
    // A client that sends an invalid size loses resizing, but keeps its shell.
    if (sizes) handleResizes(sizes, session).catch(() => {});
    const outputs = [
      pipeOutput(session.stdout, streams.get('stdout')),
      pipeOutput(session.stderr, streams.get('stderr')),
    ];
    const ended = Promise.all([session.exit, ...outputs]).then(([code]) => ({ code }));
    return await Promise.race([ended, closed.then(() => undefined)]);
  } finally {
    await session.close();
  }
}

function pipeInput(stream: Stream | undefined, { stdin }: Session): void {
  if (!stream || !stdin) return void stream?.resume();
  // A command may close its input and keep running.
  const discard = (): unknown => stream.unpipe().resume();
  stdin.on('error', discard).on('close', discard);
  if (stream.destroyed) stdin.end();
  else stream.on('close', () => stdin.end()).pipe(stdin);
}

async function pipeOutput(output: Readable, stream: Stream | undefined): Promise<void> {
  if (!stream || stream.destroyed) output.resume();
  else output.pipe(stream, { end: false }).on('close', () => output.resume());
  // Treat an output that fails as ended. The exit code reports what happened.
  await finished(output, { writable: false }).catch(() => {});
}

async function handleResizes(stream: Stream, session: Session): Promise<void> {
  for await (const size of decodeSizes(stream)) session.resize(size);
}

/** The connection of an exec or attach client, over either transport. */
interface ClientConnection {
  readonly version: number;
  readonly streams: ReadonlyMap<StreamName, Stream>;
  readonly closed: Promise<LxpodError | void>;
  close(): void;
}

/** Resolves when the client has opened its streams. Throws synchronously if it rejects the upgrade. */
function acceptClient(upgrade: Upgrade, options: StreamOptions): Promise<ClientConnection> {
  const names: StreamName[] = ['error'];
  if (options.stdin) names.push('stdin');
  if (options.stdout) names.push('stdout');
  if (options.stderr && !options.tty) names.push('stderr');
  if (options.tty) names.push('resize');
  return isWebSocketRequest(upgrade)
    ? Promise.resolve(acceptWebSocketClient(upgrade, names))
    : acceptSpdyClient(upgrade, names);
}

function acceptWebSocketClient(upgrade: Upgrade, names: readonly StreamName[]): ClientConnection {
  const [socket, protocol] = acceptWebSocket(upgrade, [...REMOTE_COMMAND_PROTOCOLS, ...BASE64_PROTOCOLS]);
  const channels = new WebSocketChannels(socket, protocol);
  const streams = new Map(names.map((name) => [name, channels.stream(CHANNEL[name])]));
  // Clients wait for an empty message on the first channel that they read.
  const first = (['stdout', 'stderr'] as const).find((name) => streams.has(name)) ?? 'error';
  channels.send(CHANNEL[first], Buffer.alloc(0));
  return { version: protocolVersion(protocol), streams, closed: channels.closed, close: () => channels.close() };
}

function acceptSpdyClient(upgrade: Upgrade, asked: readonly StreamName[]): Promise<ClientConnection> {
  const version = protocolVersion(acceptSpdy(upgrade, REMOTE_COMMAND_PROTOCOLS));
  const names = asked.filter((name) => name !== 'resize' || version >= 3);
  const streams = new Map<StreamName, Stream>();
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => connection.destroy(), LIMITS.streamCreationTimeoutMs);
    const connection = new SpdyConnection(upgrade.socket, (stream, headers) => {
      const name = names.find((each) => each === headers.get('streamtype') && !streams.has(each));
      if (!name) return void stream.destroy();
      streams.set(name, stream);
      if (streams.size < names.length) return;
      clearTimeout(timer);
      resolve({ version, streams, closed: connection.closed, close: () => connection.linger() });
    });
    void connection.closed.then((protocolError) => {
      clearTimeout(timer);
      const missing = names.filter((name) => !streams.has(name));
      reject(protocolError ?? new LxpodError('invalid', `the client never opened its ${missing.join(' and ')} stream`));
    });
  });
}
