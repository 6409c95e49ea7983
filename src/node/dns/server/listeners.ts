import { createSocket, type RemoteInfo } from 'node:dgram';
import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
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

  async listenTcp({ address, port }: SocketAddress): Promise<void> {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => this.#accept(socket));
    await once(server.listen(port, address), 'listening');
    this.#servers.push(server.on('error', this.#onError));
  }

  /** Frees the TCP ports at once, and waits until the queries that have arrived are answered. */
  async drain(timeoutMs: number): Promise<void> {
    for (const server of this.#servers) server.close();
    // The datagrams in the kernel's buffer are read in the next turn of the event loop.
    await new Promise((resolve) => setImmediate(setImmediate, resolve));
    await waitUntil(() => this.#queue.isEmpty && this.#waiting === 0 && this.#connections.isUnused, timeoutMs);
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
      await new Promise(setImmediate);
    }
  }
}
