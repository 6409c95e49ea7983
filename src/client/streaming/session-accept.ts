import { LxpodError } from '../../base/errors.ts';
import { WebSocketChannels } from './channels.ts';
import type { Stream } from './lane.ts';
import { LIMITS } from './limits.ts';
import {
  BASE64_PROTOCOLS,
  CHANNEL,
  REMOTE_COMMAND_PROTOCOLS,
  type StreamName,
  type StreamOptions,
  protocolVersion,
} from './protocol.ts';
import { SpdyConnection } from './spdy/connection.ts';
import { acceptSpdy, acceptWebSocket, type Upgrade, isWebSocketRequest } from './upgrade.ts';

/** The client of an exec or an attach, whichever transport it came by. */
export interface ClientConnection {
  readonly version: number;
  readonly streams: ReadonlyMap<StreamName, Stream>;
  readonly closed: Promise<LxpodError | void>;
  close(): void;
}

/** Throws at once if it refuses the upgrade, and resolves when the client's streams are there. */
export function acceptClient(upgrade: Upgrade, options: StreamOptions): Promise<ClientConnection> {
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
