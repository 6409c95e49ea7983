import { connect } from 'node:net';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import type { Paths } from '../base/host/paths.ts';

/** How a Client connects to its server: over the daemon's Unix socket, or to a cluster with TLS and credentials. */
export interface Transport {
  /** The server's address, for error messages. */
  readonly address: string;
  /** A prefix for every path, for a gateway that serves the API under a subpath. */
  readonly basePath?: string;
  /** Awaited before each request, to fetch a credential that is missing or has expired. */
  prepare?(signal?: AbortSignal): Promise<void>;
  /** Called after a 401 response. */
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
