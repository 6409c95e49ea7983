// test/e2e/extension-parity.test.ts compares the proxy with Kubernetes'. These are about access to it, and go to the
// Node's kubelet, which is reached in memory.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { clusterBinding, clusterRole, rule, startAccountsApi } from '../../support/access.ts';

const PROXY = '/api/v1/nodes/here/proxy';
const admitted = [];
const kubelet = createServer(({ url, headers }, response) => {
  if (url === '/follow') response.write('first');
  else if (url === '/break') response.write('half', () => response.destroy());
  else response.setHeader('content-type', 'application/json').end(JSON.stringify({ url, headers }));
});
const plugin = {
  mutate: ({ object }) => (object?.path === '/old' ? { ...object, path: '/new name' } : undefined),
  validate({ operation, subresource, object }) {
    if (operation === 'CONNECT') admitted.push({ subresource, object });
  },
};
let api, reader;

beforeAll(async () => {
  const pods = () => ({ nodeName: 'here', accept: (connection) => kubelet.emit('connection', connection) });
  api = await startAccountsApi({ pods, admission: [plugin] });
  const node = (name) => ({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name },
    status: { daemonEndpoints: { kubeletEndpoint: { Port: 10250 } } },
  });
  const role = clusterRole('reader', rule('get', 'nodes/proxy'));
  await api.create(node('here'), node('elsewhere'), role, clusterBinding(role, 'reader'));
  reader = await api.grant('reader');
});
afterAll(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

async function open({ transport }, path) {
  const sent = request({ path, headers: transport.headers?.(), createConnection: () => transport.connect() });
  const [response] = await once(sent.end(), 'response');
  return response.on('error', () => {}).resume();
}
const closed = (stream) => new Promise((resolve) => stream.on('close', resolve));

test("only the daemon's own Node leads to its kubelet", async () => {
  expect((await api.send('GET', '/api/v1/nodes/here:10250/proxy/a%2Fb?c')).body.url).toBe('/a%2Fb?c');
  expect((await api.send('GET', '/api/v1/nodes/elsewhere/proxy/')).body.message).toBe('address not allowed');
});

test('each method needs its verb, and an upgrade to a kubelet needs create', async () => {
  const codes = await Promise.all(
    ['GET', 'HEAD', 'POST', 'DELETE', 'OPTIONS'].map(async (method) => (await reader.send(method, `${PROXY}/`)).code),
  );
  expect(codes).toEqual([200, 200, 403, 403, 403]);
  const upgrading = api.withToken(reader.token, { connection: 'Upgrade', upgrade: 'websocket' });
  expect((await upgrading.send('GET', `${PROXY}/`)).body.message).toContain('cannot create');
});

test('no credential or identity is forwarded', async () => {
  const sent = {
    'x-remote-user': 'root',
    'x-remote-extra-a': 'b',
    'sec-websocket-protocol': `base64url.bearer.authorization.k8s.io.e30, chat`,
  };
  const { headers } = (await api.withToken(reader.token, sent).send('GET', `${PROXY}/`)).body;
  expect(Object.keys(headers).filter((name) => /^(authorization|x-remote)/.test(name))).toEqual([]);
  expect(headers['sec-websocket-protocol']).toBe('chat');
});

test('admission sees a CONNECT, and may change its path', async () => {
  expect((await api.send('GET', `${PROXY}/old?a`)).body.url).toBe('/new%20name?a');
  const object = { apiVersion: 'v1', kind: 'NodeProxyOptions', path: '/new name' };
  expect(admitted.at(-1)).toMatchObject({ subresource: 'proxy', object });
});

test('a response that breaks off does not look complete', async () => {
  const response = await open(api.client, `${PROXY}/break`);
  await closed(response);
  expect(response.complete).toBe(false);
});

test('a stream ends at both ends when its permission is withdrawn', async () => {
  const served = once(kubelet, 'request');
  const response = await open(reader, `${PROXY}/follow`);
  const ended = [closed(response), closed((await served)[1])];
  await api.send('DELETE', '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/reader');
  await Promise.all(ended);
  expect(response.complete).toBe(false);
});
