// A device plugin in the test's process. Like the real ones, it registers again when its socket is deleted.
import { existsSync, rmSync } from 'node:fs';
import { promisify } from 'node:util';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Client, credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import { DevicePlugin, Registration } from '../../src/node/kubelet/devices/api.gen.ts';

export const PLUGIN_DIRECTORY = '/var/lib/kubelet/device-plugins';

const pathOf = (method) => `/${method.parent.typeName}/${method.name}`;
const encoder = (schema) => (message) =>
  Buffer.isBuffer(message) ? message : Buffer.from(toBinary(schema, create(schema, message)));
const decoder = (schema) => (bytes) => fromBinary(schema, bytes);

/** Calls Register. `authority` is the header that some of Go's clients set to the socket's path. */
export function register(directory, request, authority = 'localhost') {
  const { register: method } = Registration.method;
  const options = { 'grpc.use_local_subchannel_pool': 1, 'grpc.default_authority': authority };
  const client = new Client(`unix:${directory}/kubelet.sock`, credentials.createInsecure(), options);
  const call = promisify(client.makeUnaryRequest.bind(client));
  const message = Buffer.isBuffer(request) ? request : { version: 'v1beta1', ...request };
  return call(pathOf(method), encoder(method.input), decoder(method.output), message).finally(() => client.close());
}

/**
 * Starts a plugin with healthy devices of these IDs. `answer(ids)` is what a container gets, and `prefer(request)` the
 * plugin's choice. `handlers` replace whole calls. `calls` lists those that it has had, such as `allocate a,b`.
 */
export function startPlugin(resourceName, ids, { directory = PLUGIN_DIRECTORY, ...behaviour } = {}) {
  const { answer = (chosen) => ({ envs: { IDS: chosen.join() } }), prefer, preStartRequired, handlers } = behaviour;
  const endpoint = `${resourceName.replace('/', '-')}.sock`;
  const socket = `${directory}/${endpoint}`;
  const watchers = new Set();
  const calls = [];
  let devices = ids.map((id) => ({ id, health: 'Healthy' }));
  let server, timer, isRegistered;

  const unary = {
    getDevicePluginOptions: () => ({ preStartRequired, getPreferredAllocationAvailable: Boolean(prefer) }),
    getPreferredAllocation: ({ containers }) => ({ containers: containers.map((each) => ({ ids: prefer(each) })) }),
    allocate({ containers }) {
      calls.push(`allocate ${containers[0].ids.toSorted()}`);
      return { containers: containers.map((each) => answer(each.ids.toSorted())) };
    },
    preStartContainer: (request) => (calls.push(`preStart ${request.ids.toSorted()}`), {}),
    ...handlers,
  };
  const serve = async (method, call) => {
    if (method.name === 'ListAndWatch') return void (watchers.add(call), call.write({ devices }));
    try {
      const reply = await unary[method.localName](call.request);
      if (reply) call.write(reply);
      call.end();
    } catch (error) {
      call.emit('error', error);
    }
  };
  async function connect() {
    server?.forceShutdown();
    rmSync(socket, { force: true });
    server = new Server();
    for (const method of DevicePlugin.methods) {
      const handle = (call) => void serve(method, call);
      server.register(pathOf(method), handle, encoder(method.output), decoder(method.input), 'serverStream');
    }
    await promisify(server.bindAsync.bind(server))(`unix:${socket}`, ServerCredentials.createInsecure());
    await register(directory, { resourceName, endpoint });
    return true;
  }
  async function keepRegistered() {
    const isDue = existsSync(`${directory}/kubelet.sock`) && !(isRegistered && existsSync(socket));
    if (isDue) isRegistered = await connect().catch(() => false);
    if (timer !== 'stopped') timer = setTimeout(() => void keepRegistered(), 50);
    else server?.forceShutdown();
  }
  void keepRegistered();
  return {
    calls,
    /** Sends a new list, as the health of each ID, or as bytes. */
    report(health) {
      const isRaw = Buffer.isBuffer(health);
      if (!isRaw) devices = Object.entries(health).map(([id, each]) => ({ id, health: each }));
      for (const watcher of watchers) watcher.write(isRaw ? health : { devices });
    },
    stop: () => {
      clearTimeout(timer);
      timer = 'stopped';
      server?.forceShutdown();
    },
  };
}
