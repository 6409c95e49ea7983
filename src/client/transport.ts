import { connect } from 'node:net';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import type { Paths } from '../base/host/paths.ts';

/** How a client reaches its server. One for a cluster connects with TLS, and may add a credential as a header. */
export interface Transport {
  /** Names the server in messages. */
  readonly address: string;
  /** What stands before every path, where a gateway serves the API below its root. */
  readonly basePath?: string;
  /** Awaited before each request: fetches a credential that is missing or has expired. */
  prepare?(signal?: AbortSignal): Promise<void>;
  /** Hears that the server didn't accept the credential. */
  onUnauthorized?(): void;
  connect(): Duplex;
  headers?(): Record<string, string | string[]>;
}

export function unixTransport(socket: string): Transport {
  return { address: socket, connect: () => connect(socket) };
}

/** Where the daemon serves the local API. */
export function apiSocket(paths: Paths): string {
  return join(paths.run, 'api.sock');
}
