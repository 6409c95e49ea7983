import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { frame, readFrames } from './framing.ts';
import { type Protocol, resolve, type Sources } from './resolver.ts';
import type { SocketAddress } from './upstream.ts';

/** Past these, a query that must be forwarded fails at once, and a connection is closed. */
const MAX_FORWARDED = 500;
const MAX_CONNECTIONS = 200;
const IDLE_MS = 10_000;

export async function serveDns(
  { address, port }: SocketAddress,
  sources: Sources,
  onWarning: (error: unknown) => void,
): Promise<{ close(): void }> {
  let forwarded = 0;
  const forward: Sources['forward'] = async (query, protocol) => {
    if (forwarded >= MAX_FORWARDED) return undefined;
    forwarded++;
    return sources.forward(query, protocol).finally(() => forwarded--);
  };
  const answer = (query: Buffer, protocol: Protocol): Promise<Buffer | undefined> =>
    resolve(query, protocol, { ...sources, forward }).catch((error: unknown) => {
      onWarning(error);
      return undefined;
    });

  let open = true;
  const datagrams = createSocket('udp4', (query, peer) => {
    // A client that has gone needs no answer.
    void answer(query, 'udp').then(
      (reply) => open && reply && peer.port > 0 && datagrams.send(reply, peer.port, peer.address, () => {}),
    );
  });
  const connections = new Set<Socket>();
  const streams = createServer({ allowHalfOpen: true }, (socket) => {
    connections.add(socket.setTimeout(IDLE_MS, () => socket.destroy()));
    async function* replies(): AsyncGenerator<Buffer> {
      for await (const query of readFrames(socket.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>)) {
        const reply = await answer(query, 'tcp');
        if (reply) yield frame(reply);
      }
    }
    void pipeline(replies, socket)
      .catch(() => socket.destroy())
      .then(() => connections.delete(socket));
  });
  streams.maxConnections = MAX_CONNECTIONS;
  const close = (): void => {
    open = false;
    datagrams.close();
    streams.close();
    for (const socket of connections) socket.destroy();
  };

  try {
    await once(datagrams.bind(port, address), 'listening');
    await once(streams.listen(port, address), 'listening');
  } catch (error) {
    close();
    throw error;
  }
  datagrams.on('error', onWarning);
  streams.on('error', onWarning);
  return { close };
}
