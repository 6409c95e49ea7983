// The server side of port-forward, like the portforward package of kubelet's streaming server.
import type { Duplex } from 'node:stream';
import { finished } from 'node:stream/promises';
import { createWebSocketStream } from 'ws';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { SpdyConnection } from './httpstream/spdy.ts';
import { LIMITS, type Stream } from './httpstream/stream.ts';
import { acceptSpdy, acceptWebSocket, isWebSocketRequest, type Upgrade } from './httpstream/upgrade.ts';
import { WebSocketChannels } from './httpstream/websocket.ts';
import { BASE64_PROTOCOLS, isPort, PORT_FORWARD_PROTOCOL, TUNNEL_PROTOCOL } from './protocol.ts';

interface PortForwardOptions {
  /** Only WebSocket channels need the ports in advance. With SPDY, each connection names its port. */
  readonly ports: readonly number[];
  readonly dial: (port: number) => Promise<Duplex>;
  /** Receives the error of a failed connection when it can't be sent to the client. */
  readonly onWarning?: (error: unknown) => void;
}

interface StreamPair {
  readonly timer: NodeJS.Timeout;
  data?: Stream;
  error?: Stream;
}

/** A channel's number is one byte, and a port takes two channels. */
const MAX_CHANNEL_PORTS = 127;

/**
 * Serves one port-forward request over SPDY, SPDY tunnelled in WebSocket, or WebSocket channels. If the client violates
 * the protocol, it closes the socket and throws.
 */
export async function servePortForward(upgrade: Upgrade, options: PortForwardOptions): Promise<void> {
  if (!isWebSocketRequest(upgrade)) {
    acceptSpdy(upgrade, [PORT_FORWARD_PROTOCOL]);
    return forwardStreams(upgrade.socket, options);
  }
  const [socket, protocol] = acceptWebSocket(upgrade, [
    TUNNEL_PROTOCOL,
    'v4.channel.k8s.io',
    'channel.k8s.io',
    ...BASE64_PROTOCOLS,
  ]);
  if (protocol === TUNNEL_PROTOCOL) return forwardStreams(createWebSocketStream(socket), options);
  return forwardChannels(new WebSocketChannels(socket, protocol), options);
}

/** Each connection is a data stream and an error stream with the same request ID. */
async function forwardStreams(socket: Duplex, { dial, onWarning }: PortForwardOptions): Promise<void> {
  const pairs = new Map<string, StreamPair>();
  let activeConnections = 0;

  async function forward(port: number, data: Stream, error: Stream): Promise<void> {
    try {
      const pod = await dialChecked(dial, port);
      activeConnections++;
      await splice(data, pod);
      activeConnections--;
    } catch (cause) {
      // Anything on an error stream makes kubectl drop all its connections, so only write if no other is active.
      if (activeConnections > 0) onWarning?.(cause);
      else error.write(errorMessage(cause));
      data.resume().end();
    }
    error.end();
  }

  const connection = new SpdyConnection(socket, (stream, headers) => {
    const [type, id] = [headers.get('streamtype'), headers.get('requestid')];
    if ((type !== 'data' && type !== 'error') || id === undefined || pairs.get(id)?.[type])
      return void stream.destroy();
    const pair = pairs.get(id) ?? { timer: setTimeout(() => stream.destroy(), LIMITS.streamCreationTimeoutMs) };
    const forget = (): void => {
      clearTimeout(pair.timer);
      if (pairs.get(id) === pair) pairs.delete(id);
    };
    pairs.set(id, pair);
    pair[type] = stream.on('close', forget);
    if (!pair.data || !pair.error) return;
    forget();
    void forward(Number(headers.get('port')), pair.data, pair.error.resume());
  });
  const protocolError = await connection.closed;
  if (protocolError) throw protocolError;
}

/** Each port gets one connection, on a data channel and an error channel that both start with its number. */
async function forwardChannels(channels: WebSocketChannels, { ports, dial }: PortForwardOptions): Promise<void> {
  if (ports.length === 0 || ports.length > MAX_CHANNEL_PORTS || !ports.every(isPort)) {
    const reason = `name 1 to ${MAX_CHANNEL_PORTS} ports, each from 1 to 65535`;
    channels.close(1008, reason);
    throw new LxpodError('invalid', reason);
  }
  const forwards = ports.map(async (port, index) => {
    const [data, error] = [channels.stream(2 * index), channels.stream(2 * index + 1).resume()];
    for (const stream of [data, error]) stream.write(Buffer.of(port & 0xff, port >> 8));
    void channels.closed.then(() => data.destroy());
    try {
      void splice(data, await dial(port));
    } catch (cause) {
      error.write(errorMessage(cause));
      data.resume().end();
    }
    // These channels have no half-close, so a connection ends when the Pod closes its side.
    await Promise.allSettled([data, error.end()].map((stream) => finished(stream, { readable: false })));
  });
  await Promise.all(forwards);
  channels.close();
  await channels.closed;
}

async function dialChecked(dial: PortForwardOptions['dial'], port: number): Promise<Duplex> {
  if (!isPort(port)) throw new LxpodError('invalid', 'a stream needs a port header from 1 to 65535');
  return dial(port);
}

/**
 * Pipes a client's stream and a connection to a Pod into each other, passing on half-closes. Resolves when both are
 * finished. If the Pod resets its side, the client still gets the data that was read, followed by a normal end.
 */
export function splice(client: Duplex, pod: Duplex): Promise<void> {
  return new Promise((resolve) => {
    const close = (): void => {
      client.unpipe().resume().end();
      resolve();
    };
    // After a clean close by the client, the Pod may still have data to read, so its connection is left to finish.
    const abandon = (): unknown => (client.readableEnded && client.writableFinished) || pod.destroy();
    pod.on('error', () => {}).on('close', close);
    client.on('close', abandon);
    if (client.destroyed || pod.destroyed) {
      pod.destroy();
      close();
    } else client.pipe(pod).pipe(client);
  });
}
