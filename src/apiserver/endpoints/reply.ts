// Writes a handler's reply, or an error, as an HTTP response.
import type { ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { errorMessage, hasCode } from '../../base/errors.ts';
import { stringifyJson } from '../../base/json.ts';
import { StatusError } from '../../client/status-error.ts';
import type { Status } from '../../kube/types/meta.ts';
import { statusError } from '../errors.ts';
import type { Reply } from './request/context.ts';

/** Clients reject a response with large headers. The limit in Node.js is 16 KiB. */
const MAX_WARNINGS_BYTES = 8 * 1024;
const MAX_WARNING_LENGTH = 512;
const LINGER_MS = 1000;

export async function writeReply(response: ServerResponse, reply: Reply, warnings: Set<string>): Promise<void> {
  const { code = 200, contentType = 'application/json' } = reply;
  const headers = {
    'Content-Type': contentType,
    'Cache-Control': 'no-cache, private',
    Warning: warningHeaders(warnings),
  };
  if ('stream' in reply) {
    response.writeHead(code, reply.headers ?? headers).flushHeaders();
    return reply.stream(response);
  }
  const body = Buffer.from(`${stringifyJson(reply.body)}\n`);
  const retryAfter = code === 429 && (reply.body as Status).details?.retryAfterSeconds;
  response
    .writeHead(code, { ...headers, 'Content-Length': body.length, ...(retryAfter && { 'Retry-After': retryAfter }) })
    .end(body);
}

/**
 * Responds to malformed HTTP or oversized headers. By default, Node.js closes a TLS connection before the response is
 * sent.
 */
export function rejectMalformedRequest({ code }: NodeJS.ErrnoException, socket: Duplex): void {
  if (socket.writableEnded) return;
  const status = code === 'HPE_HEADER_OVERFLOW' ? '431 Request Header Fields Too Large' : '400 Bad Request';
  socket.end(`HTTP/1.1 ${status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n`);
  setTimeout(() => socket.destroy(), LINGER_MS).unref();
}

/** Converts an error to the Status for the client. An unexpected error becomes a 500, and is also logged. */
export function errorToStatus(error: unknown, onWarning: (error: unknown) => void): Status {
  if (error instanceof StatusError) return error.status;
  if (hasCode(error, 'unavailable')) return statusError(503, 'ServiceUnavailable', errorMessage(error)).status;
  onWarning(error);
  return statusError(500, 'InternalError', `Internal error occurred: ${errorMessage(error)}`).status;
}

/** Formats warnings as headers. A header can't hold control characters, and Node.js writes its text as Latin-1. */
function warningHeaders(warnings: ReadonlySet<string>): string[] {
  const headers: string[] = [];
  let bytes = 0;
  for (const warning of warnings) {
    const text = warning
      .slice(0, MAX_WARNING_LENGTH)
      .replace(/\p{Cc}/gu, '?')
      .replace(/["\\]/g, '\\$&');
    const header = Buffer.from(`299 - "${text}"`).toString('latin1');
    bytes += header.length + 'Warning: \r\n'.length;
    if (bytes > MAX_WARNINGS_BYTES) return [...headers, `299 - "and ${warnings.size - headers.length} more warnings"`];
    headers.push(header);
  }
  return headers;
}
