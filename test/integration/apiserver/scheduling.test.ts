// What only lxpod's API does with classes. test/e2e/scheduling-parity.test.ts compares the rest with kube-apiserver.
import { afterEach, expect, test } from 'vitest';
import { Store } from '../../../src/apiserver/storage/store.ts';
import { PRIORITY_CLASSES, RUNTIME_CLASSES } from '../../../src/kube/types/scheduling.ts';
import { pod, startApi } from '../../support/api.ts';
import { CLASSES, createClasses, priorityClass, runtimeClass } from '../../support/scheduling.ts';

let api;
afterEach(() => api.close());

test('Pods and classes that were only stored take effect, and invalid ones can be changed and deleted', async () => {
  api = await startApi();
  await createClasses(api.client, priorityClass('high', 9), priorityClass('huge', 0), runtimeClass('odd'));
  for (const name of ['high', 'missing', 'system-node-critical'])
    await api.pods.create(pod(name, { priorityClassName: name }));
  await api.restart({ isBare: false }, async () => {
    const store = await Store.open(`${api.root}/api`);
    const change = (resource, name, fields) =>
      store.transact({ resource, namespace: '', name }, (entry) => entry.put({ ...entry.current, ...fields }));
    await change(PRIORITY_CLASSES, 'system-node-critical', { value: 1 });
    await change(PRIORITY_CLASSES, 'huge', { value: 1_500_000_000 });
    await change(RUNTIME_CLASSES, 'odd', { handler: 'Not_A_Label' });
    await store.close();
  });
  expect((await api.pods.list()).items.map(({ spec }) => spec.priority)).toEqual([9, undefined, 2_000_001_000]);
  const metadata = { labels: { a: 'b' } };
  expect((await api.pods.patch('missing', { metadata })).metadata).toMatchObject({ ...metadata, generation: 1 });
  for (const path of [`${CLASSES.PriorityClass}/huge`, `${CLASSES.RuntimeClass}/odd`]) {
    const patched = await api.send('PATCH', path, { body: { metadata }, type: 'application/merge-patch+json' });
    expect([patched.code, (await api.send('DELETE', path)).code]).toEqual([200, 200]);
  }
});

test('a dry run may assume both classes', async () => {
  api = await startApi({ isBare: false });
  const assume = [priorityClass('high', 9), runtimeClass('boxed', { overhead: { podFixed: { cpu: '1' } } })];
  const sent = pod('a', { priorityClassName: 'high', runtimeClassName: 'boxed' });
  await expect(api.pods.create(sent, { dryRun: true })).rejects.toThrow('no PriorityClass with name high was found');
  const { spec } = await api.pods.create(sent, { dryRun: true, assume });
  expect(spec).toMatchObject({ priority: 9, overhead: { cpu: '1' } });
});
