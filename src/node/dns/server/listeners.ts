import { createSocket, type RemoteInfo } from 'node:dgram';
import { once } from 'node:events';
import { type AddressInfo, createServer, type ListenOptions, type Server, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { SocketAddress } from '../../../base/cluster-network.ts';
import { waitUntil } from '../../../base/concurrency.ts';
import { FairQueue } from './fair-queue.ts';
import { MAX_UDP_BYTES } from './message.ts';
import { Quota } from './quota.ts';
import type { Resolver } from './resolver.ts';
import { frame, readFrames, udpOptions } from './transport.ts';

/** The slots for datagrams that have been read and not yet answered. */
const MAX_QUEUED = 2000;
/** The slots for TCP connections. A connection that gets none is closed at once. */
const MAX_CONNECTIONS = 400;
const IDLE_TIMEOUT_MS = 10_000;
/** The kernel lowers this to `net.core.rmem_max`. */
const RECEIVE_BUFFER_BYTES = 4 * 1024 * 1024;

/** The server's UDP and TCP sockets. */
export class Listeners {
  readonly #resolver: Resolver;
  readonly #onError: (error: unknown) => void;
  readonly #queue = new FairQueue(MAX_QUEUED);
  readonly #connections = new Quota(MAX_CONNECTIONS);
  readonly #servers: Server[] = [];
  /** How many UDP queries wait for the forwarder. */
  #waiting = 0;

  constructor(resolver: Resolver, onError: (error: unknown) => void) {
    this.#resolver = resolver;
    this.#onError = onError;
  }

  /** Succeeds even while another server has the address. Linux gives all further datagrams to the newer socket. */
  async listenUdp({ address, port }: SocketAddress): Promise<void> {
    const socket = createSocket({ ...udpOptions(address), reuseAddr: true });
    const listening = once(socket, 'listening');
    socket.bind(port, address);
    await listening;
    socket.setRecvBufferSize(RECEIVE_BUFFER_BYTES);
    const answer = (query: Buffer, peer: RemoteInfo): void => {
      // Without a callback, Node.js ignores errors in sending. The client may have gone.
      const send = (bytes: Buffer): void => socket.send(bytes, peer.port, peer.address);
      const reply = this.#resolver.resolve(query, 'udp', peer.address);
      if (!(reply instanceof Promise)) return reply && send(reply);
      this.#waiting++;
      void reply.then(send, this.#onError).finally(() => this.#waiting--);
    };
    socket.on('error', this.#onError).on('message', (query, peer) => {
      if (peer.port > 0 && query.length <= MAX_UDP_BYTES) this.#queue.add(peer.address, () => answer(query, peer));
    });
  }

  /** Does nothing if a socket already listens at the address. */
  async listenTcp({ address, port }: SocketAddress): Promise<void> {
    if (!this.#servers.some((server) => isAt(server, { address, port })))
      this.#servers.push(await this.#listen({ host: address, port }));
  }

  /** Takes over a listening TCP socket, or closes it if it is at none of the addresses. */
  async adoptTcp(fd: number, addresses: readonly SocketAddress[]): Promise<void> {
    const server = await this.#listen({ fd });
    if (addresses.some((address) => isAt(server, address))) this.#servers.push(server);
    else server.close();
  }

  /** Closes the TCP sockets, and waits until the queries that have arrived are answered. */
  async drain(timeoutMs: number): Promise<void> {
    for (const server of this.#servers) server.close();
    // The datagrams in the kernel's buffer are read in the next turn of the event loop.
    await nextTurn().then(nextTurn);
    await waitUntil(() => this.#queue.isEmpty && this.#waiting === 0 && this.#connections.isUnused, timeoutMs);
  }

  async #listen(where: ListenOptions | { fd: number }): Promise<Server> {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => this.#accept(socket));
    await once(server.listen(where), 'listening');
    return server.on('error', this.#onError);
  }

  #accept(socket: Socket): void {
    const client = socket.remoteAddress ?? '';
    if (!this.#connections.take(client)) return void socket.destroy();
    socket.setTimeout(IDLE_TIMEOUT_MS, () => socket.destroy());
    void pipeline(this.#replies(socket, client), socket)
      .catch(() => socket.destroy())
      .finally(() => this.#connections.release(client));
  }

  async *#replies(socket: Socket, client: string): AsyncGenerator<Buffer> {
    for await (const query of readFrames(socket.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>)) {
      const reply = await this.#resolver.resolve(query, 'tcp', client);
      if (reply) yield frame(reply);
      // A connection that sends many queries at once must not hold up the others.
      await nextTurn();
    }
  }
}

function isAt(server: Server, { address, port }: SocketAddress): boolean {
  const bound = server.address() as AddressInfo;
  return bound.address === address && bound.port === port;
}
