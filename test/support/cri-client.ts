import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Client, credentials } from '@grpc/grpc-js';
import { ImageService, RuntimeService } from '../../src/node/cri/api/api.gen.ts';

export const METHODS = [...RuntimeService.methods, ...ImageService.methods];

/** A CRI client with a function for each call. A request is a plain object, or bytes that are sent as they are. */
export function criClient(socket) {
  const client = new Client(`unix:${socket}`, credentials.createInsecure(), {
    'grpc.max_receive_message_length': 16 * 1024 * 1024,
    'grpc.use_local_subchannel_pool': 1,
  });
  const calls = METHODS.map((method) => {
    const wire = [
      `/${method.parent.typeName}/${method.name}`,
      (request) =>
        Buffer.isBuffer(request) ? request : Buffer.from(toBinary(method.input, create(method.input, request))),
      (reply) => fromBinary(method.output, reply),
    ];
    const stream = (request = {}) => client.makeServerStreamRequest(...wire, request);
    const unary = (request = {}, options = {}) =>
      new Promise((resolve, reject) => {
        client.makeUnaryRequest(...wire, request, options, (error, reply) => (error ? reject(error) : resolve(reply)));
      });
    return [method.localName, method.methodKind === 'unary' ? unary : stream];
  });
  return { ...Object.fromEntries(calls), close: () => client.close() };
}
