// APIServices, with extension servers in this process. Each is reached through an ExternalName Service.
import { once } from 'node:events';
import { request } from 'node:http';
import { createServer } from 'node:https';
import { duplexPair } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { LIMITS } from '../../../src/apiserver/limits.ts';
import { issueCertificate } from '../../../src/base/x509.ts';
import { API_SERVICES } from '../../../src/kube/types/apiregistration.ts';
import { DISCOVERY_MEDIA_TYPE, namespacedType } from '../../../src/kube/types/meta.ts';
import { clusterBinding, clusterRole, rule, startAccountsApi } from '../../support/access.ts';
import { configMap, namespace, namesOf, send, startApi } from '../../support/api.ts';
import { command } from '../../support/command.ts';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const API_SERVICE_PATH = '/apis/apiregistration.k8s.io/v1/apiservices';
const WIDGETS = namespacedType('store.example/v1', 'Widget');
const authority = issueCertificate({ subject: 'CN=extension', usage: 'authority' });
const keys = issueCertificate({
  issuer: authority,
  subject: 'CN=a',
  usage: 'server',
  dnsNames: ['extension.default.svc'],
});
const poll = (read) => expect.poll(read, { timeout: 20_000 });
const servers = [];
/** The responses that the mock server has left open. */
const hanging = [];
let api, apiServices, mockPort;

function serveMock({ url, headersDistinct: headers, socket }, response) {
  const reply = (body) => response.setHeader('content-type', 'application/json').end(JSON.stringify(body));
  if (url === '/openapi/v3') return reply({ paths: { 'apis/mock.example/v1': {} } });
  if (/^\/apis\/[^/]+\/[^/]+$/.test(url)) {
    const things = { name: 'things', kind: 'Thing', singularName: 'thing', namespaced: false, verbs: ['get'] };
    return reply({
      resources: [things, { name: 'pods/load', kind: 'MetricValueList', namespaced: true, verbs: 'get' }],
    });
  }
  if (url.endsWith('/hang')) return hanging.push(response);
  if (url.endsWith('/moved')) return response.writeHead(302, { location: 'https://example.com/' }).end();
  return reply({ url, headers, client: socket.authorized && socket.getPeerCertificate().subject.CN });
}

async function listen(server) {
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

const apiService = (group, version, service, spec) => ({
  apiVersion: API_SERVICES.apiVersion,
  kind: 'APIService',
  metadata: { name: `${version}.${group}` },
  spec: {
    group,
    version,
    groupPriorityMinimum: 100,
    versionPriority: 100,
    service: { namespace: 'default', name: 'extension', ...service },
    caBundle: btoa(authority.cert),
    ...spec,
  },
});
const reasonOf = async (name) => (await apiServices.get(name)).status.conditions?.[0].reason;
const discovered = async (name) =>
  (await api.client.json({ path: '/apis', accept: DISCOVERY_MEDIA_TYPE })).items.find(
    ({ metadata }) => metadata.name === name,
  );

async function register(...args) {
  const { metadata } = await apiServices.create(apiService(...args));
  await vi.waitUntil(async () => (await reasonOf(metadata.name)) === 'Passed', { timeout: 20_000 });
}

const widgetCrd = (group) => ({
  metadata: { name: `widgets.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind: 'Widget', plural: 'widgets' },
    versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
  },
});

beforeAll(async () => {
  api = await startAccountsApi({ pods: () => ({ usage: async () => ({ node: {}, pods: [] }) }) });
  apiServices = api.client.resource(API_SERVICES);
  const { data } = await api.client.json({
    path: '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication',
  });
  const mock = createServer({ ...keys, requestCert: true, ca: data['requestheader-client-ca-file'] }, serveMock);
  mock.on('upgrade', ({ headers }, socket) =>
    socket.end(`HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: a\r\nUser: ${headers['x-remote-user']}\r\n\r\n`),
  );
  mockPort = await listen(mock);
  const spec = { type: 'ExternalName', externalName: '127.0.0.1' };
  await api.create({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'extension' }, spec });
  await register('mock.example', 'v1', { port: mockPort });
});
afterAll(async () => {
  await api.close();
  for (const server of servers) server.close();
  expect(api.loggedErrors).toEqual([]);
});

describe('a request for an aggregated API', () => {
  const THINGS = '/apis/mock.example/v1/things';

  test("is authorized, and arrives with the front proxy's certificate and only the true identity", async () => {
    const { token } = await api.grant('reader');
    const forger = api.withToken(token, {
      'x-remote-user': 'root',
      'x-remote-group': 'system:masters',
      'x-remote-extra-a': 'b',
    });
    expect((await forger.send('GET', `${THINGS}/a`)).code).toBe(403);
    const role = clusterRole('things', rule('get', 'things things/any', { apiGroups: ['mock.example'] }));
    await api.create(role, clusterBinding(role, 'reader'));
    const { url, headers, client } = (await forger.send('GET', `${THINGS}/a/any/deeper?b=c`)).body;
    expect([url, client]).toEqual([`${THINGS}/a/any/deeper?b=c`, 'front-proxy-client']);
    expect(
      Object.fromEntries(Object.entries(headers).filter(([name]) => /^(x-remote|authorization)/.test(name))),
    ).toEqual({
      'x-remote-user': ['system:serviceaccount:default:reader'],
      'x-remote-uid': [expect.any(String)],
      'x-remote-group': ['system:serviceaccounts', 'system:serviceaccounts:default', 'system:authenticated'],
      'x-remote-extra-authentication.kubernetes.io%2fcredential-id': [expect.stringMatching(/^JTI=/)],
    });
  });

  test('is refused if HTTP would turn one of its groups into another', async () => {
    const user = { name: 'jane', groups: [' system:masters', 'system:authenticated'] };
    const [near, far] = duplexPair();
    api.accept(far, () => user);
    const { code, body } = await send({ connect: () => near }, { method: 'GET', path: '/apis/mock.example/v1' });
    expect([code, body.message]).toEqual([400, 'cannot pass " system:masters" to an extension server']);
  });

  test('can upgrade, and is never redirected', async () => {
    const headers = { connection: 'Upgrade', upgrade: 'a' };
    const sent = request({ path: `${THINGS}/a/exec`, headers, createConnection: () => api.client.transport.connect() });
    const [response, socket] = await once(sent.end(), 'upgrade');
    socket.destroy();
    expect(response.headers.user).toBe('system:admin');
    expect((await api.send('GET', `${THINGS}/moved`)).code).toBe(502);
  });

  test('that hangs takes no slot from other requests, and ends after a time', async () => {
    const before = { ...LIMITS };
    try {
      LIMITS.requests = 2;
      const waiting = [1, 2].map(() => api.send('GET', `${THINGS}/hang`));
      await poll(() => hanging.length).toBe(2);
      expect((await api.send('GET', `${THINGS}/a`)).code).toBe(429);
      for (const path of ['/apis', '/openapi/v3', '/api/v1/pods']) expect((await api.send('GET', path)).code).toBe(200);
      for (const response of hanging) response.end();
      await Promise.all(waiting);
      Object.assign(LIMITS, before, { backendTimeoutMs: 50 });
      expect((await api.send('GET', `${THINGS}/hang`)).body.message).toContain('did not answer in time');
    } finally {
      Object.assign(LIMITS, before);
    }
  });
});

test('discovery and the OpenAPI index show what the server offers, in the order of the priorities', async () => {
  const [{ freshness, resources }] = (await discovered('mock.example')).versions;
  expect(freshness).toBe('Current');
  expect(resources).toMatchObject([
    { resource: 'things', scope: 'Cluster', responseKind: { group: 'mock.example', version: 'v1', kind: 'Thing' } },
    { resource: 'pods', responseKind: { kind: '' }, subresources: [{ subresource: 'load' }] },
  ]);
  expect(resources[1].subresources[0].verbs).not.toBe('get');
  const { serverRelativeURL } = (await api.client.json({ path: '/openapi/v3' })).paths['apis/mock.example/v1'];
  expect((await api.client.json({ path: serverRelativeURL })).url).toBe('/openapi/v3/apis/mock.example/v1');

  await register(
    'mock.example',
    'v1alpha1',
    { port: mockPort },
    { groupPriorityMinimum: 20_000, versionPriority: 101 },
  );
  const [first] = (await api.client.json({ path: '/apis' })).groups;
  expect(first.versions.map(({ groupVersion }) => groupVersion)).toEqual(['mock.example/v1alpha1', 'mock.example/v1']);
  await apiServices.delete('v1alpha1.mock.example');
  expect((await api.send('GET', '/apis/mock.example/v1alpha1')).code).toBe(404);
});

test('an unavailable APIService says why, is stale in discovery, and answers 503', async () => {
  const name = 'v1.absent.example';
  const slice = (endpoints) => ({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { generateName: 'a', labels: { 'kubernetes.io/service-name': 'absent' } },
    addressType: 'IPv4',
    ports: [{ port: 443 }],
    endpoints,
  });
  await apiServices.create(apiService('absent.example', 'v1', { name: 'absent' }));
  await poll(() => reasonOf(name)).toBe('ServiceNotFound');
  await api.create({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'absent' },
    spec: { ports: [{ port: 8443 }] },
  });
  await poll(() => reasonOf(name)).toBe('ServicePortError');
  await apiServices.patch(name, { spec: { service: { port: 8443 } } });
  await poll(() => reasonOf(name)).toBe('EndpointsNotFound');
  await api.create(slice([]));
  await poll(() => reasonOf(name)).toBe('MissingEndpoints');
  expect((await discovered('absent.example')).versions).toEqual([{ version: 'v1', freshness: 'Stale', resources: [] }]);
  expect((await api.send('GET', '/apis/absent.example/v1')).code).toBe(503);
  expect((await command(api, 'get deployments')).stderr).toContain('No resources found');
});

test('a server whose certificate is not from the bundle is used only with insecureSkipTLSVerify', async () => {
  const caBundle = btoa(issueCertificate({ subject: 'CN=other', usage: 'authority' }).cert);
  await apiServices.create(apiService('untrusted.example', 'v1', { port: mockPort }, { caBundle }));
  await poll(() => reasonOf('v1.untrusted.example')).toBe('FailedDiscoveryCheck');
  await apiServices.patch('v1.untrusted.example', { spec: { caBundle: null, insecureSkipTLSVerify: true } });
  await poll(() => reasonOf('v1.untrusted.example')).toBe('Passed');
});

test('each local group version has an APIService for as long as it is served', async () => {
  const names = async () => namesOf(await apiServices.list());
  expect(await names()).toEqual(expect.arrayContaining(['v1.', 'v1.apps', 'v1.authorization.k8s.io']));
  await api.send('POST', CRDS, { body: widgetCrd('local.example') });
  await poll(names).toContain('v1.local.example');
  expect(await reasonOf('v1.local.example')).toBe('Local');
  await api.send('DELETE', `${CRDS}/widgets.local.example`);
  await poll(names).not.toContain('v1.local.example');
  const service = { namespace: 'default', name: 'extension' };
  await expect(apiServices.patch('v1.apps', { spec: { service } })).rejects.toThrow('a built-in API cannot be handed');
});

test("metrics-server's APIService replaces the built-in metrics until it is deleted", async () => {
  const [name, path] = ['v1beta1.metrics.k8s.io', '/apis/metrics.k8s.io/v1beta1/nodes'];
  const helm = { ...api.client.transport, headers: () => ({ 'user-agent': 'Helm/4.0.0' }) };
  const codeForHelm = async () => (await send(helm, { method: 'GET', path: `${API_SERVICE_PATH}/${name}` })).code;
  expect([await reasonOf(name), await codeForHelm()]).toEqual(['Local', 404]);
  expect(namesOf((await send(helm, { method: 'GET', path: API_SERVICE_PATH })).body)).not.toContain(name);
  await register('metrics.k8s.io', 'v1beta1', { port: mockPort });
  expect([(await api.client.json({ path })).url, await codeForHelm()]).toEqual([path, 200]);
  await expect(apiServices.create(apiService('metrics.k8s.io', 'v1beta1'))).rejects.toThrow('already exists');
  await apiServices.delete(name);
  expect((await api.client.json({ path })).kind).toBe('NodeMetricsList');
  await poll(() => reasonOf(name)).toBe('Local');
});

describe('the objects of an extension server', () => {
  // A second API server stores them. It has no controllers that would delete anything itself.
  let remote, widgets;
  const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
    ownerReferences: [{ apiVersion, kind, name, uid }],
  });
  const names = async (resource) => namesOf(await resource.list());

  beforeAll(async () => {
    remote = await startApi({ controllers: [] });
    await remote.send('POST', CRDS, { body: widgetCrd('store.example') });
    await register('store.example', 'v1', {
      port: await listen(createTlsServer(keys, (socket) => remote.accept(socket))),
    });
    widgets = api.client.resource(WIDGETS, 'default');
  });
  afterAll(async () => {
    await apiServices.delete('v1.store.example');
    await remote.close();
  });

  test('are listed by lxpod get, and can be watched', async () => {
    const { metadata } = await widgets.list();
    const events = widgets.watch({ resourceVersion: metadata.resourceVersion });
    await widgets.create({ metadata: { name: 'first' } });
    expect((await events.next()).value).toMatchObject({ type: 'ADDED', object: { metadata: { name: 'first' } } });
    await events.return();
    expect((await command(api, 'get widgets -o name')).stdout).toBe('widget.store.example/first\n');
  });

  test('go with their owners, and take their dependents with them', async () => {
    const root = await api.configMaps.create(configMap('root'));
    const widget = await widgets.create({ metadata: { name: 'owned', ...ownedBy(root) } });
    await api.configMaps.create(configMap('leaf', undefined, ownedBy(widget)));
    await api.configMaps.create(configMap('kept', undefined, ownedBy(await widgets.get('first'))));
    await api.configMaps.delete('root');
    await poll(() => names(api.configMaps)).toEqual(['kept', 'kube-root-ca.crt']);
    expect(await names(widgets)).toEqual(['first']);
  });

  test('take their dependents with them also if they went while their server was not registered', async () => {
    const owner = await widgets.create({ metadata: { name: 'replaced' } });
    await api.configMaps.create(configMap('orphan', undefined, ownedBy(owner)));
    const { spec } = await apiServices.get('v1.store.example');
    await apiServices.delete('v1.store.example');
    const direct = remote.client.resource(WIDGETS, 'default');
    await direct.delete('replaced');
    await direct.create({ metadata: { name: 'replaced' } });
    await register('store.example', 'v1', spec.service);
    await poll(() => names(api.configMaps)).toEqual(['kept', 'kube-root-ca.crt']);
    await widgets.delete('replaced');
  });

  test('keep their dependents also if a CRD has the same kind', async () => {
    await api.send('POST', CRDS, { body: widgetCrd('store.example') });
    onTestFinished(() => api.send('DELETE', `${CRDS}/widgets.store.example`));
    const owner = await widgets.create({ metadata: { name: 'shadowing' } });
    await api.configMaps.create(configMap('dependent', undefined, ownedBy(owner)));
    const gone = { ...owner, metadata: { name: 'gone', uid: '1' } };
    await api.configMaps.create(configMap('marker', undefined, ownedBy(gone)));
    await poll(() => names(api.configMaps)).not.toContain('marker');
    expect(await names(api.configMaps)).toContain('dependent');
    await widgets.delete('shadowing');
    await poll(() => names(api.configMaps)).not.toContain('dependent');
  });

  test('go with their Namespace, but not because a Namespace is unknown', async () => {
    await api.namespaces.create(namespace('brief'));
    for (const name of ['brief', 'foreign']) {
      await remote.namespaces.create(namespace(name));
      await remote.client.resource(WIDGETS, name).create({ metadata: { name } });
    }
    // This one goes only after the watch has shown the other two.
    const gone = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'gone', uid: '1' } };
    await widgets.create({ metadata: { name: 'marker', ...ownedBy(gone) } });
    await poll(() => names(widgets)).toEqual(['first']);
    await api.namespaces.delete('brief');
    await poll(() => names(api.namespaces)).not.toContain('brief');
    expect(await names(remote.client.resource(WIDGETS))).toEqual(['first', 'foreign']);
  });
});
