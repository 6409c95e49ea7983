// Forwards a client's request to another server, for the `proxy` subresources and for aggregated APIs.
import http, {
  type ClientRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type ServerResponse,
} from 'node:http';
import https, { type RequestOptions } from 'node:https';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { errorMessage } from '../../base/errors.ts';
import { responseHead, type Upgrade } from '../../client/streaming/httpstream/upgrade.ts';
import { serviceUnavailable } from '../errors.ts';
import { LIMITS } from '../limits.ts';

/** Where to send a request, and the headers to add to it. */
export type Backend = Omit<RequestOptions, 'headers'> & { readonly headers?: OutgoingHttpHeaders };

/** These describe one connection, and so are never forwarded (RFC 9110, 7.6.1). */
const HOP_BY_HOP = /^(connection|expect|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade)$/;
/** A backend could replay the client's credentials, and would believe the identity in a front proxy's headers. */
const CREDENTIALS = /^(authorization|impersonate-.*|x-remote-(user|uid|group|extra-.*))$/;
/** A browser can't set a header on a WebSocket, so it sends its token as a subprotocol. */
const TOKEN_PROTOCOL = 'base64url.bearer.authorization.k8s.io.';

/** Streams the request to the backend, and resolves when the head of the response arrives. */
export function forward(request: IncomingMessage, backend: Backend): Promise<IncomingMessage> {
  const { 'content-length': length, 'transfer-encoding': encoding } = request.headers;
  // Without its framing, the backend would read the body as a further request.
  const framing = encoding ? { 'transfer-encoding': encoding } : length ? { 'content-length': length } : {};
  const outgoing = open(request, backend, framing);
  if (backend.timeout) outgoing.on('timeout', () => giveUp(outgoing));
  // A backend may answer before it has read the body. The rest must then be read for the client's connection to go on.
  request.pipe(outgoing).on('close', () => request.unpipe().resume());
  return new Promise((resolve, reject) => {
    outgoing.on('response', resolve).on('error', (error) => reject(unreachable(error)));
    outgoing.on('close', () => reject(unreachable('the connection closed without a response')));
  });
}

/**
 * Sends an upgrade request to the backend. Resolves with a function that passes the backend's response on and, if the
 * backend has agreed, joins the two connections. Until then, nothing that follows the request's head is forwarded.
 */
export async function forwardUpgrade(
  request: IncomingMessage,
  backend: Backend,
): Promise<(upgrade: Upgrade) => Promise<void>> {
  const outgoing = open(request, backend, { connection: 'Upgrade', upgrade: request.headers.upgrade }).end();
  // The client's socket isn't being read, so nothing would show that it has given up.
  const timer = setTimeout(() => giveUp(outgoing), LIMITS.backendTimeoutMs);
  const [response, tunnel] = await new Promise<[IncomingMessage, Duplex?]>((resolve, reject) => {
    outgoing.on('upgrade', (accepted, socket, head) => {
      socket.on('error', () => {}).unshift(head);
      resolve([accepted, socket]);
    });
    outgoing.on('response', (refused) => resolve([refused])).on('error', (error) => reject(unreachable(error)));
  }).finally(() => clearTimeout(timer));
  const { statusCode = 0 } = response;
  if (!tunnel && statusCode < 400) {
    response.destroy();
    throw unreachable(`invalid upgrade response: status code ${statusCode}`);
  }
  return async ({ socket, head }) => {
    const connection = tunnel ? { connection: 'Upgrade', upgrade: response.headers.upgrade } : { connection: 'close' };
    socket.write(responseHead(statusCode, { ...endToEndHeaders(response), ...connection }), 'latin1');
    socket.unshift(head);
    // Either side may hang up at any time, which is no fault of the server's.
    await Promise.allSettled([pipeline(tunnel ?? response, socket), tunnel && pipeline(socket, tunnel)]);
    for (const each of [socket, tunnel]) each?.destroy();
  };
}

/** Streams a backend's body to the client. If it breaks off, the client's connection does too, and nothing is logged. */
export async function relay(body: AsyncIterable<Buffer>, client: ServerResponse): Promise<void> {
  await pipeline(body, client).catch(() => client.destroy());
}

/** A message's headers without those of its connection. A repeated header has a list of values. */
export function endToEndHeaders({ headers, headersDistinct }: IncomingMessage): Record<string, string | string[]> {
  const named = new Set(splitList(headers.connection?.toLowerCase()));
  return Object.fromEntries(
    Object.entries(headersDistinct)
      .filter(([name]) => !HOP_BY_HOP.test(name) && !named.has(name))
      .map(([name, values = []]) => [name, values.length === 1 ? values.join() : values]),
  );
}

function open(request: IncomingMessage, backend: Backend, connectionHeaders: OutgoingHttpHeaders): ClientRequest {
  const { 'content-length': _, 'sec-websocket-protocol': __, ...sent } = endToEndHeaders(request);
  const protocols = splitList(request.headers['sec-websocket-protocol']).filter((p) => !p.startsWith(TOKEN_PROTOCOL));
  const clients = [request.headers['x-forwarded-for'], request.socket.remoteAddress].filter(Boolean);
  const headers = {
    ...Object.fromEntries(Object.entries(sent).filter(([name]) => !CREDENTIALS.test(name))),
    host: request.headers.host ?? 'localhost',
    ...(protocols.length > 0 && { 'sec-websocket-protocol': protocols.join(', ') }),
    ...(clients.length > 0 && { 'x-forwarded-for': clients.join(', ') }),
    ...connectionHeaders,
    ...backend.headers,
  };
  return (backend.protocol === 'https:' ? https : http).request({ ...backend, method: request.method, headers });
}

function giveUp(outgoing: ClientRequest): void {
  outgoing.destroy(new Error('the server did not answer in time'));
}

function splitList(header: string | undefined): string[] {
  return header?.split(',').map((item) => item.trim()) ?? [];
}

function unreachable(cause: unknown): Error {
  return serviceUnavailable(`error trying to reach service: ${errorMessage(cause)}`);
}
