import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, type TLSSocket } from 'node:tls';
import type { HostPort } from '../../base/net.ts';
import type { KeyPair } from '../../base/x509.ts';
import { userOfCertificate } from '../authn/client-certificate.ts';
import type { ApiServer } from './server.ts';

/** How many connections may be unauthenticated at once, and for how long each. */
export const UNAUTHENTICATED_CONNECTIONS = { count: 256, lifeMs: 30_000 };
const MAX_ACCOUNT_CONNECTIONS = 512;

export interface ListenerOptions {
  readonly api: Pick<ApiServer, 'accept' | 'authenticateToken' | 'clientCa'>;
  readonly address: HostPort;
  /** Called when the first client connects. If it returns a `ca`, a client certificate from that authority is root. */
  readonly certificates: () => Promise<KeyPair & { readonly ca?: string }>;
  /** Sees each connection before its handshake, and returns true if it has taken the connection over. */
  readonly intercept?: (socket: Socket) => Promise<boolean>;
  readonly onWarning: (error: unknown) => void;
}

export interface Listener extends HostPort {
  close(): Promise<void>;
}

/** Serves the API over TLS, to clients with the admin's certificate, a user's certificate or a ServiceAccount's token. */
export async function listenTls(options: ListenerOptions): Promise<Listener> {
  const { api, address, certificates, intercept, onWarning } = options;
  const connections = new ConnectionLimiter();
  const serve = (socket: TLSSocket, adminCa: X509Certificate | undefined): void => {
    // Node.js reports a resumed session as `authorized` even if it never had a certificate, so both must be checked.
    const certificate = socket.authorized ? socket.getPeerX509Certificate() : undefined;
    if (adminCa && certificate?.verify(adminCa.publicKey)) {
      connections.markAuthenticated(socket);
      return api.accept(socket);
    }
    const holder = certificate && userOfCertificate(certificate);
    if (holder) {
      connections.markAuthenticated(socket, holder.name);
      return api.accept(socket, () => (holder.isRevoked?.() ? undefined : holder));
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
    const { ca, cert, key } = await certificates();
    const adminCa = ca ? new X509Certificate(ca) : undefined;
    const trust = { ca: ca ? [ca, api.clientCa] : api.clientCa, requestCert: true, rejectUnauthorized: false };
    const protocols = { minVersion: 'TLSv1.2' as const, ALPNProtocols: ['http/1.1'] };
    return createTlsServer({ cert, key, ...trust, ...protocols }, (socket) => serve(socket, adminCa));
  };

  const handshake = (socket: Socket): void => {
    connections.add(socket);
    (tls ??= startTls()).then(
      (server) => socket.destroyed || server.emit('connection', socket),
      (error: unknown) => {
        tls = undefined;
        socket.destroy();
        onWarning(error);
      },
    );
  };
  const listener = createServer({ pauseOnConnect: true, noDelay: true, keepAlive: true }, (socket) => {
    socket.on('error', () => {});
    if (intercept) void intercept(socket).then((isTaken) => isTaken || handshake(socket));
    else handshake(socket);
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

interface Connection {
  readonly socket: Socket;
  readonly timer: NodeJS.Timeout;
  /** The connections that count against the same limit, oldest first. */
  pool: Set<Connection>;
}

/** Limits a listener's connections. A full pool closes its oldest one, so idle connections can't lock a client out. */
class ConnectionLimiter {
  readonly #all = new Map<string, Connection>();
  readonly #unauthenticated = new Set<Connection>();
  readonly #accounts = new Map<string, Set<Connection>>();

  /** Adds a connection before its TLS handshake. */
  add(socket: Socket): void {
    const id = connectionId(socket);
    const timer = setTimeout(() => socket.destroy(), UNAUTHENTICATED_CONNECTIONS.lifeMs);
    const connection = { socket, timer, pool: this.#unauthenticated };
    this.#all.set(id, connection);
    moveToPool(connection, this.#unauthenticated, UNAUTHENTICATED_CONNECTIONS.count);
    socket.on('close', () => {
      clearTimeout(timer);
      connection.pool.delete(connection);
      if (this.#all.get(id) === connection) this.#all.delete(id);
      for (const [name, pool] of this.#accounts) if (pool.size === 0) this.#accounts.delete(name);
    });
  }

  /** Moves a connection to its account's pool. Without `account` it is root's, whose connections are unlimited. */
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

/** Identifies a connection by its addresses, because the TLS handshake wraps it in another Socket object. */
function connectionId({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
