// The CRI gRPC server, the counterpart of containerd's CRI plugin. It decodes each request, calls its handler, and
// takes care of status codes, logging and metrics. The handlers translate each RPC to calls on `Runtime`.
import type { Socket } from 'node:net';
import { create, type DescMethod, fromBinary, type Message, toBinary } from '@bufbuild/protobuf';
import { configureTextEncoding, getTextEncoding } from '@bufbuild/protobuf/wire';
import { Server, ServerCredentials, type ServerWritableStream, status } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import { type ErrorCode, errorMessage, LxpodError, messageWithHint } from '../../../base/errors.ts';
import { publishTiming } from '../../../base/timings.ts';
import { ImageService, RuntimeService } from '../api/api.gen.ts';
import { imageHandlers } from './image-service.ts';
import { runtimeHandlers } from './runtime-service.ts';
import { type Backend, type Handler, type Handlers, MAX_MESSAGE_BYTES, MAX_UNSENT_REPLIES } from './service.ts';
import { statsHandlers } from './stats.ts';
import { streamingHandlers } from './streaming.ts';

interface CriServer {
  accept(socket: Socket): void;
  /** Cancels pulls, execs and event streams, and gives the other RPCs `graceMs` to finish. */
  close(graceMs: number): Promise<void>;
}

const GRPC_STATUS: Readonly<Record<ErrorCode, status>> = {
  usage: status.INVALID_ARGUMENT,
  invalid: status.INVALID_ARGUMENT,
  'not-found': status.NOT_FOUND,
  exists: status.ALREADY_EXISTS,
  'wrong-state': status.FAILED_PRECONDITION,
  // Not UNIMPLEMENTED, which kubelet takes to mean that the whole RPC is missing.
  unsupported: status.FAILED_PRECONDITION,
  unavailable: status.UNAVAILABLE,
  timeout: status.DEADLINE_EXCEEDED,
  cancelled: status.CANCELLED,
  failed: status.UNKNOWN,
};

/** These RPCs are logged at `info`. The others are logged at `trace`, as kubelet polls them every second. */
const MUTATING_METHODS = /^(Run|Create|Start|Stop|Remove|Update|Pull)/;
/** An error's message is sent in a header, and clients drop a connection whose headers are too large. */
const MAX_REASON_CHARACTERS = 2000;

// An argument may start with a byte order mark, which the library's default decoder would drop.
const utf8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
configureTextEncoding({ ...getTextEncoding(), decodeUtf8: (bytes) => utf8.decode(bytes) });

export function createCriServer(backend: Backend, log: Logger): CriServer {
  const handlers: Handlers = {
    ...runtimeHandlers(backend),
    ...streamingHandlers(backend),
    ...statsHandlers(backend),
    ...imageHandlers(backend, log),
  };
  const server = new Server({
    'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
    'grpc.enable_channelz': 0,
    // After certain malformed frames, Node.js stops reading a connection. Only an unanswered ping then closes it.
    'grpc.keepalive_time_ms': 60_000,
    'grpc.keepalive_timeout_ms': 60_000,
  });
  const running = new Set<AbortController>();

  // Every RPC is served as a server stream. On the wire, a unary response is a stream of one message.
  async function serve(method: DescMethod, call: ServerWritableStream<Buffer, Buffer>): Promise<void> {
    const started = performance.now();
    const controller = new AbortController();
    const cancel = (): void => controller.abort(new LxpodError('cancelled', 'the client gave up'));
    const send = (reply: object | void): void => {
      if (call.writableLength < MAX_UNSENT_REPLIES) call.write(encode(method, reply));
      else controller.abort(new LxpodError('unavailable', `the client is ${MAX_UNSENT_REPLIES} messages behind`));
    };
    let request: Message | undefined;
    let code = status.OK;
    const entry = (): object => ({ ...logFields(request), ms: Math.round(performance.now() - started) });
    running.add(controller);
    call.on('cancelled', cancel);
    try {
      request = decode(method, call.request);
      const handler = handlers[method.localName as keyof Handlers] as Handler<DescMethod>;
      const reply = await handler(request, { signal: controller.signal, send });
      if (method.methodKind === 'unary') send(reply);
      call.end();
      log[MUTATING_METHODS.test(method.name) ? 'info' : 'trace'](entry(), method.name);
    } catch (thrown) {
      const error: unknown = controller.signal.aborted ? controller.signal.reason : thrown;
      const failure = toGrpcError(error);
      code = failure.code;
      call.emit('error', failure);
      // Log a stack only for bugs. NotFound from a read is routine, as kubelet often asks about what was just removed.
      if (!(error instanceof LxpodError)) log.error({ ...entry(), err: error }, `${method.name} failed`);
      else if (error.code === 'not-found' && !MUTATING_METHODS.test(method.name)) log.debug(entry(), failure.details);
      else log[error.code === 'cancelled' ? 'debug' : 'warn'](entry(), `${method.name}: ${failure.details}`);
    } finally {
      call.off('cancelled', cancel);
      running.delete(controller);
      publishTiming('cri', started, { method: method.name, code: status[code] });
    }
  }

  const bytes = (message: Buffer): Buffer => message;
  for (const method of [...RuntimeService.methods, ...ImageService.methods]) {
    // grpc-js answers UNIMPLEMENTED for a method that isn't registered.
    if (!handlers[method.localName as keyof Handlers]) continue;
    const handle = (call: ServerWritableStream<Buffer, Buffer>): void => void serve(method, call);
    server.register(`/${method.parent.typeName}/${method.name}`, handle, bytes, bytes, 'serverStream');
  }

  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  return {
    accept: (socket) => injector.injectConnection(socket),
    async close(graceMs) {
      for (const controller of running) controller.abort(new LxpodError('unavailable', 'the daemon is stopping'));
      await new Promise<unknown>((resolve) => {
        setTimeout(resolve, graceMs).unref();
        server.tryShutdown(resolve);
      });
      server.forceShutdown();
    },
  };
}

function decode(method: DescMethod, bytes: Buffer): Message {
  try {
    return fromBinary(method.input, bytes, { readUnknownFields: false });
  } catch (cause) {
    throw new LxpodError('invalid', `malformed ${method.name} request: ${errorMessage(cause)}`, { cause });
  }
}

function encode(method: DescMethod, reply: object | void): Buffer {
  const bytes = toBinary(method.output, create(method.output, { ...reply }));
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function toGrpcError(error: unknown): { code: status; details: string } {
  const known = error instanceof LxpodError;
  // The round trip through UTF-8 repairs a surrogate pair that the truncation has split.
  const details = Buffer.from(messageWithHint(error).slice(0, MAX_REASON_CHARACTERS)).toString();
  return { code: known ? GRPC_STATUS[error.code] : status.INTERNAL, details };
}

/** Picks the few fields of a request that are safe to log. The rest may contain secrets. */
function logFields(request: object = {}): object {
  const { podSandboxId, containerId, config, image } = request as {
    podSandboxId?: string;
    containerId?: string;
    config?: { metadata?: { name: string } };
    image?: { image: string };
  };
  const short = (text: string | undefined): string | undefined => text?.slice(0, 256);
  return {
    sandbox: short(podSandboxId),
    container: short(containerId),
    name: short(config?.metadata?.name),
    image: short(image?.image),
  };
}
