// A server for unary gRPC calls on node:http2. Terraform starts a provider three or four times in each run, and loading
// @grpc/grpc-js would double the start-up time.
import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { errorMessage } from '../../../base/errors.ts';

/** Handlers by path (`/package.Service/Method`). Each takes an encoded request and returns the encoded response. */
export type Methods = Map<string, (request: Uint8Array) => Promise<Uint8Array>>;

/** The limit that HashiCorp's providers use. */
export const MAX_MESSAGE_BYTES = 256 * 1024 * 1024;
/** A message's prefix: the compression flag, which is always 0 here, and the length. */
const PREFIX_BYTES = 5;
const STATUS = { ok: 0, resourceExhausted: 8, unimplemented: 12, internal: 13 };
const HEADERS = { ':status': 200, 'content-type': 'application/grpc' };

export function handleUnaryCall(methods: Methods, stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
  const fail = (status: number, message: string): void => {
    if (stream.destroyed || stream.headersSent) return;
    const trailers = { 'grpc-status': status, 'grpc-message': encodeURIComponent(message) };
    stream.respond({ ...HEADERS, ...trailers }, { endStream: true });
  };
  // A call that the client has cancelled needs no response.
  stream.on('error', () => {});
  const method = methods.get(headers[':path'] ?? '');
  if (!method) return fail(STATUS.unimplemented, `this provider has no ${headers[':path']}`);

  const chunks: Buffer[] = [];
  let size = -PREFIX_BYTES;
  stream.on('data', (chunk: Buffer) => {
    if ((size += chunk.length) <= MAX_MESSAGE_BYTES) chunks.push(chunk);
    else fail(STATUS.resourceExhausted, `the message is larger than ${MAX_MESSAGE_BYTES} bytes`);
  });
  stream.on('end', () => {
    const request = Buffer.concat(chunks);
    const isComplete =
      size >= 0 && size <= MAX_MESSAGE_BYTES && request.subarray(0, PREFIX_BYTES).equals(prefixOf(size));
    if (!isComplete) return fail(STATUS.internal, 'the request is not one uncompressed message');
    method(request.subarray(PREFIX_BYTES))
      .then((reply) => {
        stream.respond(HEADERS, { waitForTrailers: true });
        stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': STATUS.ok }));
        stream.end(Buffer.concat([prefixOf(reply.length), reply]));
      })
      .catch((error: unknown) => fail(STATUS.internal, errorMessage(error)));
  });
}

function prefixOf(length: number): Buffer {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(length, 1);
  return prefix;
}
