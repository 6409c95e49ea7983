import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { pipeline } from 'node:stream';
import { dump } from 'js-yaml';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { issueCredentials } from '../../../src/apiserver/server/certificates.ts';
import { Client } from '../../../src/client/client.ts';
import { findCluster, inClusterConfig } from '../../../src/client/cluster/find.ts';
import { clusterTransport } from '../../../src/client/cluster/transport.ts';

const directory = mkdtempSync(`${tmpdir()}/lxpod-cluster-`);
const base64 = (text) => Buffer.from(text).toString('base64');
let own, server, address;

/** Responds with what it has learnt about the client. */
function echo({ headers, socket, url }, response) {
  response.statusCode = headers.authorization === 'Bearer revoked' ? 401 : 200;
  response.end(JSON.stringify({ ...headers, url, hasCertificate: socket.authorized }));
}

async function listen(listener) {
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${listener.address().port}`;
}

beforeAll(async () => {
  own = issueCredentials();
  server = createServer({ ca: own.ca, ...own.server, requestCert: true, rejectUnauthorized: false }, echo);
  address = await listen(server);
});
afterAll(() => {
  server.close();
  rmSync(directory, { recursive: true });
});

function write(name, content) {
  writeFileSync(`${directory}/${name}`, typeof content === 'string' ? content : dump(content), { mode: 0o755 });
  return `${directory}/${name}`;
}

const configOf = ({ cluster, user = {} }) => ({
  clusters: [
    { name: 'c', cluster: { server: `https://${address}`, 'certificate-authority-data': base64(own.ca), ...cluster } },
  ],
  users: [{ name: 'u', user }],
  contexts: [{ name: 'x', context: { cluster: 'c', user: 'u', namespace: 'team' } }],
  'current-context': 'x',
});

function asker(transport) {
  const client = new Client(transport);
  onTestFinished(() => client.close());
  return () => client.json({ path: '/version' });
}

const open = async (parts) => asker((await findCluster({ kubeconfig: write('config', configOf(parts)) })).transport);
const ask = async (parts) => (await open(parts))();
const plugin = (script) => ({
  exec: { apiVersion: 'client.authentication.k8s.io/v1', command: write('plugin', `#!/bin/sh\n${script}\n`) },
});

test('a client certificate is given as data, or as a file beside the kubeconfig', async () => {
  write('key.pem', own.admin.key);
  const user = { 'client-certificate-data': base64(own.admin.cert), 'client-key': 'key.pem' };
  expect(await ask({ user })).toMatchObject({ hasCertificate: true, host: address });
});

test.each([
  [{ token: 'abc' }, { authorization: 'Bearer abc' }],
  [{ token: 'abc', tokenFile: 'token' }, { authorization: 'Bearer from-file' }],
  [{ username: 'a', password: 'é' }, { authorization: `Basic ${base64('a:é')}` }],
  [
    { as: 'jo', 'as-groups': ['a', 'b'], 'as-user-extra': { 'x/y': ['z'] } },
    { 'impersonate-user': 'jo', 'impersonate-group': 'a, b', 'impersonate-extra-x%2fy': 'z' },
  ],
])('the user %j sends %j', async (user, headers) => {
  write('token', 'from-file\r\n');
  expect(await ask({ user })).toMatchObject(headers);
});

test('a plugin runs once, and again when its token is refused or has expired', async () => {
  const answer = (status) => write('answer', JSON.stringify({ status }));
  const request = await open({ user: plugin(`cat ${directory}/answer`) });
  answer({ token: 'revoked' });
  await expect(request()).rejects.toMatchObject({ status: { code: 401 } });
  answer({ token: 'old', expirationTimestamp: '2001-01-01T00:00:00Z' });
  expect((await request()).authorization).toBe('Bearer old');
  answer({ token: 'lasting' });
  expect((await request()).authorization).toBe('Bearer lasting');
  answer({ token: 'unused' });
  expect((await request()).authorization).toBe('Bearer lasting');
});

test('a plugin may give a certificate', async () => {
  write('answer', JSON.stringify({ status: { clientCertificateData: own.admin.cert, clientKeyData: own.admin.key } }));
  expect((await ask({ user: plugin(`cat ${directory}/answer`) })).hasCertificate).toBe(true);
});

test("the server's certificate is checked, unless that is turned off", async () => {
  const foreign = { 'certificate-authority-data': base64(issueCredentials().ca) };
  await expect(ask({ cluster: foreign })).rejects.toThrow(/cannot reach the API at https:.*certificate/);
  await expect(ask({ cluster: { 'tls-server-name': 'other' } })).rejects.toThrow(/other.*altnames/);
  expect((await ask({ cluster: { 'tls-server-name': 'localhost' } })).url).toBe('/version');
  const insecure = { 'certificate-authority-data': null, 'insecure-skip-tls-verify': true };
  expect((await ask({ cluster: insecure })).url).toBe('/version');
});

test("a path in the server's URL prefixes every request's path", async () => {
  expect((await ask({ cluster: { server: `https://${address}/k8s/one/` } })).url).toBe('/k8s/one/version');
});

test('no token travels over plain HTTP', async () => {
  const plain = createHttpServer(echo);
  onTestFinished(() => plain.close());
  const answer = await asker(clusterTransport({ server: await listen(plain), token: 'abc' }))();
  expect([answer.url, answer.authorization]).toEqual(['/version', undefined]);
});

test('a proxy carries the connection, and its rejection is reported', async () => {
  const proxy = createHttpServer().on('connect', ({ headers }, socket) => {
    if (headers['proxy-authorization'] !== `Basic ${base64('a:b')}`) return socket.end('HTTP/1.1 407 Who\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(server.address().port, '127.0.0.1'), socket, () => {});
  });
  onTestFinished(() => proxy.close());
  const at = await listen(proxy);
  expect((await ask({ cluster: { 'proxy-url': `http://a:b@${at}` } })).url).toBe('/version');
  await expect(ask({ cluster: { 'proxy-url': `http://${at}` } })).rejects.toThrow('answered 407');
});

test('KUBECONFIG is a list, in which the first to define a name wins', async () => {
  const first = write('first', { users: [{ name: 'u', user: { token: 'first' } }] });
  const second = write('second', `\uFEFF${dump(configOf({ user: { token: 'second' } })).replaceAll('\n', '\r\n')}`);
  const { transport, namespace } = await findCluster({}, { KUBECONFIG: `${first}::${directory}/missing:${second}` });
  expect([namespace, (await asker(transport)()).authorization]).toEqual(['team', 'Bearer first']);
  await expect(findCluster({ context: 'y' }, { KUBECONFIG: second })).rejects.toThrow('has no context "y"');
  await expect(findCluster({}, { KUBECONFIG: first })).rejects.toThrow('has no current context');
  await expect(findCluster({}, { KUBECONFIG: `${directory}/missing` })).rejects.toThrow("missing: can't read it");
  await expect(findCluster({ kubeconfig: '' }, { KUBECONFIG: second })).rejects.toThrow('--kubeconfig is empty');
  expect(await findCluster({}, {})).toBeUndefined();
});

test('a Pod uses its service account', async () => {
  mkdirSync(`${directory}/account`);
  const files = { token: 'own', 'ca.crt': own.ca, namespace: 'team' };
  for (const [name, text] of Object.entries(files)) write(`account/${name}`, text);
  const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: String(server.address().port) };
  const { access, namespace } = inClusterConfig(env, `${directory}/account`);
  expect([namespace, (await asker(clusterTransport(access))()).authorization]).toEqual(['team', 'Bearer own']);
});

test.each([
  [() => ({ user: { token: 123 } }), /config:\d+: users\[0\].user.token must be text/],
  [() => ({ user: { token: 'a\nb' } }), 'not one line'],
  [() => ({ user: { 'auth-provider': { name: 'gcp' } } }), 'auth-provider is not supported'],
  [() => ({ user: { 'client-key': 'missing.pem' } }), /client-key can't be read: .*missing.pem/],
  [() => ({ user: { 'client-key-data': base64(own.admin.key) } }), 'needed together'],
  [() => ({ user: { exec: { apiVersion: 'v1', command: './missing' } } }), 'missing is not installed'],
  [() => ({ user: plugin('echo log in first >&2; exit 1') }), 'failed: log in first'],
  [() => ({ user: plugin('echo secret') }), /printed no ExecCredential with a token or a certificate$/],
  [() => ({ cluster: { 'certificate-authority-data': base64('nonsense') } }), 'cannot use the certificate authority'],
  [() => ({ cluster: { 'insecure-skip-tls-verify': true } }), 'turned off'],
  [() => ({ cluster: { server: 'ftp://x' } }), 'is not an http:// or https:// URL'],
])('a wrong setting is named: %$', async (parts, message) => {
  await expect(ask(parts())).rejects.toThrow(message);
});
