import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import type { Metrics } from './metrics.ts';

const MAX_CONNECTIONS = 64;
const TIMEOUT_MS = 10_000;

/**
 * Serves only `GET /metrics`, over plain HTTP and without authentication. It therefore runs only if a flag asks for it.
 */
export async function serveMetrics(
  metrics: Pick<Metrics, 'render'>,
  address: { readonly host: string; readonly port: number },
  onWarning: (error: unknown) => void,
): Promise<{ close(): Promise<void> }> {
  const answer = async ({ method, url = '' }: IncomingMessage, response: ServerResponse): Promise<void> => {
    response.setHeader('Connection', 'close');
    if (url.split('?')[0] !== '/metrics') return void response.writeHead(404).end('this server only has /metrics\n');
    if (method !== 'GET' && method !== 'HEAD') return void response.writeHead(405, { Allow: 'GET, HEAD' }).end();
    const { contentType, text } = await metrics.render();
    response.writeHead(200, { 'Content-Type': contentType }).end(text);
  };
  const server = createServer({ requestTimeout: TIMEOUT_MS, headersTimeout: TIMEOUT_MS }, (request, response) => {
    answer(request, response).catch((error: unknown) => {
      response.writeHead(500).end();
      onWarning(error);
    });
  }).setTimeout(TIMEOUT_MS);
  server.maxConnections = MAX_CONNECTIONS;
  // Otherwise a client could pipeline requests without reading, and the responses would pile up in memory.
  server.maxRequestsPerSocket = 1;
  await once(server.listen(address), 'listening').catch((cause: unknown) => {
    throw new LxpodError('failed', `cannot listen for metrics: ${errorMessage(cause)}`, { cause });
  });
  server.on('error', onWarning);
  return { close: async () => server.close().closeAllConnections() };
}
