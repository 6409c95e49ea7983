// The local API and a real kube-apiserver forward the same requests to servers in this process, at the test host's own
// address. What those servers receive, and what the client gets back, must agree. So must the rules of APIServices and
// CertificateSigningRequests.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { buffer, text } from 'node:stream/consumers';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { issueCertificate } from '../../src/base/x509.ts';
import { PATCH_TYPES } from '../../src/kube/types/meta.ts';
import { createAll, resourceOf } from '../support/access.ts';
import { namespace, pod, send, startApi } from '../support/api.ts';
import { APPROVED, createRequest, csr, CSRS } from '../support/certificates.ts';
import { has } from '../support/prerequisites.ts';
import { randomFor } from '../support/random.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

const HOST = '192.0.2.2';
const [PORT, TLS_PORT, CLOSED_PORT] = [18080, 18443, 18081];
const HOME = '/api/v1/namespaces/default';
const PAGE = `<a href="/a/">x</a><img src="b.png"><!-- <a href="/c"> --><a href="http://${HOST}:${PORT}/d?e=f">`;
/** Headers whose presence or value is each implementation's own. */
const OWN_HEADERS =
  /^(accept-encoding|audit-id|cache-control|connection|date|user-agent|x-forwarded-for|x-kubernetes-.*)$/;

let [ours, theirs] = [];
const backends = [];
let requestCount = 0;

const comparable = (headers) => Object.fromEntries(Object.entries(headers).filter(([name]) => !OWN_HEADERS.test(name)));

function serve(incoming, response) {
  requestCount++;
  const { method, url, headers } = incoming;
  const { pathname, searchParams } = new URL(url, 'http://backend');
  if (pathname === '/redirect') return response.writeHead(302, { location: searchParams.get('to') }).end();
  if (pathname === '/page') return response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(PAGE);
  if (pathname === '/zipped')
    return response.writeHead(200, { 'content-type': 'text/html', 'content-encoding': 'gzip' }).end(gzipSync(PAGE));
  if (pathname === '/echo') return incoming.pipe(response);
  response.writeHead(202, {
    'content-type': 'application/json',
    'set-cookie': ['a=1', 'b=2'],
    'access-control-allow-origin': '*',
    'x-private': 'for the next hop',
    connection: 'x-private',
  });
  void text(incoming).then((body) => response.end(JSON.stringify({ method, url, headers: comparable(headers), body })));
}

function upgrade({ url, headers }, socket) {
  if (url.endsWith('/refuse')) return socket.end('HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno');
  const seen = `Seen: ${headers.authorization ?? 'no token'}`;
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n${seen}\r\n\r\nhello `);
  socket.on('error', () => {}).pipe(socket);
}

const open = ({ client: { transport } }, method, path, headers) =>
  request({
    method,
    path,
    headers: { host: 'api.example', authorization: 'Bearer secret', ...transport.headers?.(), ...headers },
    createConnection: () => transport.connect(),
  });

async function ask(server, method, path, { headers, body } = {}) {
  const [response] = await once(open(server, method, path, headers).end(body), 'response');
  const { 'content-length': _, 'transfer-encoding': __, 'content-encoding': encoding, ...rest } = response.headers;
  const bytes = await buffer(response);
  const content = String(encoding ? gunzipSync(bytes) : bytes);
  const isJson = rest['content-type'] === 'application/json' && content;
  return { code: response.statusCode, headers: comparable(rest), body: isJson ? JSON.parse(content) : content };
}

const askBoth = (...args) => Promise.all([ours, theirs].map((server) => ask(server, ...args)));

async function createPod(client, name, address, metadata) {
  const containers = [{ name: 'main', image: 'x:1', ports: [{ containerPort: PORT }] }];
  const [created] = await createAll(client, pod(name, { containers }, metadata));
  const path = resourceOf(client, created).path(name, 'status');
  const status = address ? { podIP: address, podIPs: [{ ip: address }] } : {};
  await client.json({ method: 'PATCH', path, body: { status }, contentType: PATCH_TYPES.merge });
}

/** A Service without a selector. kube-apiserver reads its Endpoints, and lxpod its EndpointSlice. */
function createService(client, name, targetRef) {
  const ports = [
    { name: 'web', port: PORT },
    { name: 'tls', port: TLS_PORT },
  ];
  const servicePorts = ports.map((port, index) => ({ name: port.name, port: [80, 443][index], targetPort: port.port }));
  return createAll(
    client,
    { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec: { ports: servicePorts } },
    {
      apiVersion: 'v1',
      kind: 'Endpoints',
      metadata: { name },
      subsets: [{ addresses: [{ ip: HOST, targetRef }], ports }],
    },
    {
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { name, labels: { 'kubernetes.io/service-name': name } },
      addressType: 'IPv4',
      endpoints: [{ addresses: [HOST], targetRef }],
      ports,
    },
  );
}

describe.runIf(has('Kubernetes'))('beside kube-apiserver', () => {
  beforeAll(async () => {
    [ours, theirs] = await Promise.all([startApi(), startKubeApiserver()]);
    backends.push(
      createServer(serve).listen(PORT),
      createTlsServer(issueCertificate({ subject: 'CN=a' }), serve).listen(TLS_PORT),
    );
    await Promise.all(backends.map((backend) => once(backend.on('upgrade', upgrade), 'listening')));
    for (const { client } of [ours, theirs]) {
      await createAll(client, namespace('other'));
      await createPod(client, 'web', HOST);
      await createPod(client, 'web', HOST, { namespace: 'other' });
      await createPod(client, 'pending');
      await createPod(client, 'loopback', '127.0.0.1');
      await createService(client, 'web', { kind: 'Pod', namespace: 'default', name: 'web' });
      await createService(client, 'no-pod');
      await createService(client, 'foreign', { kind: 'Pod', namespace: 'other', name: 'web' });
      await createService(client, 'borrowed', { kind: 'Pod', namespace: 'default', name: 'loopback' });
    }
  });
  afterAll(async () => {
    for (const backend of backends) backend.close().closeAllConnections();
    await Promise.all([ours.close(), theirs.close()]);
    expect(ours.loggedErrors).toEqual([]);
  });

  describe('the proxy subresources', () => {
    const WEB = `${HOME}/pods/web/proxy`;
    const hopByHop = { connection: 'x-hop', 'x-hop': '1', 'proxy-authorization': 'a', 'x-kept': ['1', '2'] };
    test.each([
      ...['GET', 'HEAD', 'DELETE', 'OPTIONS'].map((method) => [method, `${WEB}/a/b%20c/?d=e%2Ff&g`]),
      ...['POST', 'PUT', 'PATCH'].map((method) => [method, `${WEB}/a`, { body: 'sent' }]),
      ['DELETE', `${WEB}/a`, { headers: { 'transfer-encoding': 'chunked' }, body: 'GET / HTTP/1.1\r\n\r\n' }],
      ['GET', `${WEB}/`, { headers: hopByHop }],
      ...['GET', 'HEAD'].map((method) => [method, `${WEB}?a=b`]),
      ...[`web:${PORT}`, `http:web:${PORT}`, `https:web:${TLS_PORT}`].map((name) => [
        'GET',
        `${HOME}/pods/${name}/proxy/`,
      ]),
      ...['web:80', 'web:web', 'https:web:443', 'https:web:tls'].map((name) => [
        'GET',
        `${HOME}/services/${name}/proxy/`,
      ]),
      ...['/page', '/zipped'].map((path) => ['GET', WEB + path]),
      ...['/a/', 'a', `${WEB}/a`, `http://${HOST}:${PORT}/a?b`, 'http://api.example/a', 'https://example.com/a'].map(
        (to) => ['GET', `${WEB}/redirect?to=${encodeURIComponent(to)}`],
      ),
    ])('%s %s', async (...args) => {
      const [mine, reference] = await askBoth(...args);
      expect(mine.code).toBeLessThan(400);
      expect(mine).toEqual(reference);
    });

    test.each([
      ...['pending', 'loopback', 'missing', 'ftp:web:21', 'a:b:c:d', `web:${CLOSED_PORT}`].map(
        (name) => `pods/${name}`,
      ),
      ...['no-pod:80', 'foreign:80', 'borrowed:80', 'missing:80', 'web:81', 'web:ftp', 'web'].map(
        (name) => `services/${name}`,
      ),
    ])('refuse %s', async (path) => {
      const before = requestCount;
      const [mine, reference] = await askBoth('GET', `${HOME}/${path}/proxy/`);
      expect([mine.code, mine.body.reason]).toEqual([reference.code, reference.body.reason]);
      expect(mine.code).toBeGreaterThanOrEqual(400);
      expect(requestCount).toBe(before);
    });

    test('stream a body in both directions at once', async () => {
      const sent = open(ours, 'POST', `${WEB}/echo`);
      sent.write('one');
      const [response] = await once(sent, 'response');
      expect(String(await once(response, 'data'))).toBe('one');
      const rest = text(response);
      sent.end('two');
      expect(await rest).toBe('two');
    });

    test('forward an upgrade, and a refusal of it', async () => {
      const headers = { connection: 'Upgrade', upgrade: 'echo' };
      for (const server of [ours, theirs]) {
        const [response, socket, head] = await once(open(server, 'GET', `${WEB}/`, headers).end(), 'upgrade');
        expect(response.headers).toMatchObject({ upgrade: 'echo', seen: 'no token' });
        let received = String(head);
        socket.on('data', (data) => (received += data)).write('again');
        await expect.poll(() => received).toBe('hello again');
        socket.destroy();
        expect(await ask(server, 'GET', `${WEB}/refuse`, { headers })).toMatchObject({ code: 403, body: 'no' });
      }
    });
  });

  /** Sends one write to both, and returns the codes and the fields of the errors, which must agree. */
  async function expectSameOutcome(method, path, body) {
    const type = method === 'PATCH' ? PATCH_TYPES.merge : undefined;
    const responses = await Promise.all(
      [ours, theirs].map(({ client }) => send(client.transport, { method, path, body, type })),
    );
    const [mine, reference] = responses.map(({ code, body: { details, spec, status } }) => ({
      code,
      causes: [...new Set(details?.causes?.map(({ field, reason }) => `${field} ${reason}`))].sort(),
      spec: spec && { ...spec, username: undefined, uid: undefined, groups: undefined, extra: undefined },
      conditions: status.conditions?.map((each) => ({
        ...each,
        lastUpdateTime: typeof each.lastUpdateTime,
        lastTransitionTime: typeof each.lastTransitionTime,
      })),
      certificate: status.certificate,
    }));
    expect(mine, `${method} ${path} ${JSON.stringify(body)}`).toEqual(reference);
    return responses[0];
  }

  test('APIServices have the same defaults and rules', async () => {
    const service = { namespace: 'default', name: 'web' };
    const valid = { group: 'a.example', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, service };
    for (const change of [
      {},
      { service: undefined },
      { group: 'b.example' },
      { group: undefined, version: 'v2' },
      { group: 'A', version: '1' },
      { groupPriorityMinimum: 20_001, versionPriority: 0 },
      { service: { port: 65_536 } },
      { caBundle: 'AA==', insecureSkipTLSVerify: true },
      { caBundle: 'AA==', insecureSkipTLSVerify: true, service: undefined },
    ]) {
      const body = { metadata: { name: 'v1.a.example' }, spec: { ...valid, ...change } };
      await expectSameOutcome('POST', '/apis/apiregistration.k8s.io/v1/apiservices?dryRun=All', body);
    }
  });

  test('a new CertificateSigningRequest has the same rules', async () => {
    const [{ request: valid }, { request: masters }] = await Promise.all(
      ['CN=a', 'O=system:masters'].map((name) => createRequest(name)),
    );
    const forged = Buffer.from(atob(valid).replace(/-----.*-----/g, ''), 'base64');
    forged[forged.length - 1] ^= 1;
    const armour = (bytes) =>
      btoa(`-----BEGIN CERTIFICATE REQUEST-----\n${bytes.toString('base64')}\n-----END CERTIFICATE REQUEST-----\n`);
    for (const change of [
      {},
      ...[undefined, btoa('text'), armour(Buffer.from('text')), armour(forged), masters].map((each) => ({
        request: each,
      })),
      { request: masters, signerName: 'a.example/b' },
      ...[undefined, ['sign'], ['any', 'any']].map((usages) => ({ usages })),
      ...['', 'a', 'a/b', 'a.b/c/d', 'A.b/c', 'a.b/C', 'kubernetes.io/legacy-unknown'].map((signerName) => ({
        signerName,
      })),
      ...[599, 600].map((expirationSeconds) => ({ expirationSeconds })),
    ]) {
      const body = { ...csr('a', { request: valid, ...change }), status: { conditions: [APPROVED] } };
      await expectSameOutcome('POST', `${CSRS}?dryRun=All`, body);
    }
  });

  test('seeded updates of a CertificateSigningRequest and its subresources end the same', async () => {
    const random = randomFor(1, 'certificates');
    const { request: sent } = await createRequest('CN=a');
    const certificates = [btoa('text'), ...['CN=a', 'CN=b'].map((subject) => btoa(issueCertificate({ subject }).cert))];
    const condition = () => ({
      type: random.pick(['Approved', 'Denied', 'Failed', 'Seen']),
      status: random.pick(['True', 'True', 'True', 'False']),
      reason: random.pick(['A', 'B']),
    });
    for (let round = 0; round < 20; round++) {
      const body = csr(`request-${round}`, { request: sent, username: 'forged' });
      let latest = (await expectSameOutcome('POST', CSRS, body)).body;
      expect(latest.spec.username).toBe('system:admin');
      for (let step = 0; step < 6; step++) {
        const kept = (latest.status.conditions ?? []).map(({ type, status }) => ({
          type,
          status,
          reason: random.pick(['A', 'B']),
        }));
        const change = random.pick([
          { spec: { usages: ['server auth'] } },
          { status: { certificate: random.pick(certificates) } },
          { status: { conditions: [condition()] } },
          { status: { conditions: [...kept, condition()] } },
          { status: { conditions: [...kept, condition()] } },
        ]);
        const path = `${CSRS}/${body.metadata.name}${random.pick(['', '/approval', '/approval', '/status', '/status'])}`;
        const response = await expectSameOutcome('PATCH', path, change);
        if (response.code === 200) latest = response.body;
      }
    }
  });
});
