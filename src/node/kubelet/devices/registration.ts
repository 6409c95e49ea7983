// The gRPC service with which device plugins announce themselves. It is loaded when the first one connects.
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { Duplex, pipeline } from 'node:stream';
import { fromBinary } from '@bufbuild/protobuf';
import { type handleUnaryCall, Server, ServerCredentials, status } from '@grpc/grpc-js';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { isExtendedResource } from '../../../kube/validation/built-in/resources.ts';
import { RegisterRequestSchema, Registration } from './api.gen.ts';
import { withFixedHeaders } from './fixed-headers.ts';
import { DevicePlugin } from './plugin.ts';

interface RegistrationOptions {
  /** The directory of the plugins' sockets. */
  readonly directory: string;
  readonly onRegistered: (resource: string, plugin: DevicePlugin) => void;
  readonly onRefused: (reason: string) => void;
  /** Stops the server. */
  readonly signal: AbortSignal;
}

const API_VERSION = 'v1beta1';
const METHOD = `/${Registration.typeName}/${Registration.method.register.name}`;
const HEADERS = {
  ':method': 'POST',
  ':scheme': 'http',
  ':authority': 'localhost',
  ':path': METHOD,
  'content-type': 'application/grpc',
  te: 'trailers',
};
const MAX_REQUEST_BYTES = 4096;

/** Returns the function that serves a connection. */
export function createRegistrationServer(options: RegistrationOptions): (socket: Socket) => void {
  const server = new Server({ 'grpc.enable_channelz': 0, 'grpc.max_receive_message_length': MAX_REQUEST_BYTES });
  const handle: handleUnaryCall<Buffer, Buffer> = ({ request }, reply) => {
    register(request, options).then(
      () => reply(null, Buffer.alloc(0)),
      (error: unknown) => {
        options.onRefused(errorMessage(error));
        reply({ code: status.UNKNOWN, details: errorMessage(error) });
      },
    );
  };
  const bytes = (message: Buffer): Buffer => message;
  server.register(METHOD, handle, bytes, bytes, 'unary');
  options.signal.addEventListener('abort', () => server.forceShutdown());
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  return (socket) => {
    const readable = pipeline(socket, withFixedHeaders(HEADERS), () => {});
    injector.injectConnection(Duplex.from({ readable, writable: socket }).on('error', () => {}));
  };
}

async function register(request: Buffer, { directory, onRegistered, signal }: RegistrationOptions): Promise<void> {
  const { version, resourceName, endpoint } = fromBinary(RegisterRequestSchema, request);
  const socket = join(directory, endpoint);
  if (version !== API_VERSION) {
    const message = `requested API version ${JSON.stringify(version)} is not supported by kubelet`;
    throw new LxpodError('invalid', `${message}. Supported version is ["${API_VERSION}"]`);
  }
  if (!isExtendedResource(resourceName))
    throw new LxpodError('invalid', `the ResourceName ${JSON.stringify(resourceName)} is invalid`);
  if (!socket.startsWith(`${directory}/`))
    throw new LxpodError('invalid', `the endpoint ${JSON.stringify(endpoint)} is not a file in ${directory}`);
  onRegistered(resourceName, await DevicePlugin.connect(socket, signal));
}
