import { describe, expect, test } from 'vitest';
import { validate } from '../../../../src/cmd/library.ts';
import { crdResources } from '../../../../src/kube/machinery/schema/catalog.ts';
import { findCrdMistakes } from '../../../../src/kube/validation/custom/crd-mistakes.ts';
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

test('one rule may cost only a tenth of what all may', () => {
  const rule = (size) => ({ rule: `lists.range(${size}).all(a, lists.range(100).all(b, a >= 0))` });
  expect(create(rule(1000), {})).toEqual([]);
  expect(create(rule(5000), {})).toEqual([expect.stringContaining('call cost exceeds limit for rule')]);
});

test.each([
  ['self.sise > 1', "undefined field 'sise'"],
  ['has(oldSelf.ports[0].number)', "undefined field 'number'"],
  ['self.ports.all(p, p.?nme.hasValue())', "undefined field 'nme'"],
  ["self.size > '1'", "no matching overload for '_>_'"],
  ['self.zones.all(a, self.zones.exists(b, a == b))', 'exceeds budget by factor of more than 100x'],
  ["self.ports.all(self, self.name != '')"],
  ["cel.bind(self, {'a': 1}, self.a == 1) && self.?ports.optMap(self, self.size()).hasValue()"],
  ["self.max__dash__age > duration('1m') && self.__namespace__ == ''"],
])('the CRD of the rule %s has the mistake: %s', (rule, ...mistakes) => {
  expect(lines(findCrdMistakes(definitionWith({ rule })))).toEqual(
    mistakes.map((each) => expect.stringContaining(each)),
  );
});

describe.each([
  ['a schema', { maximum: 5 }],
  ['a rule', { 'x-kubernetes-validations': [{ rule: 'self <= 5' }] }],
])('a value in a list that breaks %s', (_, limit) => {
  const items = { type: 'object', properties: { name: text, size: { type: 'integer', ...limit } } };
  const keys = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] };
  const spec = {
    type: 'object',
    properties: { plain: { type: 'array', items }, keyed: { type: 'array', items, ...keys } },
  };
  const resource = { ...crdResources(definitionWith())[0], schema: { type: 'object', properties: { spec } } };
  const [bad, good] = [
    { name: 'bad', size: 9 },
    { name: 'good', size: 1 },
  ];
  const fieldsAfter = (change) =>
    validateUpdate(pool({ plain: [bad], keyed: [bad], ...change }), {
      old: pool({ plain: [bad], keyed: [bad] }),
      resource,
    }).map(({ field }) => field);

  test('may stay wherever its key moves', () => expect(fieldsAfter({ keyed: [good, bad] })).toEqual([]));
  test('may not pass to another key', () =>
    expect(fieldsAfter({ keyed: [{ ...bad, name: 'other' }] })).toEqual(['spec.keyed[0].size']));
  test('may stay in a list without keys only while that is unchanged', () =>
    expect(fieldsAfter({ plain: [bad, good] })).toEqual(['spec.plain[0].size']));
});
