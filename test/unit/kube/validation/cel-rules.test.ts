import { expect, test } from 'vitest';
import { validate } from '../../../../src/cmd/library.ts';
import { crdResources } from '../../../../src/kube/machinery/schema/catalog.ts';
import { validateUpdate } from '../../../../src/kube/validation/validate.ts';

const text = { type: 'string' };
const PROPERTIES = {
  size: { type: 'integer' },
  ratio: { type: 'number' },
  'max-age': { type: 'string', format: 'duration' },
  since: { type: 'string', format: 'date-time' },
  namespace: text,
  note: { type: 'string', nullable: true },
  zones: { type: 'array', items: text, 'x-kubernetes-list-type': 'set' },
  ports: {
    type: 'array',
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['name'],
    items: {
      type: 'object',
      required: ['name'],
      properties: { name: text, port: { type: 'integer', 'x-kubernetes-validations': [{ rule: 'self == oldSelf' }] } },
    },
  },
};

function definitionWith(...rules) {
  const spec = { type: 'object', properties: PROPERTIES, 'x-kubernetes-validations': rules };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'pools.example.com' },
    spec: {
      group: 'example.com',
      scope: 'Cluster',
      names: { plural: 'pools', kind: 'Pool' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
}

const pool = (spec) => ({
  apiVersion: 'example.com/v1',
  kind: 'Pool',
  metadata: { name: 'a', resourceVersion: '1' },
  spec,
});
const lines = (errors) => errors.map(({ field, message }) => `${field}: ${message}`);
const create = (rule, spec) =>
  lines(validate({ ...pool(spec), metadata: { name: 'a' } }, { crds: [definitionWith(rule)] }));
const update = (rule, old, spec) =>
  lines(validateUpdate(pool(spec), { old: pool(old), resource: crdResources(definitionWith(rule))[0] }));

test.each([
  ['self.ratio / 4.0 == 0.5', { ratio: 2 }],
  ["self.max__dash__age > duration('1m')", { 'max-age': '1h' }],
  ['self.since.getFullYear() == 2024', { since: '2024-05-01T00:00:00Z' }],
  ["self.__namespace__ == 'a' && self.namespace == 'a'", { namespace: 'a' }],
  ['!has(self.note)', { note: null }],
  ["self.zones == ['b', 'a']", { zones: ['a', 'b'] }],
  ['self.size > oldSelf.size', { size: 1 }],
])('%s holds for a new %j', (rule, spec) => {
  expect(create({ rule }, spec)).toEqual([]);
});

test.each([
  [{}, 'spec: Invalid value: failed rule: self.size > 5'],
  [{ message: 'too small' }, 'spec: Invalid value: too small'],
  [{ messageExpression: "'%d is too small'.format([self.size])" }, 'spec: Invalid value: 1 is too small'],
  [{ message: 'too small', messageExpression: 'self.note' }, 'spec: Invalid value: too small'],
  [{ message: 'no', reason: 'FieldValueForbidden', fieldPath: '.size' }, 'spec.size: Forbidden: no'],
  [{ rule: 'self.ratio > 1.0' }, 'spec: Invalid value: no such key: ratio evaluating rule: self.ratio > 1.0'],
  [{ rule: 'oldSelf.hasValue()', optionalOldSelf: true, message: 'new' }, 'spec: Invalid value: new'],
])('a rule with %j says %s', (rule, line) => {
  expect(create({ rule: 'self.size > 5', ...rule }, { size: 1 })).toEqual([line]);
});

test('rules are not run on a value of the wrong type', () => {
  expect(create({ rule: 'self.size > 5' }, { size: 'big' })).toEqual([expect.stringContaining('must be of type')]);
});

test('an update is compared with the stored object, and a keyed list item by item', () => {
  const ports = [
    { name: 'a', port: 1 },
    { name: 'b', port: 2 },
  ];
  const rule = { rule: 'self.size >= oldSelf.size', message: 'may not shrink' };
  expect(update(rule, { size: 2, ports }, { size: 3, ports: ports.toReversed() })).toEqual([]);
  expect(update(rule, { size: 2, ports }, { size: 1, ports: [{ name: 'b', port: 1 }] })).toEqual([
    'spec: Invalid value: may not shrink',
    'spec.ports[0].port: Invalid value: 1: failed rule: self == oldSelf',
  ]);
});

test('a value that broke a rule before may stay as it is', () => {
  expect(update({ rule: 'self.size > 5' }, { size: 1 }, { size: 1 })).toEqual([]);
  expect(update({ rule: 'self.size > 5' }, { size: 1 }, { size: 2 })).toHaveLength(1);
});

test('a runaway rule is stopped', () => {
  const rule = 'lists.range(100000).all(a, lists.range(100000).all(b, true))';
  expect(create({ rule }, {})).toEqual([expect.stringContaining('cost limit exceeded')]);
});

test("a CRD whose rule doesn't compile is refused", () => {
  expect(lines(validate(definitionWith({ rule: 'this.size > 5' })))).toEqual([
    expect.stringMatching(/validations\[0\]\.rule: .*compilation failed: 1:1: undeclared reference to this/),
  ]);
});
