import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, type TlsOptions, type TLSSocket } from 'node:tls';

import type { Address } from './address.ts';
import type { ApiServer } from './server.ts';

export interface ListenerOptions {
  readonly api: Pick<ApiServer, 'accept' | 'authenticateToken'>;
  readonly address: Address;
  /** With a `ca`, whoever has a certificate from it is root. It is called when the first client comes. */
  readonly certificates: () => Promise<Pick<TlsOptions, 'ca' | 'cert' | 'key'>>;
  readonly onWarning: (error: unknown) => void;
}

export interface Listener extends Address {
  close(): Promise<void>;
}

/** Serves the API over TLS, to whoever has root's certificate or an account's token. */
export async function listenTls({ api, address, certificates, onWarning }: ListenerOptions): Promise<Listener> {
  const connections = new ConnectionLimiter();
  const serve = (socket: TLSSocket): void => {
    // A resumed session that never had a certificate counts as authorized, so that alone is not enough.
    if (socket.authorized && socket.getPeerX509Certificate()) {
      connections.markAuthenticated(socket);
      return api.accept(socket);
    }
    api.accept(socket, async ({ headers }) => {
      const [, token] = /^bearer +(\S+)$/i.exec(headers.authorization ?? '') ?? [];
      const user = token ? await api.authenticateToken(token) : undefined;
      if (user) connections.markAuthenticated(socket, user.name);
      return user;
    });
  };
  let tls: Promise<Server> | undefined;
  const startTls = async (): Promise<Server> => {
    const own = await certificates();
    const policy = { minVersion: 'TLSv1.2', requestCert: own.ca !== undefined, rejectUnauthorized: false } as const;
    return createTlsServer({ ...own, ...policy, ALPNProtocols: ['http/1.1'] }, serve);
  };

  const listener = createServer({ pauseOnConnect: true, noDelay: true, keepAlive: true }, (socket) => {
    connections.add(socket.on('error', () => {}));
    (tls ??= startTls()).then(
      (server) => socket.destroyed || server.emit('connection', socket),
      (error: unknown) => {
        tls = undefined;
        socket.destroy();
        onWarning(error);
      },
    );
  });
  await once(listener.listen(address), 'listening');
  listener.on('error', onWarning);
  const { address: host, port } = listener.address() as AddressInfo;
  return {
    host,
    port,
    async close() {
      listener.close();
      connections.closeUnauthenticated();
    },
  };
}

/** Connections that have shown no good credential, or none yet: how many there may be, and how long each lasts. */
export const UNAUTHENTICATED_CONNECTIONS = { count: 256, lifeMs: 30_000 };
/** How many connections the Pods of one account may have. */
export const MAX_ACCOUNT_CONNECTIONS = 512;

interface Connection {
  readonly socket: Socket;
  readonly timer: NodeJS.Timeout;
  /** The connections of the same holder, oldest first. */
  pool: Set<Connection>;
}

/** Bounds a listener's connections. The oldest of a holder's makes room, so that idle ones can keep nobody out. */
export class ConnectionLimiter {
  readonly #all = new Map<string, Connection>();
  readonly #unauthenticated = new Set<Connection>();
  readonly #accounts = new Map<string, Set<Connection>>();

  /** Takes a connection before its handshake. */
  add(socket: Socket): void {
    const peer = connectionId(socket);
    const timer = setTimeout(() => socket.destroy(), UNAUTHENTICATED_CONNECTIONS.lifeMs);
    const connection = { socket, timer, pool: this.#unauthenticated };
    this.#all.set(peer, connection);
    moveToPool(connection, this.#unauthenticated, UNAUTHENTICATED_CONNECTIONS.count);
    socket.on('close', () => {
      clearTimeout(timer);
      connection.pool.delete(connection);
      if (this.#all.get(peer) === connection) this.#all.delete(peer);
      for (const [name, pool] of this.#accounts) if (pool.size === 0) this.#accounts.delete(name);
    });
  }

  /** The connection is no stranger's any more. With no account it is root's, who may have any number. */
  markAuthenticated(socket: Socket, account?: string): void {
    const connection = this.#all.get(connectionId(socket));
    if (connection?.pool !== this.#unauthenticated) return;
    clearTimeout(connection.timer);
    const pool = (account && this.#accounts.get(account)) || new Set<Connection>();
    if (account) this.#accounts.set(account, pool);
    moveToPool(connection, pool, MAX_ACCOUNT_CONNECTIONS);
  }

  closeUnauthenticated(): void {
    for (const { socket } of this.#unauthenticated) socket.destroy();
  }
}

function moveToPool(connection: Connection, pool: Set<Connection>, max: number): void {
  connection.pool.delete(connection);
  const [oldest] = pool;
  if (oldest && pool.size >= max && pool.delete(oldest)) oldest.socket.destroy();
  connection.pool = pool.add(connection);
}

/** The same for a connection before and after its handshake. */
function connectionId({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
