import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type { Manager } from '../../client/controller/manager.ts';
import { SERVICES } from '../../kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../kube/types/discovery.ts';
import { frame, readFrames } from './framing.ts';
import { type Protocol, resolve, type Sources } from './resolver.ts';
import { forwardQuery, type SocketAddress } from './upstream.ts';
import { Zone } from './zone.ts';

interface ClusterDnsOptions {
  readonly listener: SocketAddress;
  /** The addresses of the resolvers that get the queries for names outside the cluster. */
  readonly upstreams: () => Promise<readonly string[]>;
}

/** While this many queries wait for the host's resolvers, further ones fail at once. */
const MAX_FORWARDED = 500;
/** Further TCP connections are closed at once. */
const MAX_CONNECTIONS = 200;
const IDLE_TIMEOUT_MS = 10_000;

/** Serves the names of Services and Pods until `manager` closes, as CoreDNS does in a cluster. Throws if it can't listen. */
export async function startClusterDns(manager: Manager, { listener, upstreams }: ClusterDnsOptions): Promise<void> {
  const [services, slices] = await manager.informers(SERVICES, ENDPOINT_SLICES);
  // A change only discards the zone. The next query builds it again.
  let zone: Zone | undefined;
  for (const informer of [services, slices]) manager.onClose(informer.subscribe(() => (zone = undefined)));

  const sources: Sources = {
    zone: () => (zone ??= new Zone(services.list(), slices.list())),
    async forward(query, protocol) {
      const servers = (await upstreams()).map((address) => ({ address, port: 53 }));
      return forwardQuery(servers, query, protocol);
    },
  };
  await serveDns(manager, listener, sources);
}

/** Listens for DNS queries over UDP and TCP. */
async function serveDns(manager: Manager, { address, port }: SocketAddress, sources: Sources): Promise<void> {
  const { onWarning } = manager;
  let inFlight = 0;
  const forward: Sources['forward'] = async (query, protocol) => {
    if (inFlight >= MAX_FORWARDED) return undefined;
    inFlight++;
    return sources.forward(query, protocol).finally(() => inFlight--);
  };
  const answer = (query: Buffer, protocol: Protocol): Promise<Buffer | undefined | void> =>
    resolve(query, protocol, { ...sources, forward }).catch(onWarning);

  let isOpen = true;
  const udp = createSocket('udp4', (query, peer) => {
    // Errors in sending are ignored, as the client may have gone.
    void answer(query, 'udp').then(
      (reply) => isOpen && reply && peer.port > 0 && udp.send(reply, peer.port, peer.address, () => {}),
    );
  });
  const connections = new Set<Socket>();
  const tcp = createServer({ allowHalfOpen: true }, (socket) => {
    connections.add(socket.setTimeout(IDLE_TIMEOUT_MS, () => socket.destroy()));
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
  tcp.maxConnections = MAX_CONNECTIONS;
  const close = (): void => {
    isOpen = false;
    udp.close();
    tcp.close();
    for (const socket of connections) socket.destroy();
  };

  try {
    await once(udp.bind(port, address), 'listening');
    await once(tcp.listen(port, address), 'listening');
  } catch (error) {
    close();
    throw error;
  }
  udp.on('error', onWarning);
  tcp.on('error', onWarning);
  manager.onClose(close);
}
