import { once } from 'node:events';
import { statSync } from 'node:fs';
import { connect as connectPlainly } from 'node:net';
import { connect } from 'node:tls';
import { load } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { issueCredentials, loadCredentials } from '../../../src/apiserver/server/certificates.ts';
import { UNAUTHENTICATED_CONNECTIONS } from '../../../src/apiserver/server/listener.ts';
import { serveExternal } from '../../../src/apiserver/server/serving.ts';
import { configMap, send, startApi } from '../../support/api.ts';
import { command } from '../../support/command.ts';

const host = '127.0.0.1';
let api, paths, endpoint, own;
const open = (port) =>
  serveExternal({ api, paths, address: { host, port }, onWarning: (error) => api.loggedErrors.push(error) });

beforeAll(async () => {
  api = await startApi();
  paths = { state: api.root, run: api.root };
  endpoint = await open(0);
  own = await loadCredentials(paths);
});
afterAll(async () => {
  await endpoint.close();
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const dial = (options) => connect({ host, port: endpoint.port, ca: own.ca, ...options });
const ask = (options, path, more) => send({ connect: () => dial(options) }, { method: 'GET', path, ...more });

test('lxpod kubeconfig prints what reaches the API, from keys that only their owner can read', async () => {
  const { clusters, users } = load((await command(api, 'kubeconfig')).stdout);
  const [{ cluster }, { user }] = [clusters[0], users[0]];
  const pem = (text) => Buffer.from(text, 'base64');
  expect(cluster.server).toBe(`https://${host}:${endpoint.port}`);
  const options = {
    servername: cluster['tls-server-name'],
    ca: pem(cluster['certificate-authority-data']),
    cert: pem(user['client-certificate-data']),
    key: pem(user['client-key-data']),
  };
  expect((await ask(options, '/api/v1/namespaces/default')).code).toBe(200);
  expect(statSync(`${api.root}/api/credentials.json`).mode & 0o777).toBe(0o600);
});

test('lxpod kubeconfig --server says when that address is not open', async () => {
  const { stdout, stderr } = await command(api, 'kubeconfig --server [2001:db8::7]');
  expect(load(stdout).clusters[0].cluster.server).toBe(`https://[2001:db8::7]:${endpoint.port}`);
  expect(stderr).toContain('--api-address');
});

test.each([
  ['no certificate', () => ({})],
  ["another host's certificate", () => issueCredentials().admin],
  ["the server's own certificate", () => own.server],
])('a request with %s gets only the version and the health', async (_, identify) => {
  const identity = identify();
  for (const path of ['/version', '/healthz', '/livez', '/readyz']) expect((await ask(identity, path)).code).toBe(200);
  for (const path of [
    '/api',
    '/apis',
    '/openapi/v3',
    '/readyz/pods',
    '/api/v1/secrets',
    '/api/v1/namespaces/default/pods/a/exec',
  ]) {
    expect((await ask(identity, path)).code).toBe(401);
  }
  const creation = { method: 'POST', body: configMap('a') };
  expect((await ask(identity, '/api/v1/namespaces/default/configmaps', creation)).code).toBe(401);
});

test.each(['TLSv1.2', 'TLSv1.3'])('resuming a %s session gains no rights', async (maxVersion) => {
  const first = dial({ maxVersion }).resume();
  const [session] = await once(first, 'session');
  expect((await ask({ maxVersion, session }, '/api')).code).toBe(401);
  first.destroy();
});

test('idle unauthenticated connections make room for the admin, whose open connections stay', async () => {
  const owners = dial(own.admin);
  owners.write('GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n');
  await once(owners, 'data');
  const idle = [];
  for (let count = 0; count < UNAUTHENTICATED_CONNECTIONS.count; count++) {
    idle.push(
      connectPlainly({ host, port: endpoint.port })
        .on('error', () => {})
        .resume(),
    );
    await once(idle.at(-1), 'connect');
  }
  expect((await ask(own.admin, '/api')).code).toBe(200);
  await expect.poll(() => idle[0].destroyed, { timeout: 20_000 }).toBe(true);
  expect(owners.destroyed).toBe(false);
  for (const socket of [owners, ...idle]) socket.destroy();
});

test('a requested address that is in use is an error', async () => {
  await expect(open(endpoint.port)).rejects.toThrow(/cannot serve the API on .*EADDRINUSE/);
});
