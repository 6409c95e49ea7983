// Builders for the objects of RBAC, and an API with accounts that is reached over TLS, as Pods reach it.
import { connect } from 'node:tls';
import { listenTls } from '../../src/apiserver/server/listener.ts';
import { Client } from '../../src/client/client.ts';
import { findBuiltInResource } from '../../src/kube/machinery/schema/catalog.ts';
import { SERVICE_ACCOUNTS } from '../../src/kube/types/core.ts';
import { send, startApi } from './api.ts';

export const RBAC = 'rbac.authorization.k8s.io';
const apiVersion = `${RBAC}/v1`;

export const account = (name, more) => ({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name }, ...more });

/** `rule('get list', 'pods')`, in the core group unless `more` says otherwise. */
export const rule = (verbs, resources, more) => ({
  apiGroups: [''],
  resources: resources.split(' '),
  verbs: verbs.split(' '),
  ...more,
});

export const role = (name, ...rules) => ({ apiVersion, kind: 'Role', metadata: { name }, rules });
export const clusterRole = (name, ...rules) => ({ ...role(name, ...rules), kind: 'ClusterRole' });

/** Binds a role to an account of `default`, in that namespace. It has the role's name. */
export const binding = ({ kind, metadata: { name } }, to) => ({
  apiVersion,
  kind: 'RoleBinding',
  metadata: { name },
  roleRef: { apiGroup: RBAC, kind, name },
  subjects: [{ kind: 'ServiceAccount', name: to, namespace: 'default' }],
});
export const clusterBinding = (...args) => ({ ...binding(...args), kind: 'ClusterRoleBinding' });

/** The objects of the same built-in kind and namespace as this one. */
export const resourceOf = (client, { apiVersion, kind, metadata }) =>
  client.resource(findBuiltInResource(apiVersion, kind), metadata?.namespace ?? 'default');

export async function createAll(client, ...objects) {
  const created = [];
  for (const object of objects) created.push(await resourceOf(client, object).create(object));
  return created;
}

export async function requestToken(client, name, spec = {}) {
  const path = client.resource(SERVICE_ACCOUNTS, 'default').path(name, 'token');
  return (await client.json({ method: 'POST', path, body: { spec } })).status.token;
}

/**
 * `withToken(token)` is a client with that token. `grant` creates an account with rights in `default`, and returns its
 * client.
 */
export async function startAccountsApi(options) {
  const api = await startApi({ isBare: false, ...options });
  const listener = await listenTls({
    api,
    address: { host: '127.0.0.1', port: 0 },
    certificates: async () => api.inClusterCertificate,
    onWarning: (error) => api.loggedErrors.push(error),
  });
  const { host, port } = listener;
  const ca = (await api.configMaps.get('kube-root-ca.crt')).data['ca.crt'];
  const clients = [];
  const withToken = (token, headers) => {
    const transport = {
      address: `${host}:${port}`,
      connect: () => connect({ host, port, ca, servername: 'kubernetes.default.svc' }),
      headers: () => ({ authorization: `Bearer ${token}`, ...headers }),
    };
    clients.push(new Client(transport));
    return Object.assign(clients.at(-1), {
      token,
      send: (method, path, more) => send(transport, { method, path, ...more }),
    });
  };
  const closeApi = api.close.bind(api);
  return Object.assign(api, {
    withToken,
    create: (...objects) => createAll(api.client, ...objects),
    async grant(name, ...rules) {
      await api.create(account(name), role(name, ...rules), binding(role(name), name));
      return withToken(await requestToken(api.client, name));
    },
    async close() {
      for (const client of clients) client.close();
      await listener.close();
      await closeApi();
    },
  });
}
