import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, type TLSSocket } from 'node:tls';
import { LxpodError, messageOf } from '../../errors.ts';
import type { Paths } from '../../host/paths.ts';
import type { Api } from '../api.ts';
import { ROOT } from '../guards.ts';
import { type Address, addressFile, DEFAULT_ADDRESS, noteAddress } from './address.ts';
import { loadCredentials } from './credentials.ts';

export interface EndpointOptions {
  readonly api: Pick<Api, 'accept'>;
  readonly paths: Paths;
  /** Without it, the default address, or a free port on loopback if that is taken. */
  readonly address?: Address;
  readonly onWarning: (error: unknown) => void;
}

/** Connections that have shown no good certificate, or none yet: how many there may be, and how long each lasts. */
export const STRANGERS = { count: 256, lifeMs: 30_000 };

/** Serves the API over TLS. Nothing is spent on certificates until someone connects. */
export async function openEndpoint(options: EndpointOptions): Promise<Address & { close(): Promise<void> }> {
  const { api, paths, address, onWarning } = options;
  /** By the peer's address, oldest first. */
  const strangers = new Map<string, { socket: Socket; timer: NodeJS.Timeout }>();
  const forget = (peer: string): void => {
    clearTimeout(strangers.get(peer)?.timer);
    strangers.delete(peer);
  };
  const dismiss = (peer: string): void => {
    strangers.get(peer)?.socket.destroy();
    forget(peer);
  };

  const serve = (socket: TLSSocket): void => {
    // A resumed session that never had a certificate counts as authorized, so that alone is not enough.
    const user = socket.authorized && socket.getPeerX509Certificate() ? ROOT : undefined;
    if (user) forget(peerOf(socket));
    api.accept(socket, () => user);
  };
  let tls: Promise<Server> | undefined;
  const startTls = async (): Promise<Server> => {
    const { ca, server } = await loadCredentials(paths);
    const policy = { minVersion: 'TLSv1.2', requestCert: true, rejectUnauthorized: false } as const;
    return createTlsServer({ ca, ...server, ...policy, ALPNProtocols: ['http/1.1'] }, serve);
  };

  const listener = createServer({ pauseOnConnect: true, noDelay: true, keepAlive: true }, (socket) => {
    const peer = peerOf(socket);
    // The oldest makes room, so that idle connections can't keep the owner out.
    const [oldest] = strangers.keys();
    if (oldest && strangers.size >= STRANGERS.count) dismiss(oldest);
    dismiss(peer);
    strangers.set(peer, { socket, timer: setTimeout(dismiss, STRANGERS.lifeMs, peer) });
    socket.on('error', () => {});
    (tls ??= startTls()).then(
      (server) => socket.destroyed || server.emit('connection', socket),
      (error: unknown) => {
        tls = undefined;
        dismiss(peer);
        onWarning(error);
      },
    );
  });
  const wanted = address ?? DEFAULT_ADDRESS;
  await listen(listener, wanted).catch((error: unknown) => {
    if (address) throw error;
    return listen(listener, { ...wanted, port: 0 });
  });
  listener.on('error', onWarning);
  const { address: host, port } = listener.address() as AddressInfo;
  await noteAddress(paths, { host, port, isStandIn: port !== wanted.port });
  return {
    host,
    port,
    close() {
      listener.close();
      for (const peer of strangers.keys()) dismiss(peer);
      return rm(addressFile(paths), { force: true });
    },
  };
}

async function listen(listener: Server, { host, port }: Address): Promise<void> {
  await once(listener.listen({ host, port }), 'listening').catch((cause: unknown) => {
    const hint = 'Choose another address with --api-address.';
    throw new LxpodError('failed', `cannot serve the API on ${host}, port ${port}: ${messageOf(cause)}`, {
      hint,
      cause,
    });
  });
}

/** The same for a connection before and after its handshake. */
function peerOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
