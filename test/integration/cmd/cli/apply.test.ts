import { mkdirSync, writeFileSync } from 'node:fs';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { SECRETS } from '../../../../src/kube/types/core.ts';
import { configMap, namesOf, namespace, pod, startApi } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';

let api;
beforeEach(async () => (api = await startApi()));
afterEach(() => api.close());

const apply = (input, flags = '') => command(api, `apply -f - ${flags}`.trim(), { input });

test('removes what the manifest dropped, and keeps what others set', async () => {
  expect((await apply(configMap('a', { kept: '1', dropped: '2' }))).stdout).toBe('configmap/a created\n');
  await api.configMaps.patch('a', { data: { theirs: '3', kept: 'meddled' } });
  expect((await apply(configMap('a', { kept: '1' }))).stdout).toBe('configmap/a configured\n');
  expect((await apply(configMap('a', { kept: '1' }))).stdout).toBe('configmap/a unchanged\n');
  expect((await api.configMaps.get('a')).data).toEqual({ kept: '1', theirs: '3' });
});

test("removes a key that a Secret's stringData dropped", async () => {
  const secret = (stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, stringData });
  await apply(secret({ old: 'a', kept: 'b' }));
  await apply(secret({ kept: 'c' }));
  expect((await api.client.resource(SECRETS, 'default').get('s')).data).toEqual({ kept: btoa('c') });
});

test('takes an object that is too large to be recorded in full', async () => {
  await apply(configMap('a', { first: 'x'.repeat(400_000), second: 'y'.repeat(400_000) }));
  await apply(configMap('a', { first: 'z'.repeat(400_000) }));
  expect((await api.configMaps.get('a')).data).toEqual({ first: 'z'.repeat(400_000) });
});

test.for([
  [
    'a misspelt field',
    pod('web', { restartPolcy: 'Never' }),
    /<stdin>:\d+:\d+: error: spec.restartPolcy: .*hint: .*restartPolicy/s,
  ],
  [
    'a refused field',
    pod('web', { volumes: [{ name: 'v', gitRepo: { repository: 'a' } }] }),
    'spec.volumes[0].gitRepo: not supported',
  ],
  [
    'an unknown kind',
    { ...configMap('b'), apiVersion: 'a.example/v1', kind: 'Widget' },
    'no matches for kind "Widget" in version "a.example/v1"',
  ],
  ['a generated name', configMap(undefined, {}, { generateName: 'b-' }), 'generateName names no object'],
  ['a missing namespace', configMap('b', {}, { namespace: 'nowhere' }), 'namespaces "nowhere" not found'],
  [
    'a change that a Pod cannot take',
    pod('old', { restartPolicy: 'Never' }),
    /pod updates may not change.*Add --force/s,
  ],
])('changes nothing if one object has %s', async ([, wrong, message]) => {
  await api.pods.create(pod('old'));
  const { status, stdout, stderr } = await apply([configMap('sound'), wrong]);
  expect(stderr).toMatch(message);
  expect([status, stdout, stderr.trim().split('\n').at(-1)]).toEqual([
    1,
    '',
    'lxpod: 1 error in the manifests; nothing was changed',
  ]);
  expect(namesOf(await api.configMaps.list())).toEqual([]);
});

test('reports the error in a CRD, and not that the kind of its objects is unknown', async () => {
  const version = { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'widget.a.example' },
    spec: { group: 'a.example', scope: 'Cluster', names: { kind: 'Widget', plural: 'widgets' }, versions: [version] },
  };
  const { status, stderr } = await apply([
    crd,
    { apiVersion: 'a.example/v1', kind: 'Widget', metadata: { name: 'w' } },
  ]);
  expect(status).toBe(1);
  expect(stderr).toContain('metadata.name: Invalid value: "widget.a.example"');
  expect(stderr).not.toContain('no matches for kind');
});

test('with --force makes a Pod anew, but never deletes one for a manifest that would be refused', async () => {
  const { uid } = (await api.pods.create(pod('web'))).metadata;
  const debug = { ephemeralContainers: [{ name: 'debug', image: 'busybox' }] };
  expect((await apply(pod('web', debug), '--force')).status).toBe(1);
  expect((await apply(pod('web', { restartPolicy: 'Never' }), '--force --dry-run=server')).stdout).toBe(
    'pod/web configured (server dry run)\n',
  );
  expect((await api.pods.get('web')).metadata.uid).toBe(uid);
  expect((await apply(pod('web', { restartPolicy: 'Never' }), '--force')).stdout).toBe('pod/web configured\n');
  expect((await api.pods.get('web')).spec.restartPolicy).toBe('Never');
});

test('makes a Namespace before what is in it, and holds objects to -n', async () => {
  const objects = [configMap('a'), namespace('shop')];
  expect((await apply(objects, '-n shop --dry-run')).stdout).toBe(
    'namespace/shop created (dry run)\nconfigmap/a created (dry run)\n',
  );
  expect((await apply(objects, '-n=shop -o name')).stdout).toBe('namespace/shop\nconfigmap/a\n');
  expect(namesOf(await api.client.resource(api.configMaps.type, 'shop').list())).toEqual(['a']);
  expect((await apply(configMap('b', {}, { namespace: 'default' }), '-n shop')).stderr).toContain(
    '"default" does not match the namespace "shop"',
  );
});

test('reads directories, selects by label, and uses the later of two manifests for one object', async () => {
  mkdirSync(`${api.root}/in/below`, { recursive: true });
  const files = {
    'a.json': configMap('a', { n: '1' }),
    'b.yaml': configMap('a', { n: '2' }),
    'below/c.yml': configMap('c', {}, { labels: { x: 'y' } }),
  };
  for (const [name, object] of Object.entries(files)) writeFileSync(`${api.root}/in/${name}`, JSON.stringify(object));
  expect(await command(api, 'apply -f in')).toEqual({
    status: 0,
    stdout: 'configmap/a created\n',
    stderr: 'Warning: configmap/a is in in/a.json:1 and in in/b.yaml:1; the later one is applied\n',
  });
  expect((await api.configMaps.get('a')).data).toEqual({ n: '2' });
  expect((await command(api, 'apply -Rf in -l x=y')).stdout).toBe('configmap/c created\n');
  expect((await apply('# nothing\n')).stderr).toBe('lxpod: there are no objects in the standard input\n');
});

test('warns of an unknown field if told to, and of a kind without effect every time', async () => {
  expect((await apply({ ...configMap('a'), colour: 'red' }, '--validate=warn')).stderr).toBe(
    'Warning: unknown field "colour"\n',
  );
  const driver = { apiVersion: 'storage.k8s.io/v1', kind: 'CSIDriver', metadata: { name: 'd' }, spec: {} };
  const stderr = expect.stringMatching(/^Warning: CSIDriver objects are stored, but have no effect here: .+\n$/);
  expect(await apply(driver)).toEqual({ status: 0, stdout: 'csidriver.storage.k8s.io/d created\n', stderr });
  expect(await apply(driver)).toEqual({ status: 0, stdout: 'csidriver.storage.k8s.io/d unchanged\n', stderr });
});

test('accepts the output of `get -o yaml`', async () => {
  await apply(pod('web'));
  const { stdout } = await command(api, 'get pods -o yaml');
  expect((await apply(stdout.replace('busybox:1.36\n', 'busybox:2\n'))).stdout).toBe('pod/web configured\n');
  await api.pods.delete('web');
  expect((await apply(stdout)).stdout).toBe('pod/web created\n');
});

test.for([
  ['creation', false],
  ['update', true],
])("explains the API's rejection of a %s with a line and a hint", async ([, exists]) => {
  const withKeys = (...names) => pod('web', { containers: names.map((name) => ({ name, image: 'busybox' })) });
  const template = (spec) => ({ apiVersion: 'v1', kind: 'PodTemplate', metadata: { name: 'web' }, template: { spec } });
  if (exists) await apply(template(withKeys('a').spec));
  expect((await apply(template({ ...withKeys('a').spec, dnsPolicy: 'Defualt' }))).stderr).toMatch(
    /<stdin>:\d+:\d+: error: template.spec.dnsPolicy: Unsupported.*hint: .*"Default".*nothing was changed/s,
  );
  expect((await apply(template(withKeys('a', 'a').spec))).stderr).toContain('containers[1].name: Duplicate value');
});

test('has the API admit one object once, and each of several twice', async () => {
  const seen = [];
  const validate = ({ kind, name, dryRun }) => {
    if (kind.kind === 'ConfigMap' && name.length === 1) seen.push(`${name}${dryRun ? ' dry run' : ''}`);
  };
  await api.restart({ admission: [{ validate }] });
  await apply(configMap('a'));
  await apply([namespace('shop'), configMap('b', {}, { namespace: 'shop' }), configMap('c')]);
  expect(seen).toEqual(['a', 'b dry run', 'c dry run', 'b', 'c']);
});

test("reports a new Namespace's error once, and still checks the objects in it", async () => {
  const shop = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop', labels: { team: 'a b' } } };
  const { stderr } = await apply([shop, configMap('a'), configMap('B')], '-n shop');
  expect(stderr.match(/error: [\w.]+/g)).toEqual(['error: metadata.labels', 'error: metadata.name']);
});

test('tries a Pod with the ServiceAccount that comes in the same call', async () => {
  await api.restart({ isBare: false });
  const account = {
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    metadata: { name: 'a' },
    imagePullSecrets: [{ name: 'b' }],
  };
  const { stdout } = await apply([pod('web', { serviceAccountName: 'a' }), account], '--dry-run=server -o json');
  expect(JSON.parse(stdout).items[1].spec.imagePullSecrets).toEqual([{ name: 'b' }]);
});
