import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { open } from 'lmdb';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { LIMITS } from '../../../src/apiserver/limits.ts';
import { Disk } from '../../../src/apiserver/storage/disk.ts';
import { Store } from '../../../src/apiserver/storage/store.ts';

let directory;
beforeEach(() => (directory = `${mkdtempSync(`${tmpdir()}/lxpod-store-`)}/api`));
afterEach(() => {
  vi.restoreAllMocks();
  rmSync(directory.slice(0, -4), { recursive: true });
});

const keyOf = (name) => ({ resource: 'things', namespace: 'default', name });
const put = (store, name, value) => store.transact(keyOf(name), (transaction) => transaction.put({ value }));
const valuesOf = (entries) => Object.fromEntries(entries.map(({ key, object }) => [key.name, object.value]));

test('is private, has one owner, and keeps its objects and its revision', async () => {
  const store = await Store.open(directory);
  await put(store, 'a', 'é\ud800');
  await put(store, 'b', 2);
  const revision = await store.transact(keyOf('b'), (transaction) => transaction.remove());
  await expect(Store.open(directory)).rejects.toMatchObject({ code: 'exists' });
  await store.close();
  const modes = ['.', ...readdirSync(directory)].map((name) => statSync(`${directory}/${name}`).mode & 0o777);
  expect(modes).toEqual([0o700, 0o600, 0o600, 0o600, 0o600]);
  const again = await Store.open(directory);
  expect([valuesOf(again.list('things')), again.revision]).toEqual([{ a: 'é\ud800' }, revision]);
  await again.close();
});

test('refuses a format that it does not know', async () => {
  await (await Store.open(directory)).close();
  const database = open({ path: `${directory}/objects.mdb`, encoding: 'string' });
  await database.put('format', '3');
  await database.close();
  await expect(Store.open(directory)).rejects.toThrow('has format 3; this lxpod reads 2');
});

test('names a file that is not a store, and leaves it alone', async () => {
  await (await Store.open(directory)).close();
  writeFileSync(`${directory}/objects.mdb`, 'x'.repeat(20_000));
  await expect(Store.open(directory)).rejects.toThrow(`the API's store ${directory}/objects.mdb is damaged`);
  expect(statSync(`${directory}/objects.mdb`).size).toBe(20_000);
});

test('refuses a file that is cut short anywhere, unless it has lost nothing', async () => {
  const store = await Store.open(directory);
  const values = Object.fromEntries([10, 3000, 9000, 50].map((size) => [size, 'x'.repeat(size)]));
  for (const [name, value] of Object.entries(values)) await put(store, name, value);
  await store.close();
  const path = `${directory}/objects.mdb`;
  const whole = readFileSync(path);
  const step = process.env.SOAK_FULL ? 2048 : 10_240;
  for (const size of [
    0,
    100,
    ...Array.from({ length: whole.length / step }, (_, at) => whole.length - 4096 - at * step),
  ]) {
    writeFileSync(path, whole.subarray(0, Math.max(size, 0)));
    const opened = await Store.open(directory).catch((error) => error);
    if (opened instanceof Error) expect(opened.message).toContain(`the API's store ${path} is damaged`);
    else {
      expect(valuesOf(opened.list('things'))).toEqual(values);
      await put(opened, 'more', 1).finally(() => opened.close());
    }
  }
});

test('shows nothing of a write that the disk refuses, and goes on', async () => {
  const store = await Store.open(directory);
  vi.spyOn(Disk.prototype, 'write').mockRejectedValueOnce(new Error('no space'));
  const results = await Promise.allSettled([put(store, 'a', 1), put(store, 'b', 2)]);
  expect(results.map(({ status }) => status)).toEqual(['rejected', 'fulfilled']);
  expect(valuesOf(store.list('things'))).toEqual({ b: 2 });
  expect(store.history.after(1).map(({ key }) => key.name)).toEqual(['b']);
  await store.close();
});

test('after any writes, a list at any retained revision plus the later changes equals the current state', async () => {
  const write = fc.tuple(fc.constantFrom('a', 'b', 'c'), fc.option(fc.string({ maxLength: 300, size: 'max' })));
  const history = fc.record({ changes: fc.integer({ min: 1, max: 12 }), bytes: fc.integer({ min: 1, max: 2000 }) });
  const property = fc.asyncProperty(fc.array(fc.array(write), { maxLength: 5 }), history, async (bursts, limits) => {
    vi.spyOn(LIMITS, 'history', 'get').mockReturnValue(limits);
    const store = await Store.open(directory);
    const model = valuesOf(store.list('things'));
    const states = new Map([[store.revision, { ...model }]]);
    store.subscribe(({ revision }) => states.set(revision, valuesOf(store.list('things'))));
    for (const burst of bursts) {
      const writes = burst.map(([name, value]) => {
        if (value === null) delete model[name];
        else model[name] = value;
        return store.transact(keyOf(name), async (one) =>
          value === null ? one.current && one.remove() : one.put({ value }),
        );
      });
      await Promise.all(writes);
    }
    await store.close();

    expect([...states.keys()]).toEqual([...states.keys()].sort((a, b) => a - b));
    const kept = store.history.after(0);
    expect(kept.length).toBeLessThanOrEqual(limits.changes);
    expect(kept.reduce((sum, { before }) => sum + (before?.bytes ?? 0), 0)).toBeLessThanOrEqual(limits.bytes);
    for (const [revision, state] of states) {
      if (revision < store.history.start) {
        expect(() => store.list('things', revision)).toThrow('too old resource version');
        continue;
      }
      const replayed = valuesOf(store.list('things', revision));
      expect(replayed).toEqual(state);
      for (const { key, after } of store.history.after(revision)) replayed[key.name] = after?.object.value;
      expect(replayed).toEqual(model);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});
