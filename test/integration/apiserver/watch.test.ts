import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { afterEach, expect, test, vi } from 'vitest';
import { Informer } from '../../../src/client/cache/informer.ts';
import { EventRecorder } from '../../../src/client/events.ts';
import { EVENTS } from '../../../src/kube/types/core.ts';
import { configMap, namesOf, pod, startApi } from '../../support/api.ts';

let api;
afterEach(() => api.close());

async function take(events, count) {
  const taken = [];
  for await (const { type, object } of events) {
    if (taken.push([type, object.metadata.name ?? object.metadata.resourceVersion]) === count) break;
  }
  return taken;
}

test('a watch begins with what exists, or just after a version', async () => {
  api = await startApi();
  const { resourceVersion } = (await api.configMaps.create(configMap('a'))).metadata;
  await api.pods.create(pod('of-another-kind'));
  await api.configMaps.create(configMap('b'));
  await api.configMaps.patch('a', { data: { n: '1' } });
  await api.configMaps.create(configMap('c'));
  await api.configMaps.delete('b');
  expect(await take(api.configMaps.watch(), 2)).toEqual([
    ['ADDED', 'a'],
    ['ADDED', 'c'],
  ]);
  expect(await take(api.configMaps.watch({ resourceVersion }), 4)).toEqual([
    ['ADDED', 'b'],
    ['MODIFIED', 'a'],
    ['ADDED', 'c'],
    ['DELETED', 'b'],
  ]);
});

test('an object that enters a selection is added, and one that leaves it deleted', async () => {
  api = await startApi();
  const { resourceVersion } = (await api.configMaps.create(configMap('a'))).metadata;
  const seen = take(api.configMaps.watch({ resourceVersion, labelSelector: 'on' }), 3);
  for (const labels of [{ other: '1' }, { on: '1' }, { on: '2' }, { on: null }])
    await api.configMaps.patch('a', { metadata: { labels } });
  expect((await seen).map(([type]) => type)).toEqual(['ADDED', 'MODIFIED', 'DELETED']);
});

test('bookmarks advance a quiet watch, and mark the end of the initial events', async () => {
  api = await startApi({ limits: { bookmarkIntervalMs: 10 } });
  const from = (await api.configMaps.create(configMap('a'))).metadata.resourceVersion;
  const { resourceVersion } = (await api.pods.create(pod('web'))).metadata;
  expect(await take(api.configMaps.watch({ resourceVersion: from }), 1)).toEqual([['BOOKMARK', resourceVersion]]);

  const query = { watch: true, sendInitialEvents: true, resourceVersionMatch: 'NotOlderThan', timeoutSeconds: 1 };
  const lines = (await text(await api.client.stream({ path: api.configMaps.path(), query }))).trim().split('\n');
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([
    { type: 'ADDED' },
    {
      type: 'BOOKMARK',
      object: { metadata: { resourceVersion, annotations: { 'k8s.io/initial-events-end': 'true' } } },
    },
  ]);
});

test('a version that has left the history, or is in the future, is refused', async () => {
  api = await startApi({ limits: { history: { changes: 2, bytes: Infinity } } });
  await expect(take(api.configMaps.watch({ resourceVersion: '1' }), 1)).rejects.toMatchObject({
    status: { code: 410, reason: 'Expired' },
  });
  const { resourceVersion } = (await api.configMaps.list()).metadata;
  await expect(take(api.configMaps.watch({ resourceVersion: '99' }), 1)).rejects.toThrow(
    `Too large resource version: 99, current: ${resourceVersion}`,
  );
});

test('a client that stops reading has nothing queued for it, and is then told to list again', async () => {
  api = await startApi({ limits: { history: { changes: 1000, bytes: 1_000_000 } } });
  const stalled = api.client.transport.connect().pause();
  stalled.write(`GET ${api.configMaps.path()}?watch=1 HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n`);
  await once(stalled, 'readable');
  await api.configMaps.create(configMap('large'));
  for (let round = 0; round < 60; round++)
    await api.configMaps.patch('large', { data: { text: `${round}`.padEnd(200_000) } });
  expect(api.sockets[0].writableLength).toBeLessThan(250_000);
  expect(await text(stalled)).toMatch(/"type":"ERROR".*"reason":"Expired"/);
});

test('a cache follows the server across a restart, and reports each change that it missed', async () => {
  api = await startApi();
  for (const name of ['changed', 'deleted', 'replaced', 'same']) await api.configMaps.create(configMap(name));
  const stop = new AbortController();
  const changes = [];
  const onChange = ({ before, after }) => changes.push(`${before?.metadata.name ?? ''}>${after?.metadata.name ?? ''}`);
  // The cache's own connections fail until the server's history is gone.
  let isCutOff = false;
  const resource = {
    list: (options) => api.configMaps.list(options),
    watch: (options) => (isCutOff ? expect.unreachable() : api.configMaps.watch(options)),
  };
  const cache = await Informer.open(resource, { signal: stop.signal });
  cache.subscribe(onChange);
  await api.configMaps.create(configMap('live'));
  await vi.waitFor(() => expect(changes.splice(0)).toEqual(['>live']), 20_000);

  isCutOff = true;
  await api.restart();
  await api.configMaps.patch('changed', { data: { n: '1' } });
  await api.configMaps.delete('deleted');
  await api.configMaps.delete('replaced');
  await api.configMaps.create(configMap('replaced'));
  await api.restart();
  isCutOff = false;
  await vi.waitFor(() => expect(changes).toEqual(['deleted>', 'changed>changed', 'replaced>', '>replaced']), 20_000);
  expect(cache.get('changed', 'default').data).toEqual({ n: '1' });
  stop.abort();
});

test('a recorder counts repeats, combines a flood of messages, and outlives an expired Event', async () => {
  api = await startApi();
  const web = await api.pods.create(pod('web'));
  const events = api.client.resource(EVENTS, 'default');
  const recorder = new EventRecorder(api.client, { component: 'kubelet', onError: expect.unreachable });
  const record = (reason, message) => recorder.record(web, { type: 'Warning', reason, message });
  for (let round = 0; round < 3; round++) record('BackOff', 'again');
  for (let round = 0; round < 100; round++) record('Unhealthy', `failure ${round}`);
  await recorder.flush();
  const list = await events.list({ fieldSelector: `involvedObject.uid=${web.metadata.uid}` });
  expect(list.items.map(({ count, message }) => [count, message])).toEqual([
    [3, 'again'],
    ...Array.from({ length: 10 }, (_, round) => [1, `failure ${round}`]),
    [90, '(combined from similar events): failure 99'],
  ]);
  await events.delete(namesOf(list)[0]);
  record('BackOff', 'again');
  await recorder.flush();
  expect((await events.get(namesOf(list)[0])).count).toBe(4);
});

test('a recorder writes the repeats of an object that it is told to forget, and counts them no further', async () => {
  api = await startApi();
  const [gone, kept] = [await api.pods.create(pod('gone')), await api.pods.create(pod('kept'))];
  const recorder = new EventRecorder(api.client, { component: 'kubelet', onError: expect.unreachable });
  const record = (object) => recorder.record(object, { type: 'Warning', reason: 'BackOff', message: 'again' });
  for (const object of [gone, gone, kept, kept]) record(object);
  recorder.forget(gone.metadata.uid);
  for (const object of [gone, kept]) record(object);
  await recorder.flush();
  const { items } = await api.client.resource(EVENTS, 'default').list();
  expect(items.map(({ involvedObject, count }) => `${involvedObject.name} ${count}`)).toEqual([
    'gone 2',
    'gone 1',
    'kept 3',
  ]);
});
