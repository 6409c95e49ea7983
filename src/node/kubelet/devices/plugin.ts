// The client of one device plugin. Every call but the watch has a deadline, so that a plugin that hangs holds up nothing.
import { once, setMaxListeners } from 'node:events';
import { isAbsolute } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import {
  create,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import { Client, type ClientReadableStream, credentials, Metadata } from '@grpc/grpc-js';
import { LxpodError, wrapError } from '../../../base/errors.ts';
import { isAtRoot } from '../../../runtime/config.ts';
import { type AllocateResponse_Container, DevicePlugin as Service, type Options } from './api.gen.ts';
import type { RunOptions } from './checkpoint.ts';

/** Whether each device is healthy, by its ID. */
export type DeviceHealth = ReadonlyMap<string, boolean>;

const CONNECT_TIMEOUT_MS = 10_000;
const CALL_TIMEOUT_MS = 30_000;

export class DevicePlugin {
  readonly #client: Client;
  readonly #closing = new AbortController();
  #options: Options | undefined;

  /** Waits for the socket, as a plugin may register just before it listens. */
  static async connect(socket: string, signal: AbortSignal): Promise<DevicePlugin> {
    const plugin = new DevicePlugin(socket);
    try {
      plugin.#options = await plugin.#call(Service.method.getDevicePluginOptions, {}, signal);
      return plugin;
    } catch (error) {
      plugin.close();
      throw error;
    }
  }

  private constructor(socket: string) {
    setMaxListeners(0, this.#closing.signal);
    this.#client = new Client(`unix:${socket}`, credentials.createInsecure(), {
      'grpc.default_authority': 'localhost',
      'grpc.enable_channelz': 0,
      'grpc.enable_http_proxy': 0,
      'grpc.initial_reconnect_backoff_ms': 100,
      'grpc.use_local_subchannel_pool': 1,
    });
  }

  get needsPreStart(): boolean {
    return this.#options?.preStartRequired ?? false;
  }

  /** Yields each list of devices, until the plugin ends the stream or is closed. */
  async *watch(): AsyncGenerator<DeviceHealth> {
    const stream = this.#open(Service.method.listAndWatch, {});
    for await (const message of stream) {
      const { devices } = message as MessageShape<typeof Service.method.listAndWatch.output>;
      yield new Map(devices.map(({ id, health }) => [id, health === 'Healthy']));
      // A plugin that sends without pause must not starve the event loop.
      await setImmediate();
    }
  }

  /** Returns the devices that the plugin would choose, if it has a preference. They may be any at all. */
  async prefer(
    request: { available: string[]; mustInclude: string[]; size: number },
    signal: AbortSignal,
  ): Promise<string[]> {
    if (!this.#options?.getPreferredAllocationAvailable) return [];
    const { containers } = await this.#call(Service.method.getPreferredAllocation, { containers: [request] }, signal);
    return containers[0]?.ids ?? [];
  }

  async allocate(ids: readonly string[], signal: AbortSignal): Promise<RunOptions> {
    const { containers } = await this.#call(Service.method.allocate, { containers: [{ ids: [...ids] }] }, signal);
    if (!containers[0]) throw new LxpodError('invalid', "the plugin's answer has no container");
    return toRunOptions(containers[0]);
  }

  async preStart(ids: readonly string[], signal: AbortSignal): Promise<void> {
    await this.#call(Service.method.preStartContainer, { ids: [...ids] }, signal);
  }

  /** Cancels the calls that are under way. */
  close(): void {
    this.#closing.abort();
    this.#client.close();
  }

  /** On the wire, a unary response is a stream of one message. */
  async #call<M extends DescMethod>(
    method: M,
    request: MessageInitShape<M['input']>,
    signal: AbortSignal,
  ): Promise<MessageShape<M['output']>> {
    signal.throwIfAborted();
    const stream = this.#open(method, request, this.#options ? CALL_TIMEOUT_MS : CONNECT_TIMEOUT_MS);
    let reply: MessageShape<M['output']> | undefined;
    stream.on('data', (message: MessageShape<M['output']>) => (reply ? stream.cancel() : (reply = message)));
    await once(stream, 'end', { signal }).catch((cause: unknown) => {
      stream.cancel();
      throw wrapError('failed', `the plugin's ${method.name}`, cause);
    });
    if (!reply) throw new LxpodError('failed', `the plugin's ${method.name} gave no answer`);
    return reply;
  }

  #open<M extends DescMethod>(
    method: M,
    request: MessageInitShape<M['input']>,
    timeoutMs = Infinity,
  ): ClientReadableStream<MessageShape<M['output']>> {
    const stream = this.#client.makeServerStreamRequest(
      `/${method.parent.typeName}/${method.name}`,
      (message) => Buffer.from(toBinary(method.input, create(method.input, message))),
      (bytes) => fromBinary<M['output']>(method.output, bytes),
      request,
      new Metadata({ waitForReady: !this.#options }),
      { deadline: Date.now() + timeoutMs },
    );
    const cancel = (): void => stream.cancel();
    this.#closing.signal.addEventListener('abort', cancel);
    // A cancelled call reports an error when nobody is reading any more.
    return stream.on('error', () => {}).on('status', () => this.#closing.signal.removeEventListener('abort', cancel));
  }
}

function toRunOptions({ envs, mounts, devices, annotations, cdiDevices }: AllocateResponse_Container): RunOptions {
  const toPaths = (paths: { hostPath: string; containerPath: string }): { source: string; target: string } => {
    const { hostPath: source, containerPath: target } = paths;
    if (isAbsolute(source) && !isAtRoot({ target })) return { source, target };
    const [from, to] = [source, target].map((path) => JSON.stringify(path));
    throw new LxpodError('invalid', `the plugin's answer puts the host's ${from} at ${to} in the container`);
  };
  return {
    env: Object.entries(envs).map(([name, value]) => ({ name, value })),
    mounts: mounts.map((mount) => ({ ...toPaths(mount), readOnly: mount.readOnly })),
    devices: devices.map(({ hostPath, containerPath, permissions }) => ({
      ...toPaths({ hostPath, containerPath: containerPath || hostPath }),
      permissions: permissions || 'rwm',
    })),
    annotations,
    cdiDevices: cdiDevices.map(({ name }) => name),
  };
}
