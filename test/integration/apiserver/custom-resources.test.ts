import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { namespace, namesOf, startApi } from '../../support/api.ts';
import { command } from '../../support/command.ts';

const CRDS = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  namespaced: false,
};
const KILNS = { apiVersion: 'example.com/v1', kind: 'Kiln', plural: 'kilns', namespaced: true };
const PATH = '/apis/example.com/v1/namespaces/default/kilns';
const MERGE = 'application/merge-patch+json';

const object = (properties) => ({ type: 'object', properties });
const version = (name, spec, more) => ({
  name,
  served: true,
  storage: name === 'v1',
  schema: {
    openAPIV3Schema: object({
      spec: object({ fuel: { type: 'string', default: 'wood' }, burners: { type: 'integer' }, ...spec }),
      status: object({ lit: { type: 'integer' } }),
    }),
  },
  subresources: { status: {}, scale: { specReplicasPath: '.spec.burners', statusReplicasPath: '.status.lit' } },
  additionalPrinterColumns: [
    { name: 'Fuel', type: 'string', jsonPath: '.spec.fuel' },
    { name: 'Lit', type: 'integer', jsonPath: '.status.lit' },
  ],
  selectableFields: [{ jsonPath: '.spec.fuel' }],
  ...more,
});
const crd = (versions = [version('v1')], names = { kind: 'Kiln', plural: 'kilns' }, group = 'example.com') => ({
  apiVersion: CRDS.apiVersion,
  kind: CRDS.kind,
  metadata: { name: `${names.plural}.${group}` },
  spec: { group, scope: 'Namespaced', names, versions },
});
const kiln = (name, spec = {}, metadata = {}) => ({
  apiVersion: KILNS.apiVersion,
  kind: 'Kiln',
  metadata: { name, ...metadata },
  spec,
});

let api, crds, kilns;
beforeEach(async () => {
  api = await startApi();
  [crds, kilns] = [api.client.resource(CRDS), api.client.resource(KILNS, 'default')];
});
afterEach(async () => {
  await api.close();
  expect(api.loggedErrors).toEqual([]);
});

const patch = (path, body) => api.send('PATCH', path, { body, type: MERGE });
const redefine = (...versions) => crds.patch('kilns.example.com', { spec: { versions } }, { type: 'merge' });
const untilGone = (path) =>
  vi.waitFor(async () => expect((await api.send('GET', path)).code).toBe(404), { timeout: 20_000 });

test('a kind is served as soon as its CRD is stored, and after a restart', async () => {
  await crds.create(crd(), { dryRun: true });
  expect((await api.send('GET', PATH)).code).toBe(404);
  const { status } = await crds.create(crd());
  expect(status).toMatchObject({ storedVersions: ['v1'], acceptedNames: { singular: 'kiln' } });
  expect(status.conditions).toContainEqual(expect.objectContaining({ type: 'Established', status: 'True' }));
  await kilns.create(kiln('a'));
  await api.restart();
  expect(namesOf(await kilns.list())).toEqual(['a']);
  const { resources } = (await api.send('GET', '/apis/example.com/v1')).body;
  expect(resources.map(({ name }) => name)).toEqual(['kilns', 'kilns/status', 'kilns/scale']);
  const { components } = (await api.send('GET', '/openapi/v3/apis/example.com/v1')).body;
  expect(components.schemas['com.example.v1.Kiln'].properties.spec.properties.fuel.default).toBe('wood');
  expect(api.warnings).toEqual([]);
});

test('objects get defaults, lose unknown fields, and are validated', async () => {
  await crds.create(crd());
  expect((await kilns.create(kiln('a', { colour: 'red' }))).spec).toEqual({ fuel: 'wood' });
  expect(api.warnings).toEqual(['unknown field "spec.colour"']);
  await expect(kilns.create(kiln('b', { fuel: 3 }))).rejects.toThrow(/spec\.fuel/);
  await expect(kilns.create(kiln('b', { burners: -1 }))).rejects.toThrow(/spec\.burners/);
});

test('status, scale, columns and selectable fields follow the CRD', async () => {
  await crds.create(crd());
  await kilns.create({ ...kiln('a'), status: { lit: 9 } });
  await kilns.create(kiln('b', { fuel: 'gas' }));
  expect((await kilns.get('a')).status).toBeUndefined();
  await patch(`${PATH}/a/status`, { spec: { fuel: 'coal' }, status: { lit: 1 } });
  const scale = await patch(`${PATH}/a/scale`, { spec: { replicas: 4 } });
  expect(scale.body).toMatchObject({ kind: 'Scale', spec: { replicas: 4 }, status: { replicas: 1 } });
  expect(await kilns.get('a')).toMatchObject({ metadata: { generation: 2 }, spec: { burners: 4, fuel: 'wood' } });
  const table = await api.send('GET', PATH, { accept: 'application/json;as=Table;g=meta.k8s.io;v=v1' });
  expect(table.body.rows.map(({ cells }) => cells)).toEqual([
    ['a', 'wood', 1],
    ['b', 'gas', null],
  ]);
  expect(namesOf(await kilns.list({ fieldSelector: 'spec.fuel=gas' }))).toEqual(['b']);
});

test('every version shows the same objects, and the most stable is preferred', async () => {
  await crds.create(crd(['v1beta1', 'odd', 'v1', 'v2alpha1', 'v10'].map((name) => version(name))));
  const { versions } = (await api.send('GET', '/apis/example.com')).body;
  expect(versions.map((each) => each.version)).toEqual(['v10', 'v1', 'v1beta1', 'v2alpha1', 'odd']);
  await kilns.create(kiln('a'));
  const { body } = await patch(`${PATH.replace('v1', 'v10')}/a`, { metadata: { labels: { x: 'y' } } });
  expect(body).toMatchObject({ apiVersion: 'example.com/v10', metadata: { generation: 1 } });
  expect(await kilns.get('a')).toMatchObject({ apiVersion: 'example.com/v1', metadata: { labels: { x: 'y' } } });
});

test('a changed schema gives old objects its defaults, and validates only what changes in them', async () => {
  await crds.create(crd());
  await kilns.create(kiln('a', { burners: 8 }));
  await redefine(version('v1', { burners: { type: 'integer', maximum: 4 }, door: { type: 'string', default: 'top' } }));
  expect((await kilns.get('a')).spec.door).toBe('top');
  expect((await patch(`${PATH}/a`, { spec: { fuel: 'gas' } })).code).toBe(200);
  expect((await patch(`${PATH}/a`, { spec: { burners: 7 } })).code).toBe(422);
});

test('a deleted CRD waits for its objects, takes no new ones, and ends their watches', async () => {
  await crds.create(crd());
  await kilns.create(kiln('a'));
  await kilns.create(kiln('held', {}, { finalizers: ['example.com/cool'] }));
  const watch = await api.client.stream({ path: PATH, query: { watch: 'true' } });
  await crds.delete('kilns.example.com');
  await untilGone(`${PATH}/a`);
  await expect(kilns.create(kiln('late'))).rejects.toThrow('terminating');
  await api.restart();
  watch.on('error', () => {}).destroy();
  const resumed = await api.client.stream({ path: PATH, query: { watch: 'true' } });
  await patch(`${PATH}/held`, { metadata: { finalizers: null } });
  expect((await resumed.toArray()).join('')).toContain('"DELETED"');
  await untilGone('/apis/example.com');
  await crds.create(crd());
  expect(namesOf(await kilns.list())).toEqual([]);
});

test('no object outlives its CRD, even one that is created as it goes or in a version that is not served', async () => {
  await crds.create(crd());
  const creations = Array.from({ length: 20 }, (_, index) => kilns.create(kiln(`k${index}`)));
  await Promise.allSettled([...creations, crds.delete('kilns.example.com')]);
  await untilGone('/apis/example.com');
  await crds.create(crd());
  expect(namesOf(await kilns.list())).toEqual([]);
  await api.namespaces.create(namespace('yard'));
  await api.client.resource(KILNS, 'yard').create(kiln('a'));
  await redefine(version('v1', {}, { served: false }));
  await api.namespaces.delete('yard');
  await untilGone('/api/v1/namespaces/yard');
});

const conditionsOf = ({ status }) => Object.fromEntries(status.conditions.map(({ type, reason }) => [type, reason]));

test('a CRD whose name is in use is stored, and is served once the name is free', async () => {
  const plurals = ['kilns', 'ovens'];
  const created = await Promise.all(plurals.map((plural) => crds.create(crd(undefined, { kind: 'Kiln', plural }))));
  const [first, second] = created.toSorted((a, b) => a.metadata.resourceVersion - b.metadata.resourceVersion);
  const path = `/apis/example.com/v1/${second.spec.names.plural}`;
  expect(conditionsOf(first)).toEqual({ NamesAccepted: 'NoConflicts', Established: 'InitialNamesAccepted' });
  expect(conditionsOf(second)).toEqual({ NamesAccepted: 'ListKindConflict', Established: 'NotAccepted' });
  expect(second.status.acceptedNames).toEqual({ kind: '', plural: second.spec.names.plural });
  expect(api.warnings).toEqual([expect.stringContaining('not accepted')]);
  await api.restart();
  expect((await api.send('GET', path)).code).toBe(404);
  await crds.delete(first.metadata.name);
  await vi.waitFor(async () => expect((await api.send('GET', path)).code).toBe(200), { timeout: 20_000 });
});

test('an established CRD that asks for a name in use keeps the names that it has', async () => {
  await crds.create(crd(undefined, { kind: 'Oven', plural: 'ovens', shortNames: ['hot'] }));
  await crds.create(crd(undefined, { kind: 'Kiln', plural: 'kilns', shortNames: ['ki'] }));
  const { body } = await patch(crds.path('kilns.example.com'), { spec: { names: { shortNames: ['hot'] } } });
  expect(conditionsOf(body)).toEqual({ NamesAccepted: 'ShortNamesConflict', Established: 'InitialNamesAccepted' });
  const { resources } = (await api.send('GET', '/apis/example.com/v1')).body;
  expect(resources.find(({ name }) => name === 'kilns').shortNames).toEqual(['ki']);
});

test('a version leaves a CRD only after it has left storedVersions', async () => {
  await crds.create(crd());
  const v2 = version('v2', {}, { storage: true });
  expect((await redefine(version('v1', {}, { storage: false }), v2)).status.storedVersions).toEqual(['v1', 'v2']);
  await expect(redefine(v2)).rejects.toThrow(
    'status.storedVersions[0]: Invalid value: "v1": missing from spec.versions',
  );
  const store = (storedVersions) => patch(`${crds.path('kilns.example.com')}/status`, { status: { storedVersions } });
  expect((await store(['v1'])).body.message).toContain('must have the storage version v2');
  expect((await store(['v2'])).code).toBe(200);
  expect((await redefine(v2)).spec.versions).toHaveLength(1);
});

test('a rule that names no field is refused, unless it comes from a backup or is stored already', async () => {
  const door = { ...object({ top: { type: 'boolean' } }), 'x-kubernetes-validations': [{ rule: 'has(self.side)' }] };
  await expect(crds.create(crd([version('v1', { door })]))).rejects.toThrow("undefined field 'side'");
  await crds.create(crd([version('v1', { door })]), { fieldValidation: 'Ignore' });
  expect((await patch(crds.path('kilns.example.com'), { metadata: { labels: { a: 'b' } } })).code).toBe(200);
});

test.each([
  [{ selectableFields: [{ jsonPath: '.spec.fule' }] }, 'does not refer to a valid field'],
  [{ selectableFields: [{ jsonPath: '.spec' }] }, 'must point to a field of type string'],
  [{ selectableFields: [{ jsonPath: '.metadata.name' }] }, 'must not point to fields in metadata'],
  [{ deprecationWarning: 'old' }, 'can only be set for deprecated versions'],
])('a version with %j is refused', async (setting, cause) => {
  await expect(crds.create(crd([version('v1', {}, setting)]))).rejects.toThrow(cause);
});

test('a CRD that could not be served is refused, and one for a built-in kind changes nothing', async () => {
  await crds.create(crd());
  const additionalPrinterColumns = [{ name: 'X', type: 'string', jsonPath: '.spec[' }];
  await expect(redefine(version('v1', {}, { additionalPrinterColumns }))).rejects.toThrow(/jsonPath/);
  await crds.create(crd(undefined, { kind: 'Policy', plural: 'policies' }, 'kyverno.io'));
  expect(api.warnings).toEqual([expect.stringContaining('built in')]);
  await crds.delete('policies.kyverno.io');
  await untilGone(crds.path('policies.kyverno.io'));
  expect((await api.send('GET', '/apis/kyverno.io/v1/policies')).code).toBe(200);
});

test('lxpod apply takes a CRD and its objects in one call, or neither', async () => {
  const refused = await command(api, 'apply -f -', { input: [kiln('a', { burners: 'two' }), crd()] });
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('spec.burners') });
  expect(namesOf(await crds.list())).toEqual([]);
  expect(await command(api, 'apply -f -', { input: [kiln('a'), crd()] })).toMatchObject({
    status: 0,
    stdout: 'customresourcedefinition.apiextensions.k8s.io/kilns.example.com created\nkiln.example.com/a created\n',
  });
  const input = [kiln('a', { door: 'side' }), crd([version('v1', { door: { type: 'string' } })])];
  expect(await command(api, 'apply -f -', { input })).toMatchObject({ status: 0, stderr: '' });
  expect((await kilns.get('a')).spec.door).toBe('side');
});
