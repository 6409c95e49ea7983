import { LxpodError } from '../../base/errors.ts';
import { Channels } from './channels.ts';
import type { Lane } from './lane.ts';
import { LIMITS } from './limits.ts';
import {
  BASE64_PROTOCOLS,
  CHANNEL,
  SESSION_PROTOCOLS,
  type StreamName,
  type StreamOptions,
  versionOf,
} from './protocol.ts';
import { SpdyConnection } from './spdy/connection.ts';
import { acceptSpdy, acceptWebSocket, type Upgrade, wantsWebSocket } from './upgrade.ts';

/** The client of an exec or an attach, whichever transport it came by. */
export interface Peer {
  readonly version: number;
  readonly lanes: ReadonlyMap<StreamName, Lane>;
  readonly closed: Promise<LxpodError | void>;
  hangUp(): void;
}

/** Throws at once if it refuses the upgrade, and resolves when the client's streams are there. */
export function acceptPeer(upgrade: Upgrade, options: StreamOptions): Promise<Peer> {
  const names: StreamName[] = ['error'];
  if (options.stdin) names.push('stdin');
  if (options.stdout) names.push('stdout');
  if (options.stderr && !options.tty) names.push('stderr');
  if (options.tty) names.push('resize');
  return wantsWebSocket(upgrade) ? Promise.resolve(webSocketPeer(upgrade, names)) : spdyPeer(upgrade, names);
}

function webSocketPeer(upgrade: Upgrade, names: readonly StreamName[]): Peer {
  const [socket, protocol] = acceptWebSocket(upgrade, [...SESSION_PROTOCOLS, ...BASE64_PROTOCOLS]);
  const channels = new Channels(socket, protocol);
  const lanes = new Map(names.map((name) => [name, channels.lane(CHANNEL[name])]));
  // Clients wait for an empty message on the first channel that they read.
  const first = (['stdout', 'stderr'] as const).find((name) => lanes.has(name)) ?? 'error';
  channels.send(CHANNEL[first], Buffer.alloc(0));
  return { version: versionOf(protocol), lanes, closed: channels.closed, hangUp: () => channels.close() };
}

function spdyPeer(upgrade: Upgrade, asked: readonly StreamName[]): Promise<Peer> {
  const version = versionOf(acceptSpdy(upgrade, SESSION_PROTOCOLS));
  const names = asked.filter((name) => name !== 'resize' || version >= 3);
  const lanes = new Map<StreamName, Lane>();
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => connection.destroy(), LIMITS.setUpMs);
    const connection = new SpdyConnection(upgrade.socket, (lane, headers) => {
      const name = names.find((each) => each === headers.get('streamtype') && !lanes.has(each));
      if (!name) return void lane.destroy();
      lanes.set(name, lane);
      if (lanes.size < names.length) return;
      clearTimeout(timer);
      resolve({ version, lanes, closed: connection.closed, hangUp: () => connection.linger() });
    });
    void connection.closed.then((breach) => {
      clearTimeout(timer);
      const missing = names.filter((name) => !lanes.has(name));
      reject(breach ?? new LxpodError('invalid', `the client never opened its ${missing.join(' and ')} stream`));
    });
  });
}
