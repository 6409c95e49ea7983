import { expect, test } from 'vitest';
import { applyDefaults, validate } from '../../../../src/cmd/library.ts';
import { cache, cacheDefinition, changed, checkObjects, errorsOf } from '../../../support/manifests.ts';

const options = { crds: [cacheDefinition] };
const SCHEMA = 'spec.versions.0.schema.openAPIV3Schema.properties.spec';
const schema = 'spec.validation.openAPIV3Schema.properties[spec]';

test.each([
  ['spec.size', 1024],
  ['spec.owner', null],
  ['spec.mode', null],
  ['spec.shards', null],
  ['spec.extra.more', [{}]],
  ['status.ready', 'thrown away'],
])('%s may be %j', (path, value) => expect(errorsOf(changed(cache, { [path]: value }), options)).toEqual([]));

test.each([
  ['spec.size', undefined, 'Required spec.size'],
  ['spec.size', true, 'TypeInvalid spec.size'],
  ['spec.size', '1TB', 'Invalid spec.size'],
  ['spec.mode', 'fifo', 'NotSupported spec.mode'],
  ['spec.replicas', 1.5, 'TypeInvalid spec.replicas'],
  ['spec.replicas', 10, 'Invalid spec.replicas'],
  ['spec.ratio', 0, 'Invalid spec.ratio'],
  ['spec.owner', 'web1', 'Invalid spec.owner'],
  ['spec.since', '2025-02-30T12:00:00Z', 'TypeInvalid spec.since'],
  ['spec.zones.1', 'east', 'Duplicate spec.zones[1]'],
  ['spec.zones.1', null, 'TypeInvalid spec.zones[1]'],
  ['spec.ports.1.protocol', 'TCP', 'Duplicate spec.ports[1]'],
  ['spec.weights.north', 3, 'TooMany spec.weights'],
  ['spec.extra.debug', 'yes', 'TypeInvalid spec.extra.debug'],
  ['spec.template.kind', undefined, 'Required spec.template.kind'],
  ['spec.store.bucket', 'too', 'Invalid spec.store'],
  ['spec.replica', 1, 'Unknown spec.replica'],
  ['metadata.lables', {}, 'Unknown metadata.lables'],
])('%s may not be %j', (path, value, error) =>
  expect(errorsOf(changed(cache, { [path]: value }), options)).toEqual([error]),
);

test('defaults are applied, in lists too', () => {
  const { spec } = applyDefaults(changed(cache, { spec: { size: 1, owner: null, ports: [{ port: 1 }] } }), options);
  expect(spec).toEqual({ size: 1, owner: null, mode: 'lru', replicas: 1, ports: [{ port: 1, protocol: 'TCP' }] });
});

test('a CRD among the checked objects applies to those before it', () => {
  expect(checkObjects(changed(cache, { 'spec.mode': 'lur' }), cacheDefinition)).toMatchObject([
    { severity: 'error', field: 'spec.mode', hint: 'Did you mean "lru"?' },
  ]);
});

test('an unknown kind is a warning in a file, and an error to the library', () => {
  expect(checkObjects(cache)).toMatchObject([{ severity: 'warning', rule: 'UnknownKind', field: 'kind' }]);
  expect(errorsOf(cache)).toEqual(['NotSupported kind']);
});

test.each([
  ['metadata.name', 'cache.example.com', 'Invalid metadata.name'],
  ['spec.versions.0.storage', false, 'Invalid spec.versions'],
  [`${SCHEMA}.properties.mode.type`, undefined, `Required ${schema}.properties[mode].type`],
  [`${SCHEMA}.properties.mode.default`, 'fifo', `NotSupported ${schema}.properties[mode].default`],
  [`${SCHEMA}.properties.owner.pattern`, '(?=a)', `Invalid ${schema}.properties[owner].pattern`],
  [
    `${SCHEMA}.properties.zones.items`,
    { type: 'string', enum: 1 },
    `Malformed spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.zones.items.enum`,
  ],
])('a CRD whose %s is %j is refused', (path, value, error) => {
  const crd = changed(cacheDefinition, { [path]: value });
  expect(errorsOf(crd)).toEqual([error]);
  expect(() => validate(cache, { crds: [crd] })).toThrow('a CRD is invalid');
});
