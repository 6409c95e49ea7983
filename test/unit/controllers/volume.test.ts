import { afterEach, beforeEach, expect, test } from 'vitest';
import { LxpodError } from '../../../src/base/errors.ts';
import { startControllers } from '../../../src/controllers/controllers.ts';
import { EVENTS, PERSISTENT_VOLUMES, PVCS } from '../../../src/kube/types/core.ts';
import { STORAGE_CLASSES } from '../../../src/kube/types/storage.ts';
import { soon, startCluster } from '../../support/workloads.ts';

let cluster, claims, volumes, sizes, labels, guards, outage;
const pools = {
  place: async (name, pool = 'usual') => ({ pool, path: `/${pool}/${name}` }),
  async ensure({ name }, bytes) {
    if (outage) throw new Error(outage);
    sizes.set(name, bytes);
  },
  async resize({ name }, bytes) {
    if (!sizes.has(name)) throw new Error('the volume is gone');
    sizes.set(name, bytes);
  },
  label: async ({ name }, label) => void labels.set(name, label),
  guard: async ({ name }) => void guards.add(name),
  unguard: async ({ name }) => void guards.delete(name),
  async hasVanished({ name }) {
    if (outage) throw new LxpodError('unavailable', outage);
    return !sizes.has(name);
  },
  remove: async ({ name }) => void sizes.delete(name),
};
const claim = (name, spec) => ({
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '2Ki' } }, ...spec },
});
const volume = (name, storage, spec) => ({
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], capacity: { storage }, hostPath: { path: '/x' }, ...spec },
});
const until = (resource, name, expected) =>
  soon(async () => {
    const object = await resource.get(name);
    expect(object).toMatchObject(expected);
    return object;
  });
const bound = (name) => until(claims, name, { status: { phase: 'Bound' } });
const told = (text) =>
  soon(async () => expect(JSON.stringify(await cluster.client.resource(EVENTS, 'default').list())).toContain(text));
const podWith = (source) => ({
  metadata: { name: 'user' },
  spec: { containers: [{ name: 'main', image: 'x' }], volumes: [{ name: 'v', ...source }] },
});

beforeEach(async () => {
  [sizes, labels, guards, outage] = [new Map(), new Map(), new Set(), undefined];
  cluster = await startCluster({ start: (manager) => startControllers(manager, 'volumes', { pools }) });
  claims = cluster.client.resource(PVCS, 'default');
  volumes = cluster.client.resource(PERSISTENT_VOLUMES);
});
afterEach(async () => {
  await cluster.close();
  expect(cluster.loggedErrors).toEqual([]);
});

test('a claim gets a volume that grows, stays while a Pod uses it, and then goes with it', async () => {
  await claims.create(claim('data'));
  const { volumeName } = (await bound('data')).spec;
  await claims.patch('data', { spec: { resources: { requests: { storage: '3Ki' } } } });
  await until(claims, 'data', { spec: { storageClassName: 'standard' }, status: { capacity: { storage: '3Ki' } } });

  await cluster.pods.create(podWith({ persistentVolumeClaim: { claimName: 'data' } }));
  await until(cluster.pods, 'user', { status: { phase: 'Running' } });
  await claims.delete('data');
  await volumes.delete(volumeName);
  await claims.create(claim('later'));
  await bound('later');
  expect(sizes.get(volumeName)).toBe(3072);
  await cluster.pods.delete('user');
  await soon(async () => expect((await volumes.list()).items).toHaveLength(1));
  expect(sizes.has(volumeName)).toBe(false);
});

test('Retain keeps the data, and the volume can be given to a new claim', async () => {
  await cluster.client
    .resource(STORAGE_CLASSES)
    .create({ metadata: { name: 'kept' }, provisioner: 'lxpod.io/pool', reclaimPolicy: 'Retain' });
  await claims.create(claim('old', { storageClassName: 'kept' }));
  const { volumeName } = (await bound('old')).spec;
  await claims.delete('old');
  await until(volumes, volumeName, { status: { phase: 'Released' } });
  await volumes.patch(volumeName, { spec: { claimRef: null } });
  await claims.create(claim('new', { storageClassName: 'kept', volumeName }));
  await bound('new');
  expect([...sizes.keys()]).toEqual([volumeName]);
});

test('a volume names its claim, follows its edits, and is left to the user with its PersistentVolume', async () => {
  await claims.create(claim('data'));
  const { volumeName } = (await bound('data')).spec;
  expect(labels.get(volumeName).description).toBe('lxpod: the claim default/data');
  await claims.patch('data', { metadata: { labels: { app: 'shop' } } });
  await volumes.patch(volumeName, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  await soon(() =>
    expect(JSON.parse(labels.get(volumeName).record)).toMatchObject({
      claim: { metadata: { namespace: 'default', name: 'data', labels: { app: 'shop' } }, spec: { volumeName } },
      volume: { spec: { persistentVolumeReclaimPolicy: 'Retain', capacity: { storage: '2Ki' } } },
    }),
  );
  await claims.delete('data');
  await until(volumes, volumeName, { status: { phase: 'Released' } });
  expect([...guards]).toEqual([volumeName]);
  await volumes.delete(volumeName);
  await soon(() => expect([...guards]).toEqual([]));
  expect(labels.get(volumeName).description).toBe('lxpod: kept from the deleted claim default/data');
  expect(sizes.has(volumeName)).toBe(true);
});

test('a volume that vanishes makes its claim Lost until it returns, and is never made anew', async () => {
  await claims.create(claim('data'));
  const { volumeName } = (await bound('data')).spec;
  sizes.clear();
  await claims.patch('data', { spec: { resources: { requests: { storage: '3Ki' } } } });
  await until(claims, 'data', { status: { phase: 'Lost' } });
  await told(`Bound claim has lost its data: the volume ${volumeName} has vanished from the pool usual`);
  await cluster.restartControllers(() => (outage = 'the engine is down'));
  await claims.create(claim('later'));
  await told(outage);
  expect([(await claims.get('data')).status.phase, sizes.size]).toEqual(['Lost', 0]);

  sizes.set(volumeName, 2048);
  outage = undefined;
  await until(claims, 'data', { status: { phase: 'Bound', capacity: { storage: '3Ki' } } });
});

test('a claim gets no empty volume in the place of one that is kept for it', async () => {
  await claims.create(claim('data'));
  const { volumeName } = (await bound('data')).spec;
  await volumes.patch(volumeName, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  await claims.delete('data');
  await until(volumes, volumeName, { status: { phase: 'Released' } });
  await volumes.patch(volumeName, { spec: { claimRef: { uid: null } } });
  await claims.create(claim('data', { accessModes: ['ReadWriteOncePod'] }));
  await told(`the volume ${volumeName} is kept for this claim, but cannot serve it: incompatible accessMode`);
  await volumes.patch(volumeName, { spec: { accessModes: ['ReadWriteOncePod'] } });
  expect((await bound('data')).spec.volumeName).toBe(volumeName);
});

test("a user's own volume that is lost and applied again binds to its claim again", async () => {
  await volumes.create(volume('own', '2Ki'));
  await claims.create(claim('a', { storageClassName: '' }));
  await bound('a');
  await volumes.delete('own');
  await volumes.patch('own', { metadata: { finalizers: null } });
  await told('Bound claim has lost its PersistentVolume');
  await volumes.create(volume('own', '2Ki'));
  await bound('a');
});

test('each claim takes the smallest volume that fits, and no volume twice', async () => {
  const made = [
    volume('small', '1Ki'),
    volume('large', '9Ki'),
    volume('right', '2Ki'),
    volume('classed', '2Ki', { storageClassName: 'other' }),
  ];
  for (const each of made) await volumes.create(each);
  await until(volumes, 'classed', { status: { phase: 'Available' } });
  for (const name of ['a', 'b', 'c']) await claims.create(claim(name, { storageClassName: '' }));
  expect([(await bound('a')).spec.volumeName, (await bound('b')).spec.volumeName]).toEqual(['right', 'large']);
  await told('no persistent volumes available');
  expect((await claims.get('c')).status.phase).toBe('Pending');
});

test("a user's own directory is never erased", async () => {
  await volumes.create(volume('own', '2Ki', { persistentVolumeReclaimPolicy: 'Delete' }));
  await claims.create(claim('a', { storageClassName: '' }));
  await bound('a');
  await claims.delete('a');
  await until(volumes, 'own', {
    status: { phase: 'Failed', message: expect.stringContaining('only the volumes that it made') },
  });
});

test.each([
  [{ storageClassName: 'fast' }, '\\"fast\\" not found'],
  [{ volumeMode: 'Block' }, 'cannot make a volume with volumeMode: Block'],
  [{ dataSource: { kind: 'PersistentVolumeClaim', name: 'seed' } }, 'cannot make a volume with a data source'],
])('a claim with %j says why it waits', async (spec, message) => {
  await claims.create(claim('waiting', spec));
  await told(message);
});

test('a claim that the engine fails is bound once the engine is back, to one volume', async () => {
  outage = 'the engine is down';
  await claims.create(claim('data'));
  await told(outage);
  await cluster.restartControllers(() => (outage = undefined));
  await bound('data');
  expect([sizes.size, (await volumes.list()).items.length]).toEqual([1, 1]);
});

test('an ephemeral volume comes and goes with its Pod', async () => {
  await cluster.pods.create(podWith({ ephemeral: { volumeClaimTemplate: { spec: claim('').spec } } }));
  await bound('user-v');
  await cluster.pods.delete('user');
  await soon(() => expect(sizes.size).toBe(0));
});
