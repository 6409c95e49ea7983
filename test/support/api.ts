// The local API in the test's own process, on a socket in a temporary directory, with no kubelet behind it.
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { text } from 'node:stream/consumers';
import { LIMITS } from '../../src/apiserver/limits.ts';
import { openApiServer } from '../../src/apiserver/server/server.ts';
import { Client } from '../../src/client/client.ts';
import { Manager } from '../../src/client/controller/manager.ts';
import { unixTransport } from '../../src/client/transport.ts';
import { ADDON_KINDS } from '../../src/cmd/cli/addon-kinds.ts';
import { startControllers } from '../../src/controllers/controllers.ts';
import { CONFIG_MAPS, NAMESPACES, PODS } from '../../src/kube/types/core.ts';

/** Changes the API server's limits, and returns a function that changes them back. */
function overrideLimits(limits) {
  const before = { ...LIMITS };
  Object.assign(LIMITS, limits);
  return () => void Object.assign(LIMITS, before);
}

/**
 * Opens an API server and some of its controllers. By default it is bare, like the kube-apiserver of the parity tests:
 * only the `deletion` controllers run, and every built-in plugin that sets `reinvoke` is left out, so that Pods and
 * Ingresses are stored as they are sent. `isBare: false` keeps all plugins, and adds the `cluster` controllers.
 * `controllers` names other groups.
 */
async function openControlPlane({ isBare = true, limits, areDeletionsHeld = async () => false, client, ...options }) {
  const restoreLimits = limits && overrideLimits(limits);
  const server = await openApiServer({ pods: () => ({}), addonKinds: ADDON_KINDS, ...options });
  const { admission } = server.registry;
  // ServiceAccount and DefaultIngressClass are the plugins that ask to be reinvoked.
  const isKept = (plugin) => !plugin.reinvoke || options.admission?.includes(plugin);
  if (isBare) admission.splice(0, Infinity, ...admission.filter(isKept));
  const manager = new Manager(client, options.onWarning);
  for (const group of options.controllers ?? (isBare ? ['deletion'] : ['cluster', 'deletion']))
    await startControllers(manager, group, { ...server.controllerOptions, areDeletionsHeld });
  return {
    ...server,
    async close() {
      await manager.close();
      client.close();
      await server.close();
      restoreLimits?.();
    },
  };
}

/**
 * Takes the options of `openControlPlane`, and `authenticate`. `warnings` collects the warnings that the client gets,
 * and `loggedErrors` the errors that the server logs.
 */
export async function startApi({ authenticate, ...options } = {}) {
  const root = mkdtempSync(`${tmpdir()}/lxpod-api-`);
  const [warnings, loggedErrors] = [[], []];
  const controllerClient = new Client(unixTransport(`${root}/api.sock`));
  const defaults = {
    directory: `${root}/api`,
    client: controllerClient,
    onWarning: (error) => loggedErrors.push(error),
  };
  const open = (more) => openControlPlane({ ...defaults, ...options, ...more });
  let api = await open();
  const sockets = [];
  const server = createServer((socket) =>
    api ? sockets.push(socket) && api.accept(socket, authenticate) : socket.destroy(),
  );
  await once(server.listen(`${root}/api.sock`), 'listening');
  const client = new Client(unixTransport(`${root}/api.sock`), { onWarning: (message) => warnings.push(message) });
  return {
    root,
    client,
    warnings,
    loggedErrors,
    /** The server's ends of all connections so far. */
    sockets,
    pods: client.resource(PODS, 'default'),
    configMaps: client.resource(CONFIG_MAPS, 'default'),
    namespaces: client.resource(NAMESPACES),
    /** The store's own objects of one resource. */
    stored: (resource) => api.registry.store.entries(resource).map(({ object }) => object),
    /** Stores an object that the API would refuse, as an earlier release may have. */
    putUnchecked(resource, object) {
      const { namespace = '', name } = object.metadata;
      return api.registry.store.transact({ resource, namespace, name }, (transaction) => transaction.put(object));
    },
    accept: (...args) => api.accept(...args),
    authenticateToken: (token) => api.authenticateToken(token),
    get clientCa() {
      return api.clientCa;
    },
    get inClusterCertificate() {
      return api.inClusterCertificate;
    },
    send: (method, path, more) => send(client.transport, { method, path, ...more }),
    /** Stops the API, runs `meanwhile`, and opens the same store again. */
    async restart(more, meanwhile) {
      const old = api;
      api = undefined;
      await old.close();
      client.close();
      await meanwhile?.();
      api = await open(more);
    },
    async close() {
      client.close();
      server.close();
      await api?.close();
      rmSync(root, { recursive: true });
    },
  };
}

/** One request with no client in between. A body that is neither text nor bytes is sent as JSON. */
export async function send(transport, { method, path, body, type = 'application/json', accept }) {
  const payload = body === undefined || typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
  const headers = {
    ...(payload !== undefined && { 'content-type': type, 'content-length': Buffer.byteLength(payload) }),
    ...(accept && { accept }),
    ...transport.headers?.(),
  };
  const call = request({ method, path, headers, createConnection: () => transport.connect() });
  const [response] = await once(call.on('error', () => {}).end(payload), 'response');
  const answer = await text(response);
  const isJson = response.headers['content-type']?.startsWith('application/json') && answer;
  return {
    code: response.statusCode,
    headers: response.headers,
    text: answer,
    body: isJson ? JSON.parse(answer) : answer,
  };
}

export const configMap = (name, data, metadata) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  ...(data && { data }),
});

export const pod = (name, spec, metadata) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, ...metadata },
  spec: { containers: [{ name: 'main', image: 'busybox:1.36' }], ...spec },
});

export const namespace = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });

export const networkPolicy = (name, spec, metadata) => ({
  apiVersion: 'networking.k8s.io/v1',
  kind: 'NetworkPolicy',
  metadata: { name, ...metadata },
  spec: { podSelector: {}, ...spec },
});

export const quota = (name, hard, spec, metadata) => ({
  apiVersion: 'v1',
  kind: 'ResourceQuota',
  metadata: { name, ...metadata },
  spec: { hard, ...spec },
});

export const limitRange = (name, ...limits) => ({
  apiVersion: 'v1',
  kind: 'LimitRange',
  metadata: { name },
  spec: { limits },
});

export const namesOf = ({ items }) => items.map(({ metadata }) => metadata.name);
