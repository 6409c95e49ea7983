// The client side of exec, attach and port-forward, like client-go's remotecommand and portforward packages. It works
// against lxpod's API and against a real cluster.
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { type ClientOptions, createWebSocketStream, WebSocket } from 'ws';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { Session } from '../../base/session.ts';
import { SpdyConnection } from './httpstream/spdy.ts';
import { WebSocketChannels } from './httpstream/websocket.ts';
import { CHANNEL, decodeResult, encodeSize, TUNNEL_PROTOCOL } from './protocol.ts';

export interface Endpoint extends ClientOptions {
  /** The URL, including its query. For a Unix socket, also pass `agent: new Agent({ socketPath })`. */
  readonly url: string;
}

interface Forwarder {
  /** Opens a connection to a port of the Pod. If the port can't be reached, the stream emits the server's error. */
  dial(port: number): Promise<Duplex>;
  readonly closed: Promise<unknown>;
  close(): void;
}

/** Starts an exec or an attach. Its `exit` rejects if the command can't be started or the connection is lost. */
export function connectSession(endpoint: Endpoint, options: { stdin: boolean }): Promise<Session> {
  return connect(endpoint, ['v5.channel.k8s.io', 'v4.channel.k8s.io'], (socket, protocol) => {
    const channels = new WebSocketChannels(socket, protocol);
    const sizes = channels.stream(CHANNEL.resize);
    const exit = text(channels.stream(CHANNEL.error)).then(decodeResult);
    // Avoid an unhandled rejection if the caller closes the session without awaiting `exit`.
    exit.catch(() => {});
    return {
      stdin: options.stdin ? channels.stream(CHANNEL.stdin, { announceEnd: true }) : undefined,
      stdout: channels.stream(CHANNEL.stdout).end(),
      stderr: channels.stream(CHANNEL.stderr).end(),
      exit,
      resize: (size) => void sizes.write(encodeSize(size)),
      close: () => {
        socket.terminate();
        return channels.closed;
      },
    };
  });
}

export function connectPortForward(endpoint: Endpoint): Promise<Forwarder> {
  return connect(endpoint, [TUNNEL_PROTOCOL], (socket) => createForwarder(createWebSocketStream(socket)));
}

/** Forwards ports over a connection that has already been upgraded to SPDY. */
export function createForwarder(socket: Duplex): Forwarder {
  const connection = new SpdyConnection(socket);
  let requests = 0;
  return {
    closed: connection.closed,
    close: () => connection.destroy(),
    async dial(port) {
      const headers = { port: String(port), requestid: String(requests++) };
      const error = await connection.open({ ...headers, streamtype: 'error' });
      const data = await connection.open({ ...headers, streamtype: 'data' });
      // The server's error is emitted on this stream below, when the caller may have stopped listening.
      data.on('error', () => {});
      error.end().once('data', (reason: Buffer) => {
        data.emit('error', new LxpodError('failed', reason.toString()));
        data.destroy();
      });
      return data;
    },
  };
}

/** Opens a WebSocket. `begin` runs synchronously after the handshake, as the first messages may arrive with it. */
function connect<T>(
  { url, ...options }: Endpoint,
  protocols: string[],
  begin: (socket: WebSocket, protocol: string) => T,
): Promise<T> {
  return new Promise((resolve, reject) => {
    // ws rejects the slash in the tunnel protocol's name, so the protocol header is set and read without its help.
    const headers = { ...options.headers, 'Sec-WebSocket-Protocol': protocols.join(', ') };
    const socket = new WebSocket(url, { perMessageDeflate: false, ...options, headers });
    let protocol = '';
    socket.on('upgrade', (response) => {
      protocol = response.headers['sec-websocket-protocol'] ?? '';
      delete response.headers['sec-websocket-protocol'];
    });
    socket.on('open', () => {
      if (protocols.includes(protocol)) return resolve(begin(socket, protocol));
      reject(new LxpodError('unsupported', `the server speaks none of ${protocols.join(', ')}`));
      socket.terminate();
    });
    socket.on('error', (cause) => {
      reject(new LxpodError('unavailable', `cannot open a stream: ${errorMessage(cause)}`, { cause }));
    });
    socket.on('unexpected-response', (_request, response) => {
      text(response)
        .then((body) => {
          const isStatus = response.headers['content-type']?.startsWith('application/json');
          const reason = isStatus ? (JSON.parse(body) as { message?: string }).message : body.trim();
          const code = response.statusCode === 404 ? 'not-found' : 'failed';
          throw new LxpodError(code, reason || `the server answered ${response.statusCode}`);
        })
        .catch(reject)
        .finally(() => socket.terminate());
    });
  });
}
