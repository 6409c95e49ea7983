// What a comparison with kube-apiserver can't show: races, faults, restarts, and the commands. See quota-parity.test.ts.
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { Disk } from '../../../src/apiserver/storage/disk.ts';
import { Store } from '../../../src/apiserver/storage/store.ts';
import { isInAdmissionScope } from '../../../src/base/state/admission-scope.ts';
import { PVCS, RESOURCE_QUOTAS } from '../../../src/kube/types/core.ts';
import { clusterScopedType, namespacedType } from '../../../src/kube/types/meta.ts';
import { DEFAULT_CLASS_ANNOTATION, STORAGE_CLASSES } from '../../../src/kube/types/storage.ts';
import { configMap, limitRange, namespace, pod, quota, startApi } from '../../support/api.ts';
import { command } from '../../support/command.ts';
import { randomFor } from '../../support/random.ts';
import { soon } from '../../support/workloads.ts';

let api, quotas;
beforeEach(async () => {
  api = await startApi({ isBare: false });
  quotas = api.client.resource(RESOURCE_QUOTAS, 'default');
});
afterEach(async () => {
  vi.restoreAllMocks();
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const LIMIT_RANGES = namespacedType('v1', 'LimitRange');
const containers = (cpu) => [{ name: 'main', image: 'app:1', resources: { requests: { cpu } } }];
const sized = (name, cpu, spec) => pod(name, { containers: containers(cpu), ...spec });
const used = async (name = 'a') => (await quotas.get(name)).status.used;
const outcome = (request) =>
  request.then(
    () => 'ok',
    ({ status }) => status.reason,
  );
const count = (outcomes, wanted) => outcomes.filter((each) => each === wanted).length;
const range = (length) => Array.from({ length }, (_, index) => index);

/** Holds back the disk's writes of Pods until the test lets each go on, or fail. */
function holdPodWrites() {
  const held = [];
  // oxlint-disable-next-line typescript/unbound-method
  const { write } = Disk.prototype;
  vi.spyOn(Disk.prototype, 'write').mockImplementation(async function (revision, key, text) {
    if (key.startsWith('pods/')) await new Promise((proceed, fail) => held.push({ proceed, fail }));
    return write.call(this, revision, key, text);
  });
  return (index) => vi.waitUntil(() => held[index], 20_000);
}

describe('under parallel requests', () => {
  test('exactly as many objects are created as fit, and the status has each when its response arrives', async () => {
    await quotas.create(quota('a', { cpu: '3' }));
    const outcomes = await Promise.all(range(100).map((n) => outcome(api.pods.create(sized(`p${n}`, '100m')))));
    expect([count(outcomes, 'ok'), count(outcomes, 'Forbidden')]).toEqual([30, 70]);
    expect(await used()).toEqual({ cpu: '3' });
  });

  test('duplicates, dry runs and invalid objects take no room from the others', async () => {
    await quotas.create(quota('a', { pods: '11' }));
    const noise = range(30).flatMap((n) => [
      outcome(api.pods.create(pod('twin'))),
      outcome(api.pods.create(pod(`dry${n}`), { dryRun: true })),
      outcome(api.pods.create(pod(`bad${n}`, { containers: [] }))),
    ]);
    await Promise.all([...noise, ...range(10).map((n) => api.pods.create(pod(`p${n}`)))]);
    expect(await used()).toEqual({ pods: '11' });
    expect(await outcome(api.pods.create(pod('twin')))).toBe('AlreadyExists');
  });

  test('no series of creations, resizes and deletions passes either of two limits, or leaves usage behind', async () => {
    await quotas.create(quota('a', { cpu: '10' }));
    await quotas.create(quota('b', { pods: '6' }));
    const totals = () => ({
      cpu: api.stored('pods').reduce((sum, { spec }) => sum + Number(spec.containers[0].resources.requests.cpu), 0),
      pods: api.stored('pods').length,
    });
    const seen = [];
    const client = async (seed) => {
      const { below, pick } = randomFor(seed, 'quota');
      for (const _ of range(40)) {
        const [name, cpu] = [`p${below(12)}`, String(1 + below(3))];
        const create = () => api.pods.create(sized(name, cpu));
        const resize = () => api.pods.patch(name, { spec: { containers: containers(cpu) } }, { subresource: 'resize' });
        seen.push({
          outcome: await outcome(pick([create, create, resize, resize, () => api.pods.delete(name)])()),
          ...totals(),
        });
      }
    };
    await Promise.all(range(12).map(client));
    expect(seen.filter(({ cpu, pods }) => cpu > 10 || pods > 6)).toEqual([]);
    expect(new Set(seen.map((each) => each.outcome))).toEqual(
      new Set(['ok', 'Forbidden', 'AlreadyExists', 'NotFound']),
    );
    expect({ ...(await used('a')), ...(await used('b')) }).toEqual({
      cpu: `${totals().cpu}`,
      pods: `${totals().pods}`,
    });
  });

  test('a request gets the room of a write that fails on the disk', async () => {
    await quotas.create(quota('a', { pods: '1' }));
    const held = holdPodWrites();
    const first = outcome(api.pods.create(pod('first')));
    await held(0);
    const transact = vi.spyOn(Store.prototype, 'transact');
    const second = outcome(api.pods.create(pod('second')));
    await vi.waitUntil(() => transact.mock.calls.some(([{ name }]) => name === 'second'), 20_000);
    (await held(0)).fail(new Error('the disk is full'));
    (await held(1)).proceed();
    expect(await Promise.all([first, second])).toEqual(['InternalError', 'ok']);
    expect(api.loggedErrors.splice(0)).toHaveLength(1);
  });
});

test('a creation reads no other objects', async () => {
  await quotas.create(quota('a', { 'count/configmaps': '100' }));
  const entries = vi.spyOn(Store.prototype, 'entries');
  for (const n of range(5)) await api.configMaps.create(configMap(`c${n}`));
  expect(entries.mock.calls.filter(([resource]) => !resource || resource === 'configmaps')).toEqual([]);
  // One is kube-root-ca.crt.
  expect(await used()).toEqual({ 'count/configmaps': '6' });
});

test('usage is counted again after a restart, and a forged status grants nothing', async () => {
  await api.pods.create(sized('older', '1500m'));
  await quotas.create(quota('a', { cpu: '2' }));
  await api.restart();
  await quotas.patch('a', { status: { hard: { cpu: '9' }, used: { cpu: '0' } } }, { subresource: 'status' });
  await expect(api.pods.create(sized('newer', '1'))).rejects.toThrow(
    'pods "newer" is forbidden: exceeded quota: a, requested: cpu=1, used: cpu=1500m, limited: cpu=2',
  );
  await soon(async () =>
    expect((await quotas.get('a')).status).toEqual({ hard: { cpu: '2' }, used: { cpu: '1500m' } }),
  );
});

test('a Pod stops counting when it ends, or when it is stuck long after its grace period', async () => {
  await quotas.create(quota('a', { pods: '2', 'count/pods': '9' }));
  await api.pods.create(pod('ends'));
  await api.pods.create(pod('stuck', { nodeName: 'lost' }));
  await api.pods.patch('ends', { status: { phase: 'Failed' } }, { subresource: 'status' });
  await api.pods.delete('stuck', { gracePeriodSeconds: 600 });
  expect(await used()).toEqual({ pods: '1', 'count/pods': '2' });
  await api.pods.delete('stuck', { gracePeriodSeconds: 1 });
  await soon(async () => expect(await used()).toEqual({ pods: '0', 'count/pods': '2' }));
  await api.pods.delete('stuck', { gracePeriodSeconds: 0 });
  await soon(async () => expect(await used()).toEqual({ pods: '0', 'count/pods': '1' }));
});

test('a Pod that shrinks counts with its old size until the node has resized it', async () => {
  await quotas.create(quota('a', { cpu: '2' }));
  await api.pods.create(sized('web', '2'));
  const report = (cpu) => {
    const status = {
      name: 'main',
      image: '',
      imageID: '',
      ready: true,
      restartCount: 0,
      resources: { requests: { cpu } },
    };
    return api.pods.patch('web', { status: { containerStatuses: [status] } }, { subresource: 'status' });
  };
  await report('2');
  await api.pods.patch('web', { spec: { containers: containers('1') } }, { subresource: 'resize' });
  expect(await outcome(api.pods.create(sized('other', '1')))).toBe('Forbidden');
  await report('1');
  expect(await outcome(api.pods.create(sized('other', '1')))).toBe('ok');
});

test('usage has the notation of the objects that are left', async () => {
  await quotas.create(quota('a', { memory: '9Gi' }));
  for (const memory of ['1G', '1.5Gi'])
    await api.pods.create(
      pod(memory.toLowerCase(), {
        containers: [{ name: 'main', image: 'app:1', resources: { requests: { memory } } }],
      }),
    );
  expect(await used()).toEqual({ memory: '2610612736' });
  await api.pods.delete('1g');
  expect(await used()).toEqual({ memory: '1536Mi' });
});

test('a claim may grow only as far as the quota allows', async () => {
  const claims = api.client.resource(PVCS, 'default');
  const size = (storage) => ({ resources: { requests: { storage } } });
  await quotas.create(quota('a', { 'requests.storage': '3Gi' }));
  await claims.create({ metadata: { name: 'data' }, spec: { accessModes: ['ReadWriteOnce'], ...size('1Gi') } });
  await claims.patch('data', { status: { phase: 'Bound' } }, { subresource: 'status' });
  await expect(claims.patch('data', { spec: size('4Gi') })).rejects.toThrow(
    'requested: requests.storage=3Gi, used: requests.storage=1Gi',
  );
  await claims.patch('data', { spec: size('3Gi') });
  expect(await used()).toEqual({ 'requests.storage': '3Gi' });
});

test("a ResourceClaim counts its devices, and the most of each class among a request's alternatives", async () => {
  const [gpus, tpus] = ['gpu', 'tpu'].map((name) => `${name}.deviceclass.resource.k8s.io/devices`);
  await quotas.create(quota('a', { [gpus]: '9', [tpus]: '99' }));
  const firstAvailable = [
    { name: 'a', deviceClassName: 'gpu', count: 4 },
    { name: 'b', deviceClassName: 'gpu', count: 2 },
    { name: 'c', deviceClassName: 'tpu', allocationMode: 'All' },
  ];
  // Go's clients send a count of zero for the default.
  const requests = [
    { name: 'one', exactly: { deviceClassName: 'gpu', count: 0 } },
    { name: 'any', firstAvailable },
  ];
  await api.client
    .resource(namespacedType('resource.k8s.io/v1', 'ResourceClaim'), 'default')
    .create({ metadata: { name: 'a' }, spec: { devices: { requests } } });
  expect(await used()).toEqual({ [gpus]: '5', [tpus]: '32' });
});

test('a custom kind is counted, also if its CRD comes after the quota', async () => {
  await quotas.create(quota('a', { 'count/kilns.example.com': '1', 'limits.example.com/gpu': '1' }));
  expect(await used()).toBeUndefined();
  expect(api.warnings).toEqual(['spec.hard[limits.example.com/gpu]: no object counts towards this name']);
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
  await api.client.resource(clusterScopedType('apiextensions.k8s.io/v1', 'CustomResourceDefinition')).create({
    metadata: { name: 'kilns.example.com' },
    spec: { group: 'example.com', scope: 'Namespaced', names: { kind: 'Kiln', plural: 'kilns' }, versions },
  });
  await soon(async () => expect(await used()).toEqual({ 'count/kilns.example.com': '0' }));
  const kilns = api.client.resource(namespacedType('example.com/v1', 'Kiln'), 'default');
  await kilns.create({ metadata: { name: 'a' } });
  expect(await outcome(kilns.create({ metadata: { name: 'b' } }))).toBe('Forbidden');
});

test('a PVC that names no class counts for the default class', async () => {
  const metadata = { name: 'gold', annotations: { [DEFAULT_CLASS_ANNOTATION]: 'true' } };
  await api.client.resource(STORAGE_CLASSES).create({ metadata, provisioner: 'example.com/disks' });
  await quotas.create(quota('a', { 'gold.storageclass.storage.k8s.io/requests.storage': '1Gi' }));
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '2Gi' } } };
  await expect(api.client.resource(PVCS, 'default').create({ metadata: { name: 'data' }, spec })).rejects.toThrow(
    'exceeded quota',
  );
});

test('a stored quota that is invalid gets a status, limits what it can, and can be deleted', async () => {
  await api.restart({}, async () => {
    const store = await Store.open(`${api.root}/api`);
    const metadata = { namespace: 'default', uid: 'u', creationTimestamp: '2020-01-01T00:00:00Z' };
    const object = {
      ...quota('a', { pods: '0', storage: '1Gi', secrets: '1' }, { scopes: ['BestEffort'] }, metadata),
      status: {},
    };
    await store.transact({ resource: 'resourcequotas', namespace: 'default', name: 'a' }, (transaction) =>
      transaction.put(object),
    );
    await store.close();
  });
  await soon(async () => expect(await used()).toEqual({ pods: '0', secrets: '0' }));
  expect(await outcome(api.pods.create(pod('web')))).toBe('Forbidden');
  await quotas.delete('a', { propagationPolicy: 'Foreground' });
  await soon(() => expect(api.stored('resourcequotas')).toEqual([]));
});

test.for([
  [RESOURCE_QUOTAS, quota('a', { pods: '1' })],
  [LIMIT_RANGES, limitRange('a', { type: 'Pod', max: { cpu: '1' } })],
])('`lxpod run` is told to go through the API while there is a %o', async ([type, object]) => {
  const isGuarded = (name) => isInAdmissionScope(`${api.root}/api`, [name]);
  await api.client.resource(type, 'default').create(object);
  expect([await isGuarded('default'), await isGuarded('kube-public')]).toEqual([true, false]);
  await api.client.resource(type, 'default').delete('a');
  expect(await isGuarded('default')).toBe(false);
});

test('lxpod describe shows the usage', async () => {
  await quotas.create(quota('a', { pods: '2', cpu: '1' }, { scopes: ['NotTerminating'] }));
  await api.pods.create(sized('web', '0.25'));
  expect((await command(api, 'describe quota a')).stdout).toMatch(
    /^Scopes: +NotTerminating\nResource +Used +Hard\n.*\ncpu +250m +1\npods +1 +2\n/m,
  );
});

describe('lxpod apply', () => {
  const apply = (flags, ...items) =>
    command(api, `apply -f - ${flags}`.trim(), { input: { apiVersion: 'v1', kind: 'List', items } });
  const defaults = limitRange('defaults', { type: 'Container', default: { cpu: '1' } });

  test('tries and creates a Pod under the quota and the LimitRange that come with it, wherever they are listed', async () => {
    expect(
      (await apply('-n new', pod('web'), quota('a', { cpu: '500m' }), defaults, namespace('new'))).stderr,
    ).toContain('exceeded quota: a, requested: cpu=1, used: cpu=0, limited: cpu=500m');
    expect(await outcome(api.namespaces.get('new'))).toBe('NotFound');
    await apply('-n new', pod('web'), quota('a', { cpu: '1' }), defaults, namespace('new'));
    expect(api.stored('pods').map(({ spec }) => spec.containers[0].resources.limits)).toEqual([{ cpu: '1' }]);
  });

  test.for(['', '--server-side'])('%s raises a full quota and uses the room in one go', async (flags) => {
    await apply(flags, quota('a', { pods: '1' }), pod('first'));
    expect((await apply(flags, quota('a', { pods: '2' }), pod('first'), pod('second'))).stderr).toBe('');
    expect(await used()).toEqual({ pods: '2' });
  });

  test('--force replaces an object under a full quota', async () => {
    await apply('', quota('a', { pods: '1' }), pod('web'));
    expect((await apply('--force', pod('web', { restartPolicy: 'Never' }))).stdout).toBe('pod/web configured\n');
  });

  test.for([
    ['is too large', '2', '1500m', 'requested: cpu=1500m, used: cpu=1, limited: cpu=2'],
    ['is no larger, but over a lowered limit', '1', '1', 'requested: cpu=1, used: cpu=1, limited: cpu=1'],
  ])('--force keeps a Pod whose replacement %s', async ([, cpu, request, figures]) => {
    await apply('', sized('other', '1'), sized('web', '1'));
    await quotas.create(quota('a', { cpu }));
    const { uid } = (await api.pods.get('web')).metadata;
    const { stderr } = await apply('--force', sized('web', request, { restartPolicy: 'Never' }));
    expect((await api.pods.get('web')).metadata.uid).toBe(uid);
    expect(stderr).toContain(`exceeded quota: a, ${figures}`);
  });
});
