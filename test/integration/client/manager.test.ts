// The controller framework against the real API server.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Client } from '../../../src/client/client.ts';
import { Manager } from '../../../src/client/controller/manager.ts';
import { CONFIG_MAPS } from '../../../src/kube/types/core.ts';
import { startApi } from '../../support/api.ts';

let api;
let manager;
let warnings;
beforeEach(async () => {
  api = await startApi();
  warnings = [];
  manager = new Manager(api.client, (error) => warnings.push(error.message));
});
afterEach(async () => {
  await manager.close();
  await api.close();
});

const create = (name, data = {}, writer = manager) =>
  writer.write({ verb: 'create', type: CONFIG_MAPS, object: { metadata: { name, namespace: 'default' }, data } });
const namesOf = (objects) => objects.map(({ metadata }) => metadata.name);

test('a child shares the informers, writes through its own client, and stops alone', async () => {
  const child = manager.child(new Client(api.client.transport, { name: 'child' }));
  const informer = await child.informer(CONFIG_MAPS);
  expect(await manager.informer(CONFIG_MAPS)).toBe(informer);
  const reconcile = vi.fn();
  const { queue } = child.controller({ subject: 'ConfigMap', reconcile }).for(informer);

  const written = await create('a', { key: 'value' }, child);
  expect(written.metadata.managedFields[0].manager).toBe('child');
  await queue.idle();
  await child.close();
  child.client.close();
  await create('b');
  await queue.idle();
  expect(namesOf(informer.list('default'))).toEqual(['a', 'b']);
  expect(reconcile.mock.calls).toEqual([['default/a']]);
});

test('closing the root waits for the reconciles of its children', async () => {
  const steps = [];
  const child = manager.child();
  const reconcile = async () => {
    steps.push('began');
    await vi.waitUntil(() => child.signal.aborted);
    steps.push('ended');
  };
  child.controller({ subject: 'Thing', reconcile }).queue.add('key');
  await vi.waitUntil(() => steps.length > 0);
  await manager.close();
  expect(steps).toEqual(['began', 'ended']);
});

test('an informer whose first list failed is started again by the next caller', async () => {
  await api.restart({}, () => expect(manager.informer(CONFIG_MAPS)).rejects.toThrow('cannot reach the API'));
  await api.configMaps.create({ metadata: { name: 'a' } });
  expect(namesOf((await manager.informer(CONFIG_MAPS)).list('default'))).toEqual(['a']);
});

test('an index follows additions, changes and deletions', async () => {
  const informer = await manager.informer(CONFIG_MAPS);
  const byColour = ({ data }) => data?.colours?.split(',') ?? [];
  const coloured = () => ['red', 'blue'].map((colour) => namesOf(informer.byIndex(byColour, colour)));
  const a = await create('a', { colours: 'red' });
  expect(coloured()).toEqual([['a'], []]);
  const b = await create('b', { colours: 'red,blue' });
  expect(coloured()).toEqual([['a', 'b'], ['b']]);
  await manager.write({ verb: 'update', type: CONFIG_MAPS, object: { ...a, data: { colours: 'blue' } } });
  expect(coloured()).toEqual([['b'], ['b', 'a']]);
  await manager.write({ verb: 'delete', type: CONFIG_MAPS, object: b });
  expect(coloured()).toEqual([[], ['a']]);
});

test("a handler that throws doesn't keep a change from the other handlers", async () => {
  const informer = await manager.informer(CONFIG_MAPS);
  const seen = [];
  informer.subscribe(() => {
    throw new Error('broken handler');
  });
  informer.subscribe(({ after }) => seen.push(after));
  await create('a');
  expect([namesOf(seen), warnings]).toEqual([['a'], ['broken handler']]);
});

test('a failure that repeats is logged once, and again after a success', async () => {
  const results = ['full', 'full', 'down', undefined, 'down', undefined];
  const reconcile = async () => {
    const failure = results.shift();
    if (failure) throw new Error(failure);
    return results.length > 0 ? { requeueAfterMs: 1 } : undefined;
  };
  manager.controller({ subject: 'Disk', reconcile, backoff: { initialMs: 1, maxMs: 1 } }).queue.add('sda');
  await vi.waitUntil(() => results.length === 0);
  expect(warnings).toEqual(['full', 'down', 'down'].map((failure) => `cannot reconcile Disk sda: ${failure}`));
});
