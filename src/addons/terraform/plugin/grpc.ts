// gRPC's unary calls, on node:http2. Terraform starts a provider three or four times a run, and @grpc/grpc-js would
// double the time of each start.
import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { errorMessage } from '../../../base/errors.ts';

/** From the bytes of a request's message to those of the reply's, by path: `/package.Service/Method`. */
export type Methods = Map<string, (request: Uint8Array) => Promise<Uint8Array>>;

/** The same as Terraform's own providers take. */
export const MAX_MESSAGE_BYTES = 256 * 1024 * 1024;
/** A flag for compression, which is never agreed on, and the message's length. */
const PREFIX_BYTES = 5;
const STATUS = { ok: 0, resourceExhausted: 8, unimplemented: 12, internal: 13 };
const HEADERS = { ':status': 200, 'content-type': 'application/grpc' };

export function handleUnaryCall(methods: Methods, stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
  const fail = (status: number, message: string): void => {
    if (stream.destroyed || stream.headersSent) return;
    const trailers = { 'grpc-status': status, 'grpc-message': encodeURIComponent(message) };
    stream.respond({ ...HEADERS, ...trailers }, { endStream: true });
  };
  // A call that the client has cancelled needs no answer.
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
