import type { Socket } from 'node:net';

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
