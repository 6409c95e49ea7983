import { once } from 'node:events';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { createServer as createTlsServer, type TlsOptions, type TLSSocket } from 'node:tls';
import type { ApiServer } from '../api.ts';
import type { Address } from './address.ts';
import { ConnectionLimiter } from './connections.ts';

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
