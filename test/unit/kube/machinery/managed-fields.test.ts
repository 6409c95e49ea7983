import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decode } from '../../../../src/kube/machinery/decode/decode.ts';
import { withManagedFields } from '../../../../src/kube/machinery/managed-fields/entries.ts';
import { applyIntent } from '../../../../src/kube/machinery/managed-fields/field-manager.ts';
import {
  childElements,
  difference,
  formatPaths,
  intersection,
  parseFieldSet,
  union,
} from '../../../../src/kube/machinery/managed-fields/field-set.ts';
import { findBuiltInResource } from '../../../../src/kube/machinery/schema/catalog.ts';

const OPTIONS = { seed: 1, numRuns: 200 };

const { tree } = fc.letrec((tie) => ({
  tree: fc.dictionary(
    fc.constantFrom('.', 'f:a', 'f:b', 'v:1'),
    fc.oneof({ maxDepth: 3 }, fc.constant({}), tie('tree')),
  ),
}));
const sets = tree.map(parseFieldSet).filter((set) => childElements(set).length > 0);

test('sets of fields combine as sets of their paths do', () => {
  const property = fc.property(sets, sets, (a, b) => {
    const [inA, inB] = [formatPaths(a), formatPaths(b)];
    expect(new Set(formatPaths(union(a, b)))).toEqual(new Set([...inA, ...inB]));
    expect(formatPaths(intersection(a, b))).toEqual(inA.filter((path) => inB.includes(path)));
    expect(formatPaths(difference(a, b))).toEqual(inA.filter((path) => !inB.includes(path)));
  });
  fc.assert(property, OPTIONS);
});

test('a list key is canonical, however a client orders its fields', () => {
  expect(parseFieldSet({ 'k:{ "b": 1, "a": "\\u003c" }': {} })).toEqual({ 'k:{"a":"<","b":1}': {} });
  for (const bad of [{ a: {} }, { 'k:{': {} }, { 'f:a': 1 }]) expect(() => parseFieldSet(bad)).toThrow(SyntaxError);
});

test("after any applies, a set holds just what its managers last applied, in the last one's order", () => {
  const resource = findBuiltInResource('v1', 'ConfigMap');
  const applies = fc.array(
    fc.tuple(fc.constantFrom('one', 'two', 'three'), fc.shuffledSubarray(['a', 'b', 'c', 'd', 'e'])),
  );
  const property = fc.property(applies, (steps) => {
    const wanted = new Map();
    let stored;
    for (const [manager, finalizers] of steps) {
      const intent = { metadata: { name: 'a', finalizers } };
      const { object, entries, conflicts } = applyIntent({ resource, manager }, intent, stored);
      stored = withManagedFields(decode(object, resource).object, entries);
      wanted.set(manager, finalizers);
      const list = object.metadata.finalizers ?? [];
      expect(conflicts).toEqual([]);
      expect(list.toSorted()).toEqual([...new Set([...wanted.values()].flat())].sort());
      expect(list.filter((item) => finalizers.includes(item))).toEqual(finalizers);
    }
  });
  fc.assert(property, OPTIONS);
});
