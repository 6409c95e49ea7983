// The operator's handling of API objects. No Pod runs here; test/redis covers running clusters.
import { KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { CLUSTERS, DEFAULT_IMAGE_ANNOTATION, LEASES } from '../../../../src/addons/redis/api/names.ts';
import { startBuiltInOperator } from '../../../../src/addons/redis/built-in.ts';
import { LeaderElector, LEASE_NAME, LeaseObserver } from '../../../../src/addons/redis/leader-election.ts';
import { startOperator } from '../../../../src/addons/redis/operator.ts';
import { issueKeyPair, readKeyPair } from '../../../../src/addons/redis/reconciler/certificates.ts';
import { persistenceStatus, validateStorageUpdate } from '../../../../src/addons/redis/reconciler/storage.ts';
import { sha256 } from '../../../../src/addons/redis/valkey/acl.ts';
import { Manager } from '../../../../src/client/controller/manager.ts';
import { STATEFUL_SETS } from '../../../../src/kube/types/apps.ts';
import { EVENTS, PVCS, SECRETS, SERVICES } from '../../../../src/kube/types/core.ts';
import { namespace, startApi } from '../../../support/api.ts';
import { rec, TARGET } from '../../../support/redis.ts';
import { x509 } from '../../../support/x509.ts';

vi.setConfig({ testTimeout: 90_000, hookTimeout: 90_000 });

const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 50 });
const textOf = ({ data }, key) => Buffer.from(data[key], 'base64').toString();

let api, manager;
const warnings = [];

beforeAll(async () => {
  api = await startApi();
  manager = new Manager(api.client, (error) => warnings.push(error));
  await startOperator(manager, { target: TARGET, isLeader: () => true });
});
afterAll(async () => {
  await manager.close();
  await api.close();
  expect(warnings).toEqual([]);
});

async function inNamespace(name) {
  await api.namespaces.create(namespace(name));
  const types = {
    clusters: CLUSTERS,
    sets: STATEFUL_SETS,
    secrets: SECRETS,
    services: SERVICES,
    claims: PVCS,
    events: EVENTS,
  };
  const here = Object.fromEntries(Object.entries(types).map(([key, type]) => [key, api.client.resource(type, name)]));
  const status = (expected = {}) =>
    soon(async () => {
      const { metadata, status: present } = await here.clusters.get('cache');
      expect(present).toMatchObject({ observedGeneration: metadata.generation, ...expected });
      return present;
    });
  const create = (spec) => here.clusters.create(rec(spec)).then(() => status());
  const change = (spec) => here.clusters.patch('cache', { spec }).then(() => status());
  return { ...here, status, create, change };
}

test.concurrent('makes the objects, keeps what others add, and removes what is no longer asked for', async () => {
  const here = await inNamespace('objects');
  const status = await here.create({ services: { servicesAnnotations: { ours: 'a' } }, resp3Default: true });
  expect(status).toMatchObject({
    specStatus: 'Valid',
    ignoredFields: [{ field: 'spec.resp3Default' }],
    persistenceStatus: { status: 'Provisioning', succeeded: '0/3' },
  });
  await soon(async () =>
    expect((await here.events.list()).items).toMatchObject([{ type: 'Warning', reason: 'NoEffect' }]),
  );

  const { spec } = await here.services.patch('cache-db', {
    metadata: { annotations: { theirs: 'b' } },
    spec: { selector: { app: 'wrong' } },
  });
  await here.change({ services: null, servicesRiggerSpec: { databaseServiceType: 'cluster_ip' } });
  const { items } = await here.services.list();
  expect(items.map(({ metadata }) => metadata.name)).toEqual(['cache', 'cache-db', 'cache-nodes']);
  expect(items[1]).toMatchObject({
    metadata: { annotations: { theirs: 'b' } },
    spec: { clusterIP: spec.clusterIP, selector: { app: 'redis-enterprise' } },
  });
  expect(items[1].metadata.annotations).not.toHaveProperty('ours');

  await here.clusters.delete('cache');
  await soon(async () =>
    expect([
      ...(await here.services.list()).items,
      ...(await here.secrets.list()).items,
      ...(await here.sets.list()).items,
    ]).toEqual([]),
  );
});

test.concurrent('changes nothing of a cluster for an invalid manifest', async () => {
  const here = await inNamespace('invalid');
  await here.create({});
  const versions = async () =>
    [...(await here.services.list()).items, await here.sets.get('cache')].map(
      ({ metadata }) => metadata.resourceVersion,
    );
  const before = await versions();
  for (const [spec, message] of [
    [{ persistentSpec: { storageClassName: 'other' } }, 'storageClassName: cannot be changed'],
    [{ persistentSpec: { enabled: false } }, 'enabled: cannot be changed'],
    [{ sideContainersSpec: [{ name: 'sentinel', image: 'busybox' }] }, 'Duplicate value: "sentinel"'],
    [{ certificates: { proxyCertificateSecretName: 'absent' } }, 'there is no Secret absent'],
    [
      { ingressOrRouteSpec: { method: 'istio', apiFqdnUrl: 'a', dbFqdnSuffix: '.b' } },
      'the API has no Gateway objects',
    ],
  ]) {
    await here.clusters.patch(
      'cache',
      [{ op: 'replace', path: '/spec', value: { ...spec, extraLabels: { new: 'label' } } }],
      { type: 'json' },
    );
    expect(await here.status()).toMatchObject({ specStatus: 'Invalid', message: expect.stringContaining(message) });
    expect(await versions()).toEqual(before);
  }
  expect(await here.change({ ingressOrRouteSpec: null })).toMatchObject({ specStatus: 'Valid' });
});

test.concurrent('never takes over an object that is not its own', async () => {
  const here = await inNamespace('taken');
  await here.services.create({ metadata: { name: 'cache-db' }, spec: { ports: [{ port: 80 }] } });
  expect(await here.create({})).toMatchObject({
    state: 'Invalid',
    message: "the Service cache-db exists, and is not this cluster's",
  });
  expect([...(await here.secrets.list()).items, ...(await here.sets.list()).items]).toEqual([]);
});

test.concurrent("makes a password once, and follows a new name or the user's own Secret", async () => {
  const here = await inNamespace('accounts');
  const accounts = async () => JSON.parse(textOf(await here.secrets.get('cache-internal'), 'accounts'));
  await here.create({});
  const password = textOf(await here.secrets.get('cache'), 'password');
  expect(await accounts()).toEqual({ format: 1, username: 'demo@redis.com', hashes: [sha256(password)], retired: [] });

  expect(await here.change({ username: 'ops', extraLabels: { team: 'a' } })).not.toHaveProperty('ignoredFields');
  expect((await here.secrets.get('cache')).data).toEqual({ username: btoa('ops'), password: btoa(password) });
  expect((await here.secrets.list()).items.map(({ metadata }) => metadata.labels.team)).toEqual(['a', 'a']);

  const own = await here.secrets.create({
    metadata: { name: 'own' },
    stringData: { username: 'a b\nuser c on nopass', password: '"\n', old_password: password },
  });
  expect((await here.change({ clusterCredentialSecretName: 'own' })).ignoredFields).toEqual([
    { field: 'spec.username', reason: 'the Secret own has another user name' },
  ]);
  expect(await accounts()).toMatchObject({
    hashes: [sha256('"\n'), sha256(password)].sort(),
    retired: ['demo@redis.com', 'ops'],
  });
  expect(textOf(await here.secrets.get('cache-internal'), 'server.conf').match(/^user \S+/gm)).toEqual([
    'user default',
    'user lxpod-internal',
  ]);
  expect(await here.secrets.get('own')).toEqual(own);
  await soon(async () =>
    expect((await here.events.list()).items.map(({ message }) => message.split(': ')[0]).sort()).toEqual([
      'spec.username',
      'the username in the Secret own has no effect',
    ]),
  );

  await here.secrets.patch('own', { data: { password: null } });
  await here.status({ specStatus: 'Invalid', message: 'the Secret own has no password' });
});

test.concurrent('keeps the passwords through a deleted internal Secret and a mistyped name', async () => {
  const here = await inNamespace('passwords');
  await here.create({});
  const { data } = await here.secrets.get('cache-internal');
  await here.change({ resp3Default: true });
  await here.secrets.delete('cache-internal');
  await soon(async () => expect((await here.secrets.get('cache-internal')).data).toEqual(data));

  expect(await here.change({ clusterCredentialSecretName: 'typo' })).toMatchObject({
    specStatus: 'Invalid',
    message: 'spec.clusterCredentialSecretName: there is no Secret typo',
  });
  expect((await here.secrets.get('cache-internal')).data).toEqual(data);
});

test.concurrent("only reads another cluster's Secret", async () => {
  const here = await inNamespace('sharing');
  await here.clusters.create(rec({ username: 'first' }, { name: 'other' }));
  const shared = await soon(() => here.secrets.get('other'));
  const { ignoredFields } = await here.create({ clusterCredentialSecretName: 'other', username: 'second' });
  expect(ignoredFields).toMatchObject([{ field: 'spec.username' }]);
  expect(await here.secrets.get('other')).toEqual(shared);
});

test.concurrent('reports the fields that have no effect on existing PVCs', async () => {
  const here = await inNamespace('kept');
  await here.claims.create({
    metadata: { name: 'redis-enterprise-storage-cache-0' },
    spec: { accessModes: ['ReadWriteOnce'], storageClassName: 'slow', resources: { requests: { storage: '1Gi' } } },
  });
  await here.create({ persistentSpec: { storageClassName: 'fast', volumeSize: '2Gi' } });
  await here.status({
    ignoredFields: [{ field: 'spec.persistentSpec.storageClassName' }, { field: 'spec.persistentSpec.volumeSize' }],
  });
});

test.each([
  [
    'expired at 2001-01-01T00:00:00.000Z',
    { notBefore: new Date('2000-01-01'), notAfter: new Date('2001-01-01') },
    2048,
  ],
  [
    'is not valid before 2999-01-01T00:00:00.000Z',
    { notBefore: new Date('2999-01-01'), notAfter: new Date('3000-01-01') },
    2048,
  ],
  ['OpenSSL refuses: ee key too small', {}, 1024],
])('refuses a certificate that %s', async (fault, dates, modulusLength) => {
  const signingAlgorithm = {
    name: 'RSASSA-PKCS1-v1_5',
    hash: 'SHA-256',
    publicExponent: Uint8Array.of(1, 0, 1),
    modulusLength,
  };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, true, ['sign', 'verify']);
  const made = await x509.X509CertificateGenerator.createSelfSigned({ name: 'CN=a', keys, signingAlgorithm, ...dates });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  const secret = { metadata: { name: 'front' }, data: { certificate: btoa(made.toString('pem')), key: btoa(key) } };
  expect(() => readKeyPair(secret, { toRoot: false })).toThrow(`the Secret front has a certificate that ${fault}`);
});

test.concurrent('trusts a new certificate before it serves it, and refuses a wrong key', async () => {
  const here = await inNamespace('certificates');
  const [first, second] = [issueKeyPair(['a.test']), issueKeyPair(['b.test'])];
  const filesOf = ({ chain, key }) => ({
    'tls.crt': String(chain[0]),
    'tls.key': key.export({ type: 'pkcs8', format: 'pem' }),
  });
  await here.secrets.create({ metadata: { name: 'front' }, stringData: filesOf(first) });
  await here.create({
    certificates: { proxyCertificateSecretName: 'front' },
    dataInternodeEncryption: true,
    encryptPkeys: true,
  });

  const versions = [];
  const namesIn = (pem) =>
    pem
      .match(/-----BEGIN[^]+?END CERTIFICATE-----/g)
      .map((each) => new X509Certificate(each).subjectAltName[4])
      .join('');
  (await manager.informer(SECRETS)).subscribe(({ after }) => {
    if (after?.metadata.name !== 'cache-internal-tls') return;
    const file = (ending) => textOf(after, `${textOf(after, 'version')}.${ending}`);
    versions.push(
      `shows ${namesIn(file('crt'))}, trusts ${namesIn(file('ca'))}, ${/BEGIN (\w+)/.exec(file('key'))[1]}`,
    );
  });
  await here.secrets.patch('front', { stringData: filesOf({ ...second, key: first.key }) });
  await here.status({ message: 'the Secret front has a key that does not belong to its certificate' });
  await here.secrets.patch('front', { stringData: filesOf(second) });
  await soon(() =>
    expect(versions).toEqual([
      'shows a, trusts ab, ENCRYPTED',
      'shows b, trusts ab, ENCRYPTED',
      'shows b, trusts b, ENCRYPTED',
    ]),
  );
});

test('upgradeSpec decides whether a later default image reaches a cluster', async () => {
  const here = await inNamespace('image');
  const image = async () => (await here.sets.get('cache')).spec.template.spec.containers[0].image;
  await here.create({});
  // As if an earlier operator, whose default was Valkey 8, had created the cluster.
  const annotations = { [DEFAULT_IMAGE_ANNOTATION]: 'valkey/valkey:8' };
  const patched = await here.sets.patch('cache', { metadata: { annotations } });
  await (await manager.informer(STATEFUL_SETS)).waitForWrite(patched);
  await here.change({ upgradeSpec: { autoUpgradeRedisEnterprise: false } });
  expect(await image()).toBe('valkey/valkey:8');
  await here.change({ upgradeSpec: { autoUpgradeRedisEnterprise: true } });
  expect(await image()).toBe('valkey/valkey:9');
});

test('claims only grow, and only when that is enabled', () => {
  const claim = (request, capacity = request) => ({
    spec: { resources: { requests: { storage: request } } },
    status: { phase: 'Bound', capacity: { storage: capacity } },
  });
  const set = { spec: { volumeClaimTemplates: [claim('2Gi')] } };
  const fault = (persistentSpec) => validateStorageUpdate({ persistentSpec }, set, [claim('2Gi')])?.split(': ')[1];
  expect([
    fault({ volumeSize: '2048Mi' }),
    fault({ volumeSize: '3Gi', enablePersistentVolumeResize: true }),
    fault({}),
  ]).toEqual([undefined, undefined, undefined]);
  expect([fault({ volumeSize: '1Gi' }), fault({ volumeSize: '3Gi' })]).toEqual([
    'cannot shrink from 2Gi to 1Gi',
    'can grow only with enablePersistentVolumeResize',
  ]);

  const claims = [claim('3Gi'), claim('3Gi', '2Gi'), claim('3Gi')];
  expect(persistenceStatus(claims, 3, [])).toEqual({ status: 'Resizing', succeeded: '2/3' });
  expect(persistenceStatus(claims, 3, [claims[0]])).toEqual({ status: 'ResizeFailed', succeeded: '1/3' });
});

test('one operator leads a namespace, until it releases its Lease or stops renewing it', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const [a, b] = ['a', 'b'].map((name) => new LeaderElector(api.client, name));
  const builtIn = new LeaseObserver();
  const after = async (seconds, ...candidates) => {
    vi.advanceTimersByTime(1000 * seconds);
    const answers = [];
    for (const each of candidates) answers.push(await each.isLeader('default'));
    return [...answers, builtIn.holderOf(await api.client.resource(LEASES, 'default').get(LEASE_NAME))];
  };
  expect(await after(0, a, b)).toEqual([true, false, 'a']);
  expect(await after(7, a, b)).toEqual([true, false, 'a']);
  expect(await after(7, b)).toEqual([false, 'a']);
  expect(await after(2, b, a)).toEqual([true, false, 'b']);
  expect(await after(9)).toEqual([undefined]);
  await b.release();
  expect(await after(0, a)).toEqual([true, 'a']);
  await a.release();

  const polite = new LeaderElector(api.client, 'c', { hasBuiltInOperator: true });
  expect(await after(0, polite)).toEqual([false, 'c']);
  expect(await after(2, polite)).toEqual([true, 'c']);
});

test('the built-in operator leaves alone a namespace whose Lease is held', async () => {
  const own = await startApi();
  const builtIn = new Manager(own.client, (error) => warnings.push(error));
  onTestFinished(() => builtIn.close().then(() => own.close()));
  const spec = { holderIdentity: 'another', leaseDurationSeconds: 600 };
  const leases = own.client.resource(LEASES, 'default');
  await leases.create({ metadata: { name: LEASE_NAME }, spec });
  await own.namespaces.create(namespace('free'));
  for (const name of ['default', 'free']) await own.client.resource(CLUSTERS, name).create(rec({}));
  const served = async () =>
    (await own.client.resource(STATEFUL_SETS).list()).items.map((each) => each.metadata.namespace);

  await startBuiltInOperator(builtIn);
  await soon(async () => expect((await own.client.resource(CLUSTERS, 'free').get('cache')).status).toBeDefined());
  expect(await served()).toEqual(['free']);
  await leases.delete(LEASE_NAME);
  await soon(async () => expect(await served()).toEqual(['default', 'free']));
});
