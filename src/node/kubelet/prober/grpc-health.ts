import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { Client, credentials } from '@grpc/grpc-js';
import { joinHostPort, type Endpoint } from './handlers.ts';

const STATUSES = ['UNKNOWN', 'SERVING', 'NOT_SERVING', 'SERVICE_UNKNOWN'];

/**
 * Calls the standard gRPC health service and returns its status. Each message has one field, so it is encoded by hand.
 */
export async function checkGrpcHealth(endpoint: Endpoint, service: string, signal: AbortSignal): Promise<string> {
  const options = {
    'grpc.enable_http_proxy': 0,
    'grpc.use_local_subchannel_pool': 1,
    'grpc.primary_user_agent': 'kube-probe/1.34',
  };
  const client = new Client(joinHostPort(endpoint), credentials.createInsecure(), options);
  const encode = (name: string): Buffer =>
    Buffer.from(new BinaryWriter().tag(1, WireType.LengthDelimited).string(name).finish());
  try {
    signal.throwIfAborted();
    const status = await new Promise<number | undefined>((resolve, reject) => {
      const call = client.makeUnaryRequest(
        '/grpc.health.v1.Health/Check',
        encode,
        decodeStatus,
        service,
        (error, value) => (error ? reject(error) : resolve(value)),
      );
      signal.addEventListener('abort', () => call.cancel());
    });
    return STATUSES[status ?? 0] ?? String(status);
  } finally {
    client.close();
  }
}

function decodeStatus(bytes: Buffer): number {
  const reader = new BinaryReader(bytes);
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag();
    if (field === 1) return reader.int32();
    reader.skip(type);
  }
  return 0;
}
