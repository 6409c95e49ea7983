import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Int32ValueSchema, StringValueSchema } from '@bufbuild/protobuf/wkt';
import { Client, credentials } from '@grpc/grpc-js';

const METHOD = '/grpc.health.v1.Health/Check';
const STATUSES = ['UNKNOWN', 'SERVING', 'NOT_SERVING', 'SERVICE_UNKNOWN'];

// The request and the response each have one field, so they are encoded like protobuf's wrappers of a string and an int32.
const encode = (value: string): Buffer =>
  Buffer.from(toBinary(StringValueSchema, create(StringValueSchema, { value })));
const decode = (bytes: Buffer): number => fromBinary(Int32ValueSchema, bytes).value;

/** Calls the standard gRPC health service and returns its status. */
export async function checkGrpcHealth(address: string, service: string, signal: AbortSignal): Promise<string> {
  signal.throwIfAborted();
  const client = new Client(address, credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
    'grpc.use_local_subchannel_pool': 1,
    'grpc.primary_user_agent': 'kube-probe/1.34',
  });
  return new Promise<string>((resolve, reject) => {
    const call = client.makeUnaryRequest(METHOD, encode, decode, service, (error, status = 0) =>
      error ? reject(error) : resolve(STATUSES[status] ?? String(status)),
    );
    signal.addEventListener('abort', () => call.cancel());
  }).finally(() => client.close());
}
