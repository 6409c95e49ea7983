import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { applyJsonPatch, applyMergePatch } from '../../../src/kube/machinery/patch/json-patch.ts';
import { applyStrategicMergePatch } from '../../../src/kube/machinery/patch/strategic-merge.ts';
import { createThreeWayPatch } from '../../../src/kube/machinery/patch/three-way.ts';
import { findBuiltInResource } from '../../../src/kube/machinery/schema/catalog.ts';

const { schema } = findBuiltInResource('v1', 'Pod');
const strategic = (target, patch) => applyStrategicMergePatch(target, patch, schema);
const reapply = (live, last, wanted) => strategic(live, createThreeWayPatch(last, wanted, schema));
fc.configureGlobal({ seed: 1, numRuns: 500 });
const plain = (value) => JSON.parse(JSON.stringify(value));

describe('a strategic merge patch', () => {
  const containers = (...list) => ({ spec: { containers: list } });
  test.for([
    [
      'merges a list by its key',
      containers({ name: 'a', image: '1', tty: true }, { name: 'b' }),
      containers({ name: 'a', image: '2' }),
      containers({ name: 'a', image: '2', tty: true }, { name: 'b' }),
    ],
    [
      'replaces a list that has no key',
      containers({ name: 'a', args: ['x', 'y'] }),
      containers({ name: 'a', args: ['z'] }),
      containers({ name: 'a', args: ['z'] }),
    ],
    [
      'deletes an item',
      containers({ name: 'a' }, { name: 'b' }),
      containers({ name: 'a', $patch: 'delete' }),
      containers({ name: 'b' }),
    ],
    [
      'replaces a list',
      containers({ name: 'a' }),
      containers({ name: 'b' }, { $patch: 'replace' }),
      containers({ name: 'b' }),
    ],
    [
      'replaces a map',
      { spec: { nodeSelector: { a: '1' } } },
      { spec: { nodeSelector: { b: '2', $patch: 'replace' } } },
      { spec: { nodeSelector: { b: '2' } } },
    ],
    [
      'merges and thins a list of values',
      { metadata: { finalizers: ['a', 'b'] } },
      { metadata: { finalizers: ['c'], '$deleteFromPrimitiveList/finalizers': ['a'] } },
      { metadata: { finalizers: ['c', 'b'] } },
    ],
    [
      'keeps only the keys that it retains',
      { spec: { volumes: [{ name: 'v', emptyDir: {} }] } },
      { spec: { volumes: [{ name: 'v', secret: {}, $retainKeys: ['name', 'secret'] }] } },
      { spec: { volumes: [{ name: 'v', secret: {} }] } },
    ],
  ])('%s', ([, target, patch, result]) => expect(strategic(target, patch)).toEqual(result));

  test.for([
    [containers({ image: 'x' }), 'does not contain declared merge key: name'],
    [{ spec: { $patch: 'mend' } }, 'unknown patch type: "mend"'],
    [{ spec: { $retainKeys: ['a'], b: 1 } }, 'the patch sets b, which its $retainKeys leaves out'],
  ])('refuses %j', ([patch, message]) => expect(() => strategic({}, patch)).toThrow(message));
});

describe('the patch of an apply', () => {
  const name = fc.constantFrom('a', 'b', 'c', 'd');
  const some = (shape, ...requiredKeys) => fc.record(shape, { requiredKeys });
  const byName = (item) => fc.uniqueArray(item, { selector: (each) => each.name, minLength: 1 });
  const port = fc.record({ containerPort: fc.constantFrom(53, 80), protocol: fc.constantFrom('TCP', 'UDP') });
  const container = some(
    {
      name,
      image: name,
      args: fc.array(name),
      env: fc.array(some({ name, value: name }, 'name')),
      ports: fc.array(port),
    },
    'name',
  );
  const volume = fc.oneof(
    fc.record({ name, emptyDir: some({ medium: name }) }),
    fc.record({ name, secret: some({ secretName: name }) }),
  );
  const manifest = fc
    .record({
      metadata: some({ labels: fc.dictionary(name, name), finalizers: fc.uniqueArray(name) }, 'labels', 'finalizers'),
      spec: some({ containers: byName(container), volumes: byName(volume), hostname: name }, 'containers'),
    })
    .map(plain);

  test('turns any manifest into any other, and changes nothing the second time', () => {
    fc.assert(
      fc.property(manifest, manifest, (last, wanted) => {
        const before = structuredClone([last, wanted]);
        expect(reapply(last, last, wanted)).toEqual(wanted);
        expect(reapply(wanted, wanted, wanted)).toEqual(wanted);
        expect(applyMergePatch(last, createThreeWayPatch(last, wanted))).toEqual(wanted);
        expect([last, wanted]).toEqual(before);
      }),
    );
  });

  test('leaves alone what others have added', () => {
    const theirs = {
      metadata: { labels: { theirs: '1' }, finalizers: ['theirs'] },
      spec: { nodeName: 'host', containers: [{ name: 'theirs' }] },
    };
    fc.assert(
      fc.property(manifest, manifest, (last, wanted) => {
        const { metadata, spec } = reapply(strategic(last, theirs), last, wanted);
        expect(metadata.labels).toEqual({ ...wanted.metadata.labels, theirs: '1' });
        expect(new Set(metadata.finalizers)).toEqual(new Set([...wanted.metadata.finalizers, 'theirs']));
        expect(spec.nodeName).toBe('host');
        expect(spec.containers).toContainEqual({ name: 'theirs' });
        expect(spec.containers.filter((each) => each.name !== 'theirs')).toEqual(wanted.spec.containers);
      }),
    );
  });

  test("drops a volume's default source when the manifest names another", () => {
    const volumes = (source) => ({ spec: { volumes: [{ name: 'v', ...source }] } });
    expect(reapply(volumes({ emptyDir: {} }), volumes({}), volumes({ secret: {} }))).toEqual(volumes({ secret: {} }));
  });
});

test('a merge patch is idempotent, and never reaches a prototype', () => {
  const value = fc
    .anything({ key: fc.constantFrom('a', 'b', '__proto__', 'constructor'), values: [fc.constantFrom(null, 1, 'x')] })
    .map(plain);
  fc.assert(
    fc.property(value, value, (target, patch) => {
      const once = applyMergePatch(target, patch);
      expect(JSON.stringify(applyMergePatch(once, patch))).toBe(JSON.stringify(once));
      expect({}.a).toBeUndefined();
    }),
  );
});

test('a JSON patch may take the liberties that kube-apiserver allows, and no others', () => {
  const target = { map: {}, list: [1, 2, 3] };
  const patched = (operation, options) => applyJsonPatch(target, [operation], options);
  for (const [operation, change] of [
    [{ op: 'replace', path: '/map/0', value: 1 }, { map: { 0: 1 } }],
    [{ op: 'replace', path: '/map' }, { map: null }],
    [{ op: 'test', path: '/map/a', value: null }, {}],
    [{ op: 'add', path: '/list/-1', value: 4 }, { list: [1, 2, 3, 4] }],
    [{ op: 'remove', path: '/list/-1' }, { list: [1, 2] }],
    [{ op: 'move', from: '/list/-3', path: '/list/-1' }, { list: [2, 3, 1] }],
  ])
    expect(patched(operation)).toEqual({ ...target, ...change });
  for (const operation of [
    { op: 'replace', path: '/map/a/b', value: 1 },
    { op: 'replace', path: '/list/3', value: 1 },
    { op: 'remove', path: '/list/-4' },
    { op: 'remove', path: '/map/a' },
    { op: 'test', path: '/map/a', value: 1 },
    { op: 'test', path: '/map', value: null },
    { op: 'copy', path: '/map' },
    { op: 'add', value: 1 },
  ])
    expect(() => patched(operation), JSON.stringify(operation)).toThrow('operation 0 of the JSON patch failed');
  expect(() => patched({ op: 'replace', path: '/map/a', value: 1 }, { isStrict: true })).toThrow('failed');
});

test('a JSON patch applies whole or not at all, and its failure shows no data', () => {
  const target = Object.freeze({ list: [1], secret: 'hidden' });
  const append = { op: 'add', path: '/list/-', value: 2 };
  expect(applyJsonPatch(target, [append]).list).toEqual([1, 2]);
  const failing = () => applyJsonPatch(target, [append, { op: 'test', path: '/list/0', value: 9 }]);
  expect(failing).toThrow(/^operation 1 of the JSON patch failed: Test operation failed$/);
  expect(() => applyJsonPatch(target, [{ op: '_get', path: '/secret' }])).toThrow('op must be one of');
  expect(target.list).toEqual([1]);
});
