// How the daemon finds, starts and updates the DNS server.
import type { Socket } from 'node:net';
import { join } from 'node:path';
import type { SocketAddress } from '../../../base/cluster-network.ts';
import { readSmallFile } from '../../../base/host/files.ts';
import { isAlive, type ProcessId } from '../../../base/host/process.ts';
import { decodeRecord } from '../../../base/state/record.ts';
import type { ZoneUpdate } from './zone.ts';

/** The daemon's only message to a new server, which comes with the control socket. The reply is a `StartResult`. */
export interface StartRequest {
  readonly runDirectory: string;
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
/** The user and the group that the server runs as. */
export const NOBODY = 65_534;

export const serverFiles = (runDirectory: string): Record<'record' | 'socket' | 'program', string> => ({
  record: join(runDirectory, 'dns.json'),
  socket: join(runDirectory, 'dns.sock'),
  program: join(runDirectory, 'lxpod-dns.cjs'),
});

/** Returns the server that runs, of whichever revision. */
export function findDnsServer(runDirectory: string): ServerRecord | undefined {
  const path = serverFiles(runDirectory).record;
  try {
    const text = readSmallFile(path);
    const record = text === undefined ? undefined : decodeRecord<ServerRecord>(text, path, RECORD_FORMAT);
    return isAlive(record) ? record : undefined;
  } catch {
    // The record is damaged or too new.
    return undefined;
  }
}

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
