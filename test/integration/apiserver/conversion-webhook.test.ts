// test/e2e/custom-resource-parity.test.ts compares the results of each verb with kube-apiserver's.
import { createInterface } from 'node:readline';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { listNamespacedObjects } from '../../../src/addons/backup/objects/collect.ts';
import { createObjects, resolveTypes } from '../../../src/addons/backup/objects/create.ts';
import { RestMapper } from '../../../src/client/rest-mapper.ts';
import { PATCH_TYPES } from '../../../src/kube/types/meta.ts';
import { configMap, namespace, startApi } from '../../support/api.ts';
import { convert, convertedCrd, CRDS, kiln, kilnsIn } from '../../support/converted-crd.ts';
import { clusterPolicy, matching } from '../../support/policy.ts';
import { startWebhook } from '../../support/webhook.ts';

const [V1, V2] = [kilnsIn('v1'), kilnsIn('v2')];
const CRD = `${CRDS}/kilns.example.com`;

let api, webhook, clientConfig, answer, reviews;
beforeEach(async () => {
  [api, webhook] = await Promise.all([startApi(), startWebhook()]);
  [answer, reviews] = [convert, []];
  clientConfig = webhook.serve((review) => reviews.push(review.request) && answer(review));
  await post(CRDS, convertedCrd(clientConfig));
});
afterEach(async () => {
  await api.close();
  webhook.close();
  expect(api.loggedErrors).toEqual([]);
});

const get = (path) => api.send('GET', path);
const post = (path, body) => api.send('POST', path, { body });
const patch = (path, body) => api.send('PATCH', path, { body, type: PATCH_TYPES.merge });
const storeIn = (storage) => patch(CRD, convertedCrd(clientConfig, { storage }));
const storedVersions = () => api.stored('kilns.example.com').map(({ apiVersion }) => apiVersion.split('/')[1]);
const untilGone = (path) => vi.waitFor(async () => expect((await get(path)).code).toBe(404), { timeout: 20_000 });
const fail = ({ request: { uid }, ...type }) => ({ ...type, response: { uid, result: { message: 'out of order' } } });

async function watch(path, query) {
  const stream = await api.client.stream({ path, query: { watch: 'true', ...query } });
  const lines = createInterface(stream.on('error', () => {}))
    .on('error', () => {})
    [Symbol.asyncIterator]();
  return async () => JSON.parse((await lines.next()).value ?? 'null');
}

test('a list takes one review, with only those objects of its page that are in another version', async () => {
  for (const name of ['a', 'b', 'd']) await post(V1, kiln(name, 'v1', { fuel: name }));
  await storeIn('v2');
  await post(V2, kiln('c', 'v2', { source: 'c' }));
  expect(reviews).toEqual([]);
  const { items } = (await get(`${V2}?limit=3`)).body;
  expect(items.map(({ spec }) => spec.source)).toEqual(['a', 'b', 'c']);
  expect(reviews.map(({ objects }) => objects.map(({ metadata }) => metadata.name))).toEqual([['a', 'b']]);
});

test('an update that changes nothing moves an object to the new storage version', async () => {
  await post(V2, kiln('a', 'v2', { source: 'gas' }));
  await storeIn('v2');
  expect(storedVersions()).toEqual(['v1']);
  await api.send('PUT', `${V1}/a`, { body: (await get(`${V1}/a`)).body });
  expect(api.stored('kilns.example.com')).toMatchObject([kiln('a', 'v2', { source: 'gas' }, { generation: 1 })]);
});

test('a watch selects by converted fields, keeps its order, and ends with the error of a failed conversion', async () => {
  await post(V1, kiln('a', 'v1', { fuel: 'gas' }));
  await post(V1, kiln('b', 'v1', { fuel: 'wood' }));
  const next = await watch(V2, { fieldSelector: 'spec.source=gas' });
  let resume;
  const paused = new Promise((resolve) => (resume = resolve));
  answer = (review) => paused.then(() => convert(review));
  await patch(`${V1}/b`, { spec: { fuel: 'gas' } });
  await patch(`${V1}/a`, { spec: { burners: 2 } });
  await patch(`${V1}/a`, { spec: { fuel: 'coal' } });
  await api.send('DELETE', `${V1}/b`);
  resume();
  for (const expected of ['ADDED a', 'ADDED b', 'MODIFIED a', 'DELETED a', 'DELETED b']) {
    const { type, object } = await next();
    expect([`${type} ${object.metadata.name}`, object.spec.source]).toEqual([expected, 'gas']);
  }
  answer = fail;
  await patch(`${V1}/a`, { spec: { burners: 3 } });
  expect(await next()).toMatchObject({ type: 'ERROR', object: { message: expect.stringContaining('out of order') } });
  expect(await next()).toBeNull();
});

test('a policy for one version sees, and changes, a request in another', async () => {
  const match = matching('example.com/v1/Kiln');
  const policy = clusterPolicy([
    { match, mutate: { patchStrategicMerge: { spec: { burners: 4 } } } },
    { match, validate: { message: 'no coal', pattern: { spec: { fuel: '!coal' } } } },
  ]);
  await post('/apis/kyverno.io/v1/clusterpolicies', policy);
  expect((await post(V2, kiln('a', 'v2', { source: 'gas' }))).body.spec).toMatchObject({ source: 'gas', flames: 4 });
  expect((await post(V2, kiln('b', 'v2', { source: 'coal' }))).body.message).toContain('no coal');
});

test('a webhook that hangs holds up only the requests that need it', async () => {
  await post(V1, kiln('a', 'v1', {}));
  answer = () => new Promise(() => {});
  const stalled = [post(V2, kiln('b', 'v2', {})), patch(`${V2}/a`, { spec: { flames: 1 } }), get(V2)];
  await vi.waitFor(() => expect(reviews).toHaveLength(stalled.length), { timeout: 20_000 });
  expect((await post(V1, kiln('b', 'v1', {}))).code).toBe(201);
  expect((await patch(`${V1}/a`, { spec: { burners: 2 } })).code).toBe(200);
  expect((await patch(CRD, { metadata: { labels: { a: 'b' } } })).code).toBe(200);
  await api.configMaps.create(configMap('other'));
  webhook.close();
  for (const { code, body } of await Promise.all(stalled))
    expect([code, body.message]).toEqual([500, expect.stringContaining('conversion webhook for example.com/')]);
});

test('the garbage collector, a Namespace and the CRD delete objects of an old version without the webhook', async () => {
  const { metadata } = await api.configMaps.create(configMap('owner'));
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: metadata.uid }];
  await api.namespaces.create(namespace('yard'));
  await post(V1, kiln('owned', 'v1', {}, { ownerReferences }));
  await post(V1, kiln('held', 'v1', {}, { finalizers: ['foregroundDeletion'] }));
  await post(V1.replace('default', 'yard'), kiln('outside', 'v1', {}));
  await storeIn('v2');
  answer = fail;
  await api.configMaps.delete('owner');
  await untilGone(`${V1}/owned`);
  await api.namespaces.delete('yard');
  await untilGone('/api/v1/namespaces/yard');
  await api.send('DELETE', CRD);
  await untilGone(CRD);
  expect([storedVersions(), reviews]).toEqual([[], []]);
});

test('a backup has the storage version, so it is restored while the webhook is down', async () => {
  await post(V2, kiln('a', 'v2', { source: 'gas' }));
  await patch(`${V2}/a/status`, { status: { lit: 1 } });
  const types = (await new RestMapper(api.client).all()).filter(({ kind }) => kind === 'Kiln');
  const saved = await listNamespacedObjects({ client: api.client, types, namespace: 'default' });
  await api.send('DELETE', `${V1}/a`);
  answer = fail;
  const context = { client: api.client, signal: new AbortController().signal, warn: () => {} };
  await createObjects(context, resolveTypes(saved, types), new Map());
  answer = convert;
  const { spec, status, metadata } = (await get(`${V2}/a`)).body;
  expect({ spec, status }).toMatchObject({ spec: { source: 'gas' }, status: { lit: 1 } });
  expect(metadata.managedFields).toEqual(saved[0].metadata.managedFields);
});

test('what was stored before webhooks were called opens whole, and can be deleted', async () => {
  // An object stayed in the version that wrote it, and a CRD could lose any version and have any conversion.
  const put = (...args) => api.putUnchecked('kilns.example.com', kiln(...args, { namespace: 'default', uid: args[0] }));
  await put('in-v2', 'v2', { source: 'gas' });
  await put('in-v0', 'v0', { fuel: 'coal' });
  expect((await get(V1)).body.items.map(({ spec }) => spec.fuel)).toEqual(['coal', 'gas']);

  const { spec, status, ...crd } = (await get(CRD)).body;
  const withoutV2 = await patch(CRD, { spec: { versions: spec.versions.slice(0, 1) } });
  expect(withoutV2.body.message).toContain('must have v2 until the objects stored in it have been written again');
  await api.putUnchecked('customresourcedefinitions.apiextensions.k8s.io', {
    ...crd,
    spec: { ...spec, conversion: { strategy: 'Webhook' } },
    status: { ...status, storedVersions: ['v0', 'v1'] },
  });
  await api.restart();
  expect((await get(`${V2}/in-v2`)).body.spec.source).toBe('gas');
  expect((await get(`${V1}/in-v2`)).body.message).toContain('has no spec.conversion.webhook.clientConfig');
  expect((await patch(CRD, { metadata: { labels: { a: 'b' } } })).code).toBe(200);
  await api.send('DELETE', CRD);
  await untilGone(CRD);
});
