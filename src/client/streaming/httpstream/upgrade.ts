// The server side of the HTTP upgrade to SPDY or WebSocket, including the choice of the subprotocol.
import { type IncomingMessage, type OutgoingHttpHeaders, STATUS_CODES } from 'node:http';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import { LxpodError } from '../../../base/errors.ts';
import { LIMITS } from './stream.ts';

/** The arguments of an HTTP server's `upgrade` event. */
export interface Upgrade {
  readonly request: IncomingMessage;
  readonly socket: Duplex;
  readonly head: Buffer;
}

/** Answers an upgrade request with an error. An object is sent as JSON. */
export function rejectUpgrade({ socket }: Upgrade, status: number, body: string | object): void {
  const [type, text] = typeof body === 'string' ? ['text/plain', body] : ['application/json', JSON.stringify(body)];
  const headers = { Connection: 'close', 'Content-Type': type, 'Content-Length': Buffer.byteLength(text) };
  socket.on('error', () => {}).end(responseHead(status, headers) + text, () => socket.destroy());
}

export function isWebSocketRequest({ request }: Upgrade): boolean {
  return request.headers.upgrade?.toLowerCase() === 'websocket';
}

/** Upgrades to SPDY and returns the client's first choice of `protocols`, or rejects the request and throws. */
export function acceptSpdy(upgrade: Upgrade, protocols: readonly string[]): string {
  const { request, socket, head } = upgrade;
  if (request.headers.upgrade?.toLowerCase() !== 'spdy/3.1') {
    rejectAndThrow(upgrade, 400, `cannot upgrade to ${request.headers.upgrade}: use SPDY/3.1 or websocket`);
  }
  const protocol = negotiate(upgrade, 'x-stream-protocol-version', protocols);
  configureSocket(upgrade);
  const chosen: Record<string, string> = protocol ? { 'X-Stream-Protocol-Version': protocol } : {};
  socket.write(responseHead(101, { Connection: 'Upgrade', Upgrade: 'SPDY/3.1', ...chosen }));
  if (head.length > 0) socket.unshift(head);
  return protocol;
}

/** Upgrades to WebSocket with the client's first choice of `protocols`, or rejects the request and throws. */
export function acceptWebSocket(upgrade: Upgrade, protocols: readonly string[]): [WebSocket, protocol: string] {
  const protocol = negotiate(upgrade, 'sec-websocket-protocol', protocols);
  const server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: LIMITS.webSocketMessageBytes,
  });
  // ws rejects the slash in the tunnel protocol's name, as RFC 6455 forbids it. So the header is hidden from ws.
  delete upgrade.request.headers['sec-websocket-protocol'];
  if (protocol) server.on('headers', (lines) => lines.push(`Sec-WebSocket-Protocol: ${protocol}`));
  let accepted: WebSocket | undefined;
  // Without extensions or a verifier, ws calls back or rejects the client synchronously.
  server.handleUpgrade(upgrade.request, upgrade.socket, upgrade.head, (webSocket) => (accepted = webSocket));
  if (!accepted) throw new LxpodError('invalid', 'the WebSocket handshake is malformed');
  configureSocket(upgrade);
  return [accepted, protocol];
}

function rejectAndThrow(upgrade: Upgrade, status: number, reason: string): never {
  rejectUpgrade(upgrade, status, reason);
  throw new LxpodError('invalid', reason);
}

/** Picks the protocol. A client that offers none gets the oldest version, whose name is empty. */
function negotiate(upgrade: Upgrade, header: string, protocols: readonly string[]): string {
  const offered = upgrade.request.headersDistinct[header]?.flatMap((line) => line.split(',')) ?? [];
  if (offered.length === 0) return '';
  const protocol = offered.map((name) => name.trim()).find((name) => protocols.includes(name));
  return (
    protocol ??
    rejectAndThrow(upgrade, 403, `the client offers ${offered.join()}; the server takes ${protocols.join()}`)
  );
}

function configureSocket({ socket }: Upgrade): void {
  if (socket.destroyed) throw new LxpodError('cancelled', 'the client hung up');
  if (socket instanceof Socket) socket.setNoDelay().setTimeout(LIMITS.idleTimeoutMs, () => socket.destroy());
}

export function responseHead(status: number, headers: OutgoingHttpHeaders): string {
  const lines = Object.entries(headers).flatMap(([name, values = []]) =>
    [values].flat().map((value) => `${name}: ${value}\r\n`),
  );
  return `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${lines.join('')}\r\n`;
}
