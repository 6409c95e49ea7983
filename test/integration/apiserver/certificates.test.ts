// test/e2e/extension-parity.test.ts compares the rules of CertificateSigningRequests with Kubernetes'. These are about
// what gets signed, and what a certificate is then good for.
import { X509Certificate } from 'node:crypto';
import { connect } from 'node:tls';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { loadCredentials } from '../../../src/apiserver/server/certificates.ts';
import { serveExternal } from '../../../src/apiserver/server/serving.ts';
import { Client } from '../../../src/client/client.ts';
import { PATCH_TYPES } from '../../../src/kube/types/meta.ts';
import { clusterBinding, clusterRole, rule, startAccountsApi } from '../../support/access.ts';
import { send } from '../../support/api.ts';
import { APPROVED, createRequest, csr, CSRS } from '../../support/certificates.ts';

const host = '127.0.0.1';
const SERVING = { signerName: 'kubernetes.io/kubelet-serving', usages: ['digital signature', 'server auth'] };
const NODE = 'O=system:nodes, CN=system:node:a';
const REVIEW = { method: 'POST', path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body: {} };
let api, endpoint, ca;
let count = 0;

beforeAll(async () => {
  api = await startAccountsApi();
  const paths = { state: api.root, run: api.root };
  endpoint = await serveExternal({
    api,
    paths,
    address: { host, port: 0 },
    onWarning: (error) => api.loggedErrors.push(error),
  });
  ({ ca } = await loadCredentials(paths));
});
afterEach(() => vi.useRealTimers());
afterAll(async () => {
  await endpoint.close();
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const patchStatus = (client, path, status) =>
  client.send('PATCH', `${CSRS}/${path}`, { body: { status }, type: PATCH_TYPES.merge });
const transportOf = ({ cert, key }) => ({ connect: () => connect({ host, port: endpoint.port, ca, cert, key }) });
const dns = (value) => ({ type: 'dns', value });

/** Requests and approves a certificate, and returns it or the signer's reason for refusing. */
async function issue(subject, spec, ...more) {
  const [name, { key, request }] = [`request-${count++}`, await createRequest(subject, ...more)];
  expect((await api.send('POST', CSRS, { body: csr(name, { request, ...spec }) })).code).toBe(201);
  await patchStatus(api, `${name}/approval`, { conditions: [APPROVED] });
  return vi.waitUntil(
    async () => {
      const { certificate, conditions } = (await api.send('GET', `${CSRS}/${name}`)).body.status;
      const failure = conditions.find(({ type }) => type === 'Failed')?.message;
      return certificate ? { key, cert: atob(certificate) } : failure && { failure };
    },
    { timeout: 20_000 },
  );
}

test('an approved certificate is its user at both endpoints, with only the rights of its roles', async () => {
  const jane = await issue('O=developers, O=Ärzte, CN=jane');
  const { address } = api.withToken('').transport;
  const inCluster = {
    connect: () => connect({ host, port: Number(address.split(':')[1]), rejectUnauthorized: false, ...jane }),
  };
  for (const transport of [transportOf(jane), inCluster]) {
    const { userInfo } = (await send(transport, REVIEW)).body.status;
    expect(userInfo).toMatchObject({ username: 'jane', groups: ['developers', 'Ärzte', 'system:authenticated'] });
    expect((await send(transport, { method: 'GET', path: '/api/v1/secrets' })).code).toBe(403);
  }
});

test('a certificate lasts as long as was asked, a year at most, and no longer on an open connection', async () => {
  const hours = ({ cert }) =>
    (Date.parse(new X509Certificate(cert).validTo) - Date.parse(new X509Certificate(cert).validFrom)) / 3600_000;
  expect(hours(await issue('CN=a', { expirationSeconds: 2 ** 31 - 1 }))).toBe(365 * 24);
  const short = await issue('CN=a', { expirationSeconds: 3300 });
  expect(hours(short)).toBe(1);
  const client = new Client(transportOf(short));
  await client.json(REVIEW);
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 3600_000 });
  await expect(client.json(REVIEW)).rejects.toThrow('Unauthorized');
  client.close();
});

test('a request cannot make its certificate an authority', async () => {
  const { BasicConstraintsExtension } = await import('@peculiar/x509');
  const { cert } = await issue('CN=a', {}, [], [new BasicConstraintsExtension(true)]);
  expect(new X509Certificate(cert)).toMatchObject({ ca: false, keyUsage: ['1.3.6.1.5.5.7.3.2'] });
});

test('a request that parsers could read in two ways is refused', async () => {
  const [hidden, shown] = await Promise.all(
    ['CN=root', 'CN=jane'].map(async (name) => atob((await createRequest(name)).request)),
  );
  const { body } = await api.send('POST', CSRS, { body: csr('two', { request: btoa(` ${hidden}${shown}`) }) });
  expect(body.message).toContain('more than one PEM block');
});

test('no certificate passes for system:masters or the front proxy', async () => {
  const hidden = await createRequest([{ O: [{ bmpString: 'system:masters' }] }, { CN: ['a'] }]);
  expect((await api.send('POST', CSRS, { body: csr('masters', { request: hidden.request }) })).code).toBe(403);
  const admin = await issue('CN=system:admin');
  expect((await send(transportOf(admin), { method: 'GET', path: '/api/v1/secrets' })).code).toBe(403);

  const { data } = (
    await api.send('GET', '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication')
  ).body;
  const proxy = new X509Certificate((await issue('CN=front-proxy-client')).cert);
  const isFrom = (key) => proxy.verify(new X509Certificate(data[key]).publicKey);
  expect([isFrom('client-ca-file'), isFrom('requestheader-client-ca-file')]).toEqual([true, false]);
});

test('Pods trust a serving certificate, and the API takes it for no user', async () => {
  const served = await issue(NODE, SERVING, [dns('*.web.default.svc'), { type: 'ip', value: '192.0.2.7' }]);
  const root = new X509Certificate((await api.configMaps.get('kube-root-ca.crt')).data['ca.crt']);
  const certificate = new X509Certificate(served.cert);
  expect(certificate.checkIssued(root) && certificate.verify(root.publicKey)).toBe(true);
  expect(certificate.subjectAltName).toBe('DNS:*.web.default.svc, IP Address:192.0.2.7');
  expect((await send(transportOf(served), REVIEW)).code).toBe(401);
});

test.each([
  ['CN=a', { usages: ['client auth', 'server auth'] }, [], 'invalid usage for client certificate: server auth'],
  ['CN=a', { usages: ['digital signature'] }, [], 'missing required usage'],
  [
    'O=system:nodes, O=system:masters, CN=system:node:a',
    { signerName: 'kubernetes.io/kube-apiserver-client-kubelet' },
    [],
    'organization',
  ],
  ['O=system:nodes, CN=a', SERVING, [dns('a')], 'common name'],
  [NODE, { ...SERVING, usages: [...SERVING.usages, 'client auth'] }, [dns('a')], 'usages did not match'],
  [NODE, SERVING, [], 'subjectAltName is required'],
  [NODE, SERVING, [{ type: 'url', value: 'https://a.example' }], 'URI subjectAltNames'],
  [NODE, SERVING, [dns('a'), dns('Kubernetes.default.svc')], 'belongs to the API server'],
  [NODE, SERVING, [dns('*.default.svc.cluster.local')], 'belongs to the API server'],
  [NODE, SERVING, [{ type: 'ip', value: '10.174.0.1' }], 'belongs to the API server'],
  [NODE, SERVING, [dns('kube*.default.svc')], 'is not a DNS name'],
  [NODE, SERVING, [dns('kubernetes.default.svc.')], 'is not a DNS name'],
])('the signer fails %s with %j and %j', async (subject, spec, altNames, reason) => {
  expect((await issue(subject, spec, altNames)).failure).toContain(reason);
});

test('to approve or to sign takes a right for that signer', async () => {
  const inGroup = (verbs, resources, more) => rule(verbs, resources, { apiGroups: ['certificates.k8s.io'], ...more });
  const role = clusterRole(
    'approver',
    inGroup('patch', 'certificatesigningrequests/approval certificatesigningrequests/status'),
    inGroup('approve', 'signers', { resourceNames: ['a.example/*'] }),
    inGroup('sign', 'signers', { resourceNames: ['b.example/signer'] }),
  );
  await api.create(role, clusterBinding(role, 'approver'));
  const approver = await api.grant('approver');
  const { request } = await createRequest('CN=a');
  const codes = [];
  for (const name of ['a', 'b']) {
    await api.send('POST', CSRS, { body: csr(name, { request, signerName: `${name}.example/signer` }) });
    codes.push(
      (await patchStatus(approver, `${name}/status`, { conditions: [{ type: 'Seen', status: 'True' }] })).code,
    );
    codes.push((await patchStatus(approver, `${name}/approval`, { conditions: [APPROVED] })).code);
  }
  expect(codes).toEqual([403, 200, 200, 403]);
});

test('the cleaner deletes a request an hour after its denial, and keeps a pending one', async () => {
  const { request } = await createRequest('CN=a');
  for (const name of ['denied', 'pending']) await api.send('POST', CSRS, { body: csr(name, { request }) });
  const lastUpdateTime = new Date(Date.now() - 3601_000).toISOString();
  await patchStatus(api, 'denied/approval', { conditions: [{ type: 'Denied', status: 'True', lastUpdateTime }] });
  await expect.poll(async () => (await api.send('GET', `${CSRS}/denied`)).code, { timeout: 20_000 }).toBe(404);
  expect((await api.send('GET', `${CSRS}/pending`)).body.status).toEqual({});
});
