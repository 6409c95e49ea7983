import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { open } from 'lmdb';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { readContents } from '../../../src/apiserver/storage/contents.ts';
import { Store } from '../../../src/apiserver/storage/store.ts';

const PAGE = 4096;
const RUNS = process.env.SOAK_FULL ? 20 : 1;

let directory, path;
beforeEach(() => {
  directory = mkdtempSync(`${tmpdir()}/lxpod-store-`);
  path = `${directory}/objects.mdb`;
});
afterEach(() => rmSync(directory, { recursive: true }));

const keyOf = (name) => ({ resource: 'things', namespace: 'default', name });
const valuesIn = (store) => Object.fromEntries(store.list('things').map(({ key, object }) => [key.name, object.value]));
const valuesOf = ({ objects }) =>
  Object.fromEntries([...objects].map(([key, text]) => [key.split('/')[2], JSON.parse(text).object.value]));

/** A value of null removes the object. Returns what the store then holds. */
async function write(values, at = directory) {
  const store = await Store.open(at);
  const one = ([name, value]) =>
    store.transact(keyOf(name), async (it) => (value === null ? it.current && it.remove() : it.put({ value })));
  await Promise.all(Object.entries(values).map(one));
  await store.close();
  return valuesIn(store);
}

/** Small objects that share pages, large ones with pages of their own, and earlier versions of both. */
async function fill() {
  const sized = (letter, index) => [`n${index}`, letter.repeat([300, 900, 30, 9000][index % 4])];
  await write(Object.fromEntries(Array.from({ length: 40 }, (_, index) => sized('a', index))));
  await write({ n5: null, n7: null, n8: 'b' });
  return write({ n9: 'c', n11: 'c'.repeat(5000) });
}

/**
 * The store must either open with all its objects and accept a write, or fail to open and be salvaged with no wrong
 * object.
 */
async function expectNothingSilent(bytes, values) {
  writeFileSync(path, bytes);
  const noted = readFileSync(`${directory}/last-write.json`);
  const opened = await Store.open(directory).catch((error) => error);
  if (!(opened instanceof Error)) {
    expect(valuesIn(opened)).toEqual(values);
    await opened.transact(keyOf('more'), (it) => it.put({ value: 1 })).finally(() => opened.close());
    writeFileSync(`${directory}/last-write.json`, noted);
    return undefined;
  }
  expect(opened.message).toContain(`the API's store ${path} `);
  expect(readFileSync(path).equals(bytes)).toBe(true);
  return opened;
}

test('with any one page zeroed, the store is intact or refused, and every object is salvaged or named', async () => {
  const values = await fill();
  const whole = readFileSync(path);
  const messages = [];
  for (let page = 0; page < whole.length / PAGE; page++) {
    const refusal = await expectNothingSilent(Buffer.from(whole).fill(0, page * PAGE, (page + 1) * PAGE), values);
    if (!refusal) continue;
    messages.push(refusal.message);
    expect(refusal.hint).toContain('lxpod recover');
    const salvaged = await readContents(path, { salvage: true });
    // Without its latest header, a store is one transaction behind.
    if (page < 2) continue;
    expect(values).toMatchObject(valuesOf(salvaged));
    expect(salvaged.objects.size).toBeGreaterThan(25);
    // The page with the ID has both the checksums and the first objects.
    if (salvaged.id) expect(salvaged.objects.size + salvaged.lost.length).toBe(Object.keys(values).length);
  }
  expect(messages).toContainEqual(expect.stringMatching(/is unreadable; things\/default\/n11 cannot be read$/));
});

test('with any bytes changed, the store is intact or refused', { timeout: 30_000 * RUNS }, async () => {
  const values = await fill();
  const whole = readFileSync(path);
  // Half of the changes go to the start of a page, where its structure is.
  const offset = fc.oneof(fc.nat(PAGE - 1), fc.nat(160));
  const change = fc.tuple(fc.nat(whole.length / PAGE - 1), offset, fc.integer({ min: 1, max: 255 }));
  const property = fc.asyncProperty(fc.noBias(change), async ([page, at, bits]) => {
    const bytes = Buffer.from(whole);
    bytes[page * PAGE + at] ^= bits;
    await expectNothingSilent(bytes, values);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 * RUNS, endOnFailure: true });
});

test('after any writes, the store is found intact', { timeout: 30_000 * RUNS }, async () => {
  const name = fc.oneof(
    fc.nat(300).map(String),
    fc.string({ unit: 'binary-ascii', maxLength: 90, size: 'max' }),
    fc.string({ unit: 'binary' }),
  );
  const value = fc.option(fc.oneof(fc.nat(2000), fc.nat(60_000)), { freq: 2 }).map((size) => size && 'x'.repeat(size));
  const names = name.filter((each) => !each.includes('/') && each !== '__proto__');
  const property = fc.asyncProperty(fc.dictionary(names, value, { maxKeys: 80, size: 'max' }), async (burst) => {
    const values = await write(burst);
    expect((await readContents(path)).problems).toEqual([]);
    expect(await write({})).toEqual(values);
  });
  await fc.assert(property, { seed: 1, numRuns: 10 + 5 * RUNS, endOnFailure: true });
});

test('a store that is missing, an older copy or another one is refused, until the latest is back', async () => {
  const refusal = () => Store.open(directory).catch((error) => error.message);
  await write({ a: 1 });
  copyFileSync(path, `${directory}/older`);
  await write({ b: 2 });
  copyFileSync(path, `${directory}/latest`);
  await write({ a: 1, b: 2, c: 3 }, `${directory}/other`);

  rmSync(path);
  expect(await refusal()).toContain(`${path} is missing`);
  copyFileSync(`${directory}/older`, path);
  expect(await refusal()).toContain('is an older copy: it ends at revision 2, and this machine has reached 3');
  copyFileSync(`${directory}/other/objects.mdb`, path);
  expect(await refusal()).toContain('is not the one that this machine has used');
  copyFileSync(`${directory}/latest`, path);
  expect(await write({})).toEqual({ a: 1, b: 2 });
});

test('the largest int64, which format 1 has rounded, is an integer again', async () => {
  const database = open({ path, encoding: 'string' });
  const records = { format: '1', revision: '7', 'objects/things/default/a': `{"object":{"value":${2 ** 63}}}` };
  for (const [key, value] of Object.entries(records)) database.putSync(key, value);
  await database.close();
  expect(await write({})).toEqual({ a: 2n ** 63n - 1n });
});

test('a CertificateSigningRequest of format 1 loses its requester and its approval, which nothing had checked', async () => {
  const resource = 'certificatesigningrequests.certificates.k8s.io';
  const spec = { signerName: 'a.example/b', username: 'system:admin', groups: ['system:masters'] };
  const pending = { spec, status: { conditions: [{ type: 'Approved', status: 'True' }] } };
  const issued = { spec, status: { ...pending.status, certificate: 'AA==' } };
  const database = open({ path, encoding: 'string' });
  database.putSync('format', '1');
  for (const [name, object] of Object.entries({ issued, pending }))
    database.putSync(`objects/${resource}//${name}`, JSON.stringify({ object }));
  await database.close();
  await write({});
  const store = await Store.open(directory);
  await store.close();
  expect(store.objects(resource)).toEqual([issued, { spec: { signerName: 'a.example/b' }, status: {} }]);
});

test('a store of format 1 is checked as far as it can be, and gets its checksums', async () => {
  const writeOld = async (text) => {
    const database = open({ path, encoding: 'string' });
    const records = { format: '1', revision: '7', 'objects/things/default/a': text };
    for (const [key, value] of Object.entries(records)) database.putSync(key, value);
    await database.close();
  };
  await writeOld('{"object":{"value":\0');
  await expect(Store.open(directory)).rejects.toThrow('is damaged: things/default/a cannot be read');
  await writeOld('{"object":{"value":"old"}}');
  const traces = { revision: 8, whyStoreMustExist: async () => undefined };
  await expect(Store.open(directory, traces)).rejects.toThrow('is an older copy');

  expect(await write({})).toEqual({ a: 'old' });
  expect(await readContents(path)).toMatchObject({ revision: 7, problems: [] });
  writeFileSync(path, readFileSync(path, 'latin1').replace('"old"', '"odd"'), 'latin1');
  await expect(Store.open(directory)).rejects.toThrow('is damaged: things/default/a cannot be read');
});
