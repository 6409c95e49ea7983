import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { JOBS } from '../../../src/kube/types/batch.ts';
import { EVENTS } from '../../../src/kube/types/core.ts';
import { configMap, namesOf, namespace, pod, startApi } from '../../support/api.ts';

let api;
beforeEach(async () => (api = await startApi()));
afterEach(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const HOLD = { finalizers: ['a.example/hold'] };
const release = (name) => api.configMaps.patch(name, { metadata: { finalizers: null } });
const reference = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  apiVersion,
  kind,
  name,
  uid,
  blockOwnerDeletion: true,
});
const create = (name, owners = [], more = {}) =>
  api.configMaps.create(configMap(name, undefined, { ownerReferences: owners.map(reference), ...more }));
const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 10 });
const remain = (...names) => eventually(async () => expect(namesOf(await api.configMaps.list())).toEqual(names));

describe('a Pod', () => {
  const graceAfter = async (options) => (await api.pods.delete('web', options)).metadata.deletionGracePeriodSeconds;

  test('that runs stays for its grace period, which can only shrink', async () => {
    await api.pods.create(pod('web', { nodeName: 'host', terminationGracePeriodSeconds: 40 }));
    expect([await graceAfter({}), await graceAfter({ gracePeriodSeconds: 90 })]).toEqual([40, 40]);
    const before = await api.pods.get('web');
    expect([await graceAfter({ gracePeriodSeconds: 10 }), await graceAfter({})]).toEqual([10, 10]);
    const after = await api.pods.get('web');
    expect(Date.parse(before.metadata.deletionTimestamp) - Date.parse(after.metadata.deletionTimestamp)).toBe(30_000);
    await graceAfter({ gracePeriodSeconds: 0 });
    expect(namesOf(await api.pods.list())).toEqual([]);
  });

  test('with a practically infinite grace period can still be deleted', async () => {
    await api.pods.create(pod('web', { nodeName: 'host', terminationGracePeriodSeconds: 2 ** 50 }));
    expect((await api.pods.delete('web')).metadata.deletionTimestamp).toBe('9999-12-31T23:59:59Z');
    await api.pods.delete('web', { gracePeriodSeconds: 0 });
    expect(namesOf(await api.pods.list())).toEqual([]);
  });

  test('that is unscheduled or finished is removed at once', async () => {
    await api.pods.create(pod('waiting'));
    await api.pods.create(pod('ended', { nodeName: 'host' }));
    await api.pods.patch('ended', { status: { phase: 'Succeeded' } }, { subresource: 'status' });
    await api.send('DELETE', api.pods.path());
    expect(namesOf(await api.pods.list())).toEqual([]);
  });

  test('stays after its last finalizer is removed while its grace period runs', async () => {
    await api.pods.create(pod('web', { nodeName: 'host' }, HOLD));
    await api.pods.delete('web');
    await api.pods.patch('web', { metadata: { finalizers: null } });
    expect(namesOf(await api.pods.list())).toEqual(['web']);
  });
});

describe('owners', () => {
  test('are deleted with their dependents, at any depth, except those that have another owner', async () => {
    const [owner, other] = [await create('owner'), await create('other')];
    await create('grandchild', [await create('child', [owner])]);
    await create('shared', [owner, other]);
    await api.configMaps.delete('owner');
    await remain('other', 'shared');
    await eventually(async () =>
      expect((await api.configMaps.get('shared')).metadata.ownerReferences).toEqual([reference(other)]),
    );
  });

  test('wait in the foreground until every blocking dependent has gone', async () => {
    await create('grandchild', [await create('child', [await create('owner')])], HOLD);
    await api.configMaps.delete('owner', { propagationPolicy: 'Foreground' });
    await eventually(async () =>
      expect((await api.configMaps.get('grandchild')).metadata.deletionTimestamp).toBeDefined(),
    );
    await remain('child', 'grandchild', 'owner');
    await release('grandchild');
    await remain();
  });

  test('that own each other still go in the foreground', async () => {
    const second = await create('b', [await create('a')]);
    await api.configMaps.patch('a', { metadata: { ownerReferences: [reference(second)] } });
    await api.configMaps.delete('a', { propagationPolicy: 'Foreground' });
    await remain();
  });

  test('leave their dependents as orphans if told to', async () => {
    await create('child', [await create('owner')]);
    await api.configMaps.delete('owner', { propagationPolicy: 'Orphan' });
    await remain('child');
    expect((await api.configMaps.get('child')).metadata.ownerReferences).toBeUndefined();
  });

  test('are identified by UID, and one of an unknown kind counts as present', async () => {
    const owner = await create('owner');
    await create('foreign', [{ ...owner, apiVersion: 'a.example/v1', kind: 'Widget' }]);
    await create('misnamed', [{ ...owner, metadata: { ...owner.metadata, name: 'nobody' } }]);
    await create('stale', [{ ...owner, metadata: { name: 'owner', uid: 'earlier' } }]);
    await remain('foreign', 'owner');
  });

  test('have their deletion finished after a restart', async () => {
    await create('child', [await create('owner')]);
    await api.restart({
      admission: [{ validate: ({ name }) => (name === 'child' ? Promise.reject(new Error('not now')) : undefined) }],
    });
    await api.configMaps.delete('owner');
    await eventually(() => expect(api.loggedErrors.splice(0)).toMatchObject([{ cause: new Error('not now') }]));
    await api.restart();
    await remain();
  });
});

test('a Job leaves its Pods unless its deletion has a policy, and says so', async () => {
  const jobs = api.client.resource(JOBS, 'default');
  const template = { spec: { ...pod().spec, restartPolicy: 'Never' } };
  const ownerReferences = [reference(await create('owner'))];
  for (const name of ['kept', 'deleted', 'collected']) {
    const job = await jobs.create({ metadata: { name, ownerReferences }, spec: { template } });
    await api.pods.create(pod(name, {}, { ownerReferences: [reference(job)] }));
  }
  await jobs.delete('kept');
  await jobs.delete('deleted', { propagationPolicy: 'Background' });
  await api.configMaps.delete('owner');
  await eventually(async () =>
    expect([(await jobs.list()).items, namesOf(await api.pods.list())]).toEqual([[], ['kept']]),
  );
  expect((await api.pods.get('kept')).metadata.ownerReferences).toBeUndefined();
  expect(api.warnings).toEqual([expect.stringContaining('child pods are preserved')]);
});

test('a Namespace loses its Pods, then its other contents, and accepts no new objects meanwhile', async () => {
  await api.namespaces.create(namespace('shop'));
  const [pods, configMaps] = [api.pods, api.configMaps].map(({ type }) => api.client.resource(type, 'shop'));
  await pods.create(pod('web', { nodeName: 'host' }));
  await Promise.all(Array.from({ length: 100 }, (_, at) => configMaps.create(configMap(`c${at}`))));
  await create('elsewhere');
  expect((await api.namespaces.delete('shop')).status.phase).toBe('Terminating');
  await expect(configMaps.create(configMap('late'))).rejects.toThrow('because it is being terminated');
  await eventually(async () => expect((await pods.get('web')).metadata.deletionGracePeriodSeconds).toBe(30));
  expect((await configMaps.list()).items).toHaveLength(100);
  expect(namesOf(await api.namespaces.list())).toContain('shop');
  await pods.delete('web', { gracePeriodSeconds: 0 });
  await eventually(async () =>
    expect(namesOf(await api.namespaces.list())).toEqual(['default', 'kube-public', 'kube-system']),
  );
  await remain('elsewhere');
});

test('a terminating Namespace says what it is waiting for', async () => {
  await api.namespaces.create(namespace('shop'));
  const [pods, configMaps] = [api.pods, api.configMaps].map(({ type }) => api.client.resource(type, 'shop'));
  await pods.create(pod('web', { nodeName: 'host' }));
  for (const name of ['a', 'b']) await configMaps.create({ metadata: { name, ...HOLD } });
  const waitsFor = (...messages) =>
    eventually(async () => {
      const { conditions } = (await api.namespaces.get('shop')).status;
      expect(conditions).toHaveLength(5);
      expect(conditions.filter(({ status }) => status === 'True').map(({ message }) => message)).toEqual(messages);
    });
  await api.namespaces.delete('shop');
  await waitsFor('Some resources are remaining: pods. has 1 resource instances');
  await pods.delete('web', { gracePeriodSeconds: 0 });
  await waitsFor(
    'Some resources are remaining: configmaps. has 2 resource instances',
    'Some content in the namespace has finalizers remaining: a.example/hold in 2 resource instances',
  );
});

test('a deleted Namespace keeps its contents while a backup holds deletions, even those whose owner is gone', async () => {
  let checks = 0;
  let isHeld = true;
  await api.restart({
    areDeletionsHeld: async () => {
      checks++;
      return isHeld;
    },
  });
  await api.namespaces.create(namespace('shop'));
  const configMaps = api.client.resource(api.configMaps.type, 'shop');
  const owner = await configMaps.create(configMap('owner'));
  await configMaps.create(configMap('child', undefined, { ownerReferences: [reference(owner)] }));
  await api.namespaces.delete('shop');
  await configMaps.delete('owner');
  const before = checks;
  await eventually(() => expect(checks).toBeGreaterThan(before + 2));
  expect(namesOf(await configMaps.list())).toEqual(['child']);
  isHeld = false;
  await eventually(async () => expect(namesOf(await api.namespaces.list())).not.toContain('shop'));
});

test('Events expire by age, and the oldest by number', async () => {
  const events = api.client.resource(EVENTS, 'default');
  for (const name of ['a', 'b', 'c']) {
    await events.create({ metadata: { name }, involvedObject: { kind: 'Pod', name: 'web', namespace: 'default' } });
  }
  await api.restart({ limits: { events: 2 } });
  await eventually(async () => expect(namesOf(await events.list())).toEqual(['b', 'c']));
  await api.restart({ limits: { eventTtlMs: 20 } });
  await eventually(async () => expect(namesOf(await events.list())).toEqual([]));
});
