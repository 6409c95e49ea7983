import { X509Certificate } from 'node:crypto';
import { rmSync, statSync } from 'node:fs';
import { createLocalJWKSet, decodeJwt, jwtVerify, UnsecuredJWT } from 'jose';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { loadInClusterCertificates } from '../../../src/apiserver/server/certificates.ts';
import { SECRETS, SERVICE_ACCOUNTS, SERVICES } from '../../../src/kube/types/core.ts';
import { account, requestToken, resourceOf, startAccountsApi } from '../../support/access.ts';
import { namesOf, namespace, pod, startApi } from '../../support/api.ts';
import { command } from '../../support/command.ts';

const PATH = '/var/run/secrets/kubernetes.io/serviceaccount';
let api, accounts;
beforeAll(async () => {
  api = await startAccountsApi();
  accounts = api.client.resource(SERVICE_ACCOUNTS, 'default');
});
afterEach(() => vi.useRealTimers());
afterAll(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const works = async (token) => (await api.withToken(token).send('GET', '/api')).code === 200;
const review = async (spec) =>
  (await api.send('POST', '/apis/authentication.k8s.io/v1/tokenreviews', { body: { spec } })).body.status;
const boundTo = ({ kind, metadata: { name } }) => ({ boundObjectRef: { apiVersion: 'v1', kind, name } });

describe('a Namespace', () => {
  test('has its account and certificate when its creation is answered, gets them back if they are deleted, and can still be deleted', async () => {
    await api.namespaces.create(namespace('shop'));
    const [own, maps] = [account('default'), { apiVersion: 'v1', kind: 'ConfigMap' }].map((object) =>
      resourceOf(api.client, { ...object, metadata: { namespace: 'shop' } }),
    );
    const [{ metadata }, { data }] = [await own.get('default'), await maps.get('kube-root-ca.crt')];
    await own.delete('default');
    expect((await own.get('default')).metadata.uid).not.toBe(metadata.uid);
    await maps.patch('kube-root-ca.crt', { data: { 'ca.crt': 'forged' }, immutable: true });
    await expect.poll(() => maps.get('kube-root-ca.crt'), { timeout: 20_000 }).toMatchObject({ data });
    await api.namespaces.delete('shop');
    await expect.poll(async () => namesOf(await api.namespaces.list()), { timeout: 20_000 }).not.toContain('shop');
  });

  test('gets its account and certificate even if a policy denies them', async () => {
    const policies = '/apis/kyverno.io/v1/clusterpolicies';
    const match = { any: [{ resources: { kinds: ['ServiceAccount', 'ConfigMap'], namespaces: ['strict'] } }] };
    const rules = [{ name: 'deny', match, validate: { failureAction: 'Enforce', deny: {} } }];
    await api.send('POST', policies, { body: { metadata: { name: 'deny' }, spec: { rules } } });
    await api.namespaces.create(namespace('strict'));
    const strict = api.client.resource(SERVICE_ACCOUNTS, 'strict');
    await expect(strict.create(account('other'))).rejects.toThrow('is forbidden');
    expect(namesOf(await strict.list())).toEqual(['default']);
    expect(namesOf(await api.client.resource(api.configMaps.type, 'strict').list())).toEqual(['kube-root-ca.crt']);
    await api.send('DELETE', `${policies}/deny`);
  });
});

describe('a new Pod', () => {
  const mountsOf = ({ volumeMounts = [] }) => volumeMounts.map(({ name, mountPath }) => `${name} ${mountPath}`);

  test('gets one token volume, in each container that has nothing at its path', async () => {
    const own = { name: 'own', image: 'a', volumeMounts: [{ name: 'mine', mountPath: PATH }] };
    const { spec } = await api.pods.create(
      pod('a', { initContainers: [own], volumes: [{ name: 'mine', emptyDir: {} }] }),
    );
    const [, { name, projected }, ...more] = spec.volumes;
    expect([name, more]).toEqual([expect.stringMatching(/^kube-api-access-\w{5}$/), []]);
    expect(projected.sources.flatMap(Object.keys)).toEqual(['serviceAccountToken', 'configMap', 'downwardAPI']);
    expect([...spec.initContainers, ...spec.containers].map(mountsOf)).toEqual([[`mine ${PATH}`], [`${name} ${PATH}`]]);
    expect((await api.pods.create(pod('copy', spec))).spec).toEqual(spec);
  });

  test.each([
    [undefined, false, false],
    [false, true, false],
    [true, false, true],
  ])('with automount %s, of an account with automount %s, has a token: %s', async (ofPod, ofAccount, expected) => {
    const name = `auto-${ofPod}`;
    await accounts.create(account(name, { automountServiceAccountToken: ofAccount }));
    const { spec } = await api.pods.create(pod(name, { serviceAccount: name, automountServiceAccountToken: ofPod }));
    expect(spec.volumes !== undefined).toBe(expected);
  });

  test("gets its account's pull secrets, unless it has its own", async () => {
    await accounts.create(account('puller', { imagePullSecrets: [{ name: 'a' }] }));
    const secretsOf = async (imagePullSecrets) =>
      (await api.pods.create(pod('p', { serviceAccountName: 'puller', imagePullSecrets }), { dryRun: true })).spec
        .imagePullSecrets;
    expect([await secretsOf(), await secretsOf([{ name: 'b' }])]).toEqual([[{ name: 'a' }], [{ name: 'b' }]]);
  });

  test.each([
    {},
    { spec: {} },
    { spec: { containers: null, volumes: [{}] } },
    { spec: { containers: [{}], volumes: [{}] } },
  ])('that is just %j is invalid', async (body) =>
    expect((await api.send('POST', api.pods.path(), { body })).code).toBe(422),
  );

  test('needs its account, which lxpod apply makes first', async () => {
    const wanting = pod('late', { serviceAccountName: 'late' });
    await expect(api.pods.create(wanting)).rejects.toThrow(
      'pods "late" is forbidden: error looking up service account default/late: serviceaccount "late" not found',
    );
    const input = [wanting, account('late')];
    expect((await command(api, 'apply -f -', { input })).stdout).toBe(
      'serviceaccount/late created\npod/late created\n',
    );
  });
});

describe('a token', () => {
  test('names its account and its Pod, and is revoked with the Pod even if another takes the name', async () => {
    const { metadata } = await api.pods.create(pod('holder'));
    const token = await requestToken(api.client, 'default', boundTo(pod('holder')));
    expect(await review({ token })).toMatchObject({
      authenticated: true,
      user: {
        username: 'system:serviceaccount:default:default',
        groups: ['system:serviceaccounts', 'system:serviceaccounts:default', 'system:authenticated'],
        extra: { 'authentication.kubernetes.io/pod-uid': [metadata.uid] },
      },
    });
    await api.pods.delete('holder');
    await api.pods.create(pod('holder'));
    expect(await works(token)).toBe(false);
  });

  test('is revoked with its account even if another takes the name', async () => {
    const { token } = await api.grant('brief');
    expect(await works(token)).toBe(true);
    await accounts.delete('brief');
    await accounts.create(account('brief'));
    expect(await review({ token })).toEqual({ user: {}, error: expect.stringContaining('has been invalidated') });
  });

  test("expires, and so does one whose Pod is long overdue; a Pod's default token stays valid", async () => {
    await api.create(pod('stays'), pod('stuck', {}, { finalizers: ['a.example/hold'] }));
    const tokens = await Promise.all(
      [
        { expirationSeconds: 600 },
        { expirationSeconds: 3607 },
        { expirationSeconds: 3607, ...boundTo(pod('stuck')) },
        { expirationSeconds: 3607, ...boundTo(pod('stays')) },
      ].map((spec) => requestToken(api.client, 'default', spec)),
    );
    await api.pods.delete('stuck');
    expect(await Promise.all(tokens.map(works))).toEqual([true, true, true, true]);
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 2 * 3600_000 });
    expect(await Promise.all(tokens.map(works))).toEqual([false, false, false, true]);
  });

  test('for another audience is valid only there, and can be verified with the published key', async () => {
    const token = await requestToken(api.client, 'default', { audiences: ['vault'] });
    expect(await works(token)).toBe(false);
    expect(await review({ token, audiences: ['other', 'vault'] })).toMatchObject({ audiences: ['vault'] });
    const anyone = api.withToken(await requestToken(api.client, 'default'));
    const { issuer, jwks_uri: uri } = await anyone.json({ path: '/.well-known/openid-configuration' });
    const keys = createLocalJWKSet(await anyone.json({ path: new URL(uri).pathname }));
    expect((await jwtVerify(token, keys, { issuer, audience: 'vault' })).payload.sub).toMatch(/:default:default$/);
  });

  test('that is altered, unsigned or no token at all is refused', async () => {
    const token = await requestToken(api.client, 'default');
    const [header, , signature] = token.split('.');
    const altered = Buffer.from(JSON.stringify({ ...decodeJwt(token), exp: 2 ** 40 })).toString('base64url');
    const forgeries = [
      `${header}.${altered}.${signature}`,
      new UnsecuredJWT(decodeJwt(token)).encode(),
      'a.b.c',
      'x',
      '',
    ];
    for (const forgery of forgeries) expect((await api.withToken(forgery).send('GET', '/api')).code).toBe(401);
  });

  test.each([
    ['default', { expirationSeconds: 599 }, 'less than 10 minutes'],
    ['default', boundTo(pod('absent')), 'pods "absent" not found'],
    ['default', boundTo(account('default')), 'cannot bind token to object of type v1, Kind=ServiceAccount'],
    ['absent', {}, 'serviceaccounts "absent" not found'],
  ])('of %s with %j is not issued', (name, spec, message) =>
    expect(requestToken(api.client, name, spec)).rejects.toThrow(message),
  );

  test('is put in a Secret that asks for one, which is deleted with its account', async () => {
    const secrets = api.client.resource(SECRETS, 'default');
    const annotations = { 'kubernetes.io/service-account.name': 'ci' };
    await secrets.create({ metadata: { name: 'ci', annotations }, type: 'kubernetes.io/service-account-token' });
    await accounts.create(account('ci'));
    const tokenIn = async (name) => Buffer.from((await secrets.get(name)).data.token, 'base64').toString();
    const filled = await secrets.get('ci');
    const first = await tokenIn('ci');
    expect([Object.keys(filled.data).sort(), await works(first)]).toEqual([['ca.crt', 'namespace', 'token'], true]);
    await secrets.delete('ci');
    await secrets.create({ ...filled, metadata: { name: 'restored', annotations: filled.metadata.annotations } });
    expect([await works(first), await works(await tokenIn('restored'))]).toEqual([false, true]);
    await accounts.delete('ci');
    expect(namesOf(await secrets.list())).toEqual([]);
  });

  test('survives a restart, which writes nothing, but not the loss of the key', async () => {
    const token = await requestToken(api.client, 'default');
    const revision = async () => (await accounts.list()).metadata.resourceVersion;
    const before = await revision();
    await api.restart();
    expect([await works(token), await revision()]).toEqual([true, before]);
    for (const file of ['token-key', 'pod-certificates'])
      expect(statSync(`${api.root}/api/${file}.json`).mode & 0o777).toBe(0o600);
    await api.restart({}, () => rmSync(`${api.root}/api/token-key.json`));
    expect(await works(token)).toBe(false);
  });
});

test('the kubernetes Service takes the first free address, for which the server has a certificate', async () => {
  const fresh = await startApi();
  const services = fresh.client.resource(SERVICES, 'default');
  await services.create({ metadata: { name: 'first' }, spec: { clusterIP: '10.174.0.1', ports: [{ port: 80 }] } });
  await fresh.restart({ isBare: false });
  expect((await services.get('kubernetes')).spec.clusterIP).toBe('10.174.0.2');
  expect(new X509Certificate(fresh.inClusterCertificate.cert).checkIP('10.174.0.2')).toBeDefined();
  expect(fresh.loggedErrors).toEqual([]);
  await fresh.close();
});

test('a new address gets a certificate from the authority that Pods already trust', async () => {
  const [first, second] = [
    await loadInClusterCertificates(api.root, '10.1.0.1'),
    await loadInClusterCertificates(api.root, '10.2.0.1'),
  ];
  const server = new X509Certificate(second.server.cert);
  expect(server.verify(new X509Certificate(first.authority.cert).publicKey)).toBe(true);
  expect(server.checkIP('10.2.0.1')).toBeDefined();
});
