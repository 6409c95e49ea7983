// How the daemon finds, starts and updates the DNS server.
import type { Socket } from 'node:net';
import { join } from 'node:path';
import type { SocketAddress } from '../../../base/cluster-network.ts';
import type { ProcessId } from '../../../base/host/process.ts';
import type { ZoneUpdate } from './zone.ts';

/** The daemon's only message on the IPC channel of a new server. The server replies with a `StartResult`. */
export interface StartRequest {
  readonly runDirectory: string;
  readonly revision: string;
  readonly listeners: readonly SocketAddress[];
  /** The server's cluster IPs, to which it must not forward if the host names them as its resolvers. */
  readonly clusterIps: readonly string[];
  /** The running server that this one replaces. */
  readonly predecessor: ProcessId | undefined;
  readonly zone: ZoneUpdate;
}

export interface StartResult {
  readonly error?: string;
}

/** Says which server runs. It is all that the daemon and a server of different revisions share. */
export interface ServerRecord extends ProcessId {
  /** A hash of the server's code and settings. */
  readonly revision: string;
}

/** On the control socket, the daemon sends `ZoneUpdate`s, and the server these. Each is one line of JSON. */
export type ServerEvent = { readonly type: 'updated' } | { readonly type: 'warning'; readonly message: string };

export const RECORD_FORMAT = 1;

export const serverFiles = (runDirectory: string): Record<'record' | 'socket' | 'program', string> => ({
  record: join(runDirectory, 'dns.json'),
  socket: join(runDirectory, 'dns.sock'),
  program: join(runDirectory, 'lxpod-dns.cjs'),
});

export function sendLine(socket: Socket, message: ZoneUpdate | ServerEvent): void {
  socket.write(`${JSON.stringify(message)}\n`);
}

/** Drops a last line that was cut short. An error only closes the socket. */
export function onLine(socket: Socket, listener: (line: string) => void): void {
  let unread = '';
  socket.setEncoding('utf8').on('error', () => {});
  socket.on('data', (text: string) => {
    const [first = '', ...others] = text.split('\n');
    const lines = [unread + first, ...others];
    unread = lines.pop() ?? '';
    for (const line of lines) listener(line);
  });
}
