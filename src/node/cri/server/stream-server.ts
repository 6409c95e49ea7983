import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { type HostPort, joinHostPort } from '../../../base/net.ts';
import { rejectUpgrade, type Upgrade } from '../../../client/streaming/httpstream/upgrade.ts';

/** How many streaming URLs may be unused at one time. */
export const MAX_TOKENS = 1000;
export const TOKEN_TTL_MS = 60_000;

export interface StreamServerOptions {
  readonly listen: HostPort;
  /** The address to put in URLs, if kubelet can't use `listen`. An empty host or port 0 defaults to the listener's. */
  readonly advertise?: HostPort;
  readonly onWarning: (error: unknown) => void;
}

type Serve = (upgrade: Upgrade, onWarning: (error: unknown) => void) => Promise<void>;

/** Exec, Attach and PortForward respond with a URL on this server. The URL's token is the only credential. */
export interface StreamServer {
  /** Returns a single-use URL that `serve` will handle. The URL expires after a minute. */
  register(kind: string, serve: Serve): string;
  close(): Promise<void>;
}

export async function openStreamServer({ listen, advertise, onWarning }: StreamServerOptions): Promise<StreamServer> {
  const requests = new Map<string, { serve: Serve; expiry: NodeJS.Timeout }>();
  const sockets = new Set<Socket>();
  const server = createServer((_request, response) => {
    response.writeHead(426, { Upgrade: 'SPDY/3.1, websocket' }).end('this server only serves streams\n');
  });
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  server.on('upgrade', (request, socket, head) => {
    const [path = ''] = (request.url ?? '').split('?');
    const pending = requests.get(path);
    const upgrade = { request, socket, head };
    if (!pending) return rejectUpgrade(upgrade, 404, 'this URL is unknown, used or over a minute old\n');
    requests.delete(path);
    clearTimeout(pending.expiry);
    pending.serve(upgrade, onWarning).catch(onWarning);
  });
  await once(server.listen(listen.port, listen.host || undefined), 'listening').catch((cause: unknown) => {
    throw new LxpodError('failed', `cannot listen for streams: ${errorMessage(cause)}`, { cause });
  });
  server.on('error', onWarning);

  const { address, port } = server.address() as AddressInfo;
  // Kubelet runs on this host, so it can reach a server that listens on every interface through loopback.
  const host = advertise?.host || (['::', '0.0.0.0'].includes(address) ? '127.0.0.1' : address);
  const base = `http://${joinHostPort(host, advertise?.port || port)}`;
  return {
    register(kind, serve) {
      if (requests.size >= MAX_TOKENS)
        throw new LxpodError('unavailable', `${MAX_TOKENS} streaming URLs are still unused`);
      const path = `/${kind}/${randomBytes(24).toString('base64url')}`;
      requests.set(path, { serve, expiry: setTimeout(() => requests.delete(path), TOKEN_TTL_MS).unref() });
      return base + path;
    },
    async close() {
      server.close();
      for (const socket of sockets) socket.destroy();
      await once(server, 'close');
    },
  };
}
